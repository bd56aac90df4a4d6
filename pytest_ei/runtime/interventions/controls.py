"""What a target's edit is compared with, and the controls of a direction or a whole site."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pytest_ei.runtime.compute.devices import sent
from pytest_ei.runtime.compute.tables import Table, blocks, mapped
from pytest_ei.runtime.engine.passes import Condition, Edit
from pytest_ei.runtime.moves import Intervention
from pytest_ei.runtime.parts import Part, Whole
from pytest_ei.runtime.setup import Setup
from pytest_ei.stats.pools import Pool

_COVARIANCE_SAMPLE = 256


@dataclass(frozen=True)
class Control:
    condition: Condition
    size: float = 1.0  # of its edit, as a multiple of the target's


@dataclass(frozen=True)
class OneByOne:
    """A pool of sets whose units are few enough to be edited each alone."""

    pool: Pool[Any]
    # By unit. Those that the edit does not move are left out.
    edits: Callable[[], dict[Any, Control]]


@dataclass(frozen=True)
class Controls:
    """`pool` names what they are drawn from. `draws` may run out, if the pool is small."""

    pool: str
    draws: Iterable[Control]
    is_signed: bool = True  # a random direction counts whichever way it moves the metric
    one_by_one: OneByOne | None = None
    # For a target that beats all of a pool which is too small to give a rank.
    if_too_few: Callable[[], Controls] | None = None


@dataclass(frozen=True, eq=False)
class ControlTemplate:
    """An intervention as it would be made on the unedited model. Controls are built from it."""

    intervention: Intervention
    positions: Tensor  # those that can reach the metric
    ordinary: Tensor  # which of those are not of huge norm
    activations: Table
    prompts: Sequence[tuple[int, ...]]

    @cached_property
    def wanted(self) -> Table:
        """The intervention on the whole site."""
        return mapped(self.activations, self.intervention.on_site)

    @cached_property
    def counted(self) -> Tensor:
        """The tokens that decide the controls: ordinary ones, unless it moves none of them."""
        moving = self.moving(self.intervention.part)
        return self.ordinary.where((moving & self.ordinary).any(), self.positions >= 0)

    @cached_property
    def spread(self) -> Tensor:
        """Centred activations, so that a normal mixture of the rows has their covariance."""
        keys = list(zip(self.prompts, self.intervention.positions, strict=True))
        # By content, so that the order of the rows changes no draw.
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
        rows, slots = np.nonzero(self.counted.cpu().numpy()[order])
        chosen = np.random.default_rng(0).permutation(len(rows))[:_COVARIANCE_SAMPLE]
        sample = self.activations[order[rows[chosen]], slots[chosen]]
        return sample - sample.mean(0)

    def moving(self, part: Part) -> Tensor:
        """[prompts, positions]: the tokens at which it changes this part."""
        return mapped(self.wanted, lambda x, _: part.coordinates(x).any(-1))[:]

    def size(self, part: Part) -> Tensor:
        """The summed length of what it writes to the residual stream through this part."""
        total = torch.zeros((), device=self.positions.device)
        for some in blocks(self.wanted):
            written = part.written(part.coordinates(self.wanted[some])).norm(dim=-1)
            total += written.where(self.counted[some], 0).sum()
        return total

    def drawn_like(self, span: Part, rank: int, rng: np.random.Generator) -> Tensor:
        """[rank, width]: directions that follow the covariance, and are not the span again."""
        return _apart(_normal(rng, span, rank, len(self.spread)) @ self.spread, span)


MakeTemplates = Callable[[Sequence[Intervention]], list[ControlTemplate]]


def random_directions(
    setup: Setup, templates: Sequence[ControlTemplate], sizes: Sequence[Tensor]
) -> Controls:
    """`sizes` is what each intervention writes to the residual stream, as [prompts, positions]."""
    rng = np.random.default_rng(setup.seed)

    def draws() -> Iterator[Control]:
        while True:
            yield Control([_random(*each, rng) for each in zip(templates, sizes, strict=True)])

    pool = "random directions that follow the activations' covariance"
    return Controls(pool, draws(), is_signed=False)


def _random(clean: ControlTemplate, sizes: Tensor, rng: np.random.Generator) -> Edit:
    """Sends each of the target's coordinates along a direction drawn from the covariance.

    The edit is then as consistent across rows as the real one. One scale serves all tokens:
    matching token by token would inflate it where it is small, which weakens it.
    """
    part, wanted, positions = clean.intervention.part, clean.wanted, clean.positions
    site, count = Whole(part.subject, part.site), len(part.coordinates(wanted[:1][0, 0]))
    if (subspace := part.subspace) is not None:
        steps = [clean.drawn_like(subspace, count, rng)]
    else:  # kept as two factors, since their product is width by width
        steps = [_normal(rng, part, count, len(clean.spread)), clean.spread]

    def scrambled(prompts: Tensor | slice) -> Tensor:
        return reduce(torch.matmul, steps, part.coordinates(wanted[prompts]))

    # Filled in place: a list of small results would keep the heap from reusing each freed block.
    own = torch.empty_like(sizes)
    for some in blocks(wanted):
        own[some] = site.written(scrambled(some)).norm(dim=-1)
    scale = sizes.where(clean.counted, 0).sum() / own.where(clean.counted, 0).sum()
    # Where the activations do not vary at all, any direction will do.
    is_flat, spare = scale > 1e12, _normal(rng, part, site.width)
    spare = spare / site.written(spare).norm().clamp(min=1e-30)

    def change(_x: Tensor, prompts: Tensor) -> Tensor:
        return torch.where(is_flat, sizes[prompts, :, None] * spare, scale * scrambled(prompts))

    return Edit(part.site, positions, change, clean.intervention.positions)


def _apart(directions: Tensor, target: Part) -> Tensor:
    """A direction that lies mostly in the target is no control: keep only the rest of it."""
    inside = target.embed(target.coordinates(directions))
    share = inside.square().sum(-1, keepdim=True) / directions.square().sum(-1, keepdim=True)
    return directions - inside * (share > 0.5)


def _normal(rng: np.random.Generator, part: Part, *shape: int) -> Tensor:
    return sent(rng.standard_normal(shape, dtype=np.float32), part.subject.device)
