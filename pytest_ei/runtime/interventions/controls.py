"""What a target's edit is compared with, and the controls of a direction or a whole site."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from pytest_ei.runtime.compute.devices import sent
from pytest_ei.runtime.compute.tables import Table, blocks, mapped
from pytest_ei.runtime.engine.passes import Condition, Edit
from pytest_ei.runtime.moves import Intervention
from pytest_ei.runtime.parts import Layering, Part, Span, Whole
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
        return self.spread_among(self.counted)

    def spread_among(self, counted: Tensor) -> Tensor:
        """Centred activations, so that a normal mixture of the rows has their covariance."""
        keys = list(zip(self.prompts, self.intervention.positions, strict=True))
        # By content, so that the order of the rows changes no draw.
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
        rows, slots = np.nonzero(counted.cpu().numpy()[order])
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


@dataclass(frozen=True)
class LookAlikes:
    """Draws random directions for one direction, in all the layers that it is used in.

    Drawn apart, the layers' edits would not add up as the real ones do, and be easy to beat.
    """

    templates: Sequence[ControlTemplate]

    @cached_property
    def spans(self) -> list[Span]:
        return [cast(Span, each.intervention.part) for each in self.templates]

    @cached_property
    def spreads(self) -> list[Tensor]:
        """For each layer. Their rows are the same tokens, so one mixture is one contrast."""
        templates, layering = self.templates, self.spans[0].layering
        if layering is None or layering.is_shared:
            own = layering.site.layer if layering else 0
            gaps = [abs(span.site.layer - own) if layering else 0 for span in self.spans]
            return [templates[int(np.argmin(gaps))].spread] * len(templates)
        common = torch.stack([each.counted for each in templates]).all(0)
        common = common if common.any() else templates[0].counted
        return [each.spread_among(common) for each in templates]

    def drawn(self, rng: np.random.Generator) -> list[Tensor]:
        first = self.spans[0]
        mixture = _normal(rng, first, len(first.vectors), len(self.spreads[0]))
        pairs = zip(self.spreads, self.spans, strict=True)
        return [_apart(mixture @ spread, span) for spread, span in pairs]


MakeTemplates = Callable[[Sequence[Intervention]], list[ControlTemplate]]


def random_directions(
    setup: Setup, templates: Sequence[ControlTemplate], sizes: Sequence[Tensor]
) -> Controls:
    """`sizes` is what each intervention writes to the residual stream, as [prompts, positions]."""
    rng = np.random.default_rng(setup.seed)

    layered: dict[Layering, list[ControlTemplate]] = {}
    for each in templates:
        if (span := each.intervention.part.span) and span.layering:
            layered.setdefault(span.layering, []).append(each)
    together = list(map(LookAlikes, layered.values()))

    def draws() -> Iterator[Control]:
        while True:
            drawn: dict[ControlTemplate, Tensor] = {}
            for each in together:
                drawn |= zip(each.templates, each.drawn(rng), strict=True)
            pairs = zip(templates, sizes, strict=True)
            yield Control([_random(clean, size, rng, drawn.get(clean)) for clean, size in pairs])

    pool = "random directions that follow the activations' covariance"
    return Controls(pool, draws(), is_signed=False)


def _random(
    clean: ControlTemplate, sizes: Tensor, rng: np.random.Generator, drawn: Tensor | None
) -> Edit:
    """Sends each of the target's coordinates along a direction drawn from the covariance.

    The edit is then as consistent across rows as the real one. One scale serves all tokens:
    matching token by token would inflate it where it is small, which weakens it.
    """
    part, wanted, positions = clean.intervention.part, clean.wanted, clean.positions
    site, count = Whole(part.subject, part.site), len(part.coordinates(wanted[:1][0, 0]))
    if drawn is not None:
        steps = [drawn]
    elif (subspace := part.subspace) is not None:
        steps = [_apart(_normal(rng, part, count, len(clean.spread)) @ clean.spread, subspace)]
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

    def at_a_new_token(coordinates: Tensor) -> Tensor:
        flat = part.written(coordinates).norm(dim=-1, keepdim=True) * spare
        return torch.where(is_flat, flat, scale * reduce(torch.matmul, steps, coordinates))

    onward = clean.intervention.onward_as(at_a_new_token)
    return Edit(part.site, positions, change, clean.intervention.positions, onward=onward)


def _apart(directions: Tensor, target: Part) -> Tensor:
    """A direction that lies mostly in the target is no control: keep only the rest of it."""
    inside = target.embed(target.coordinates(directions))
    share = inside.square().sum(-1, keepdim=True) / directions.square().sum(-1, keepdim=True)
    return directions - inside * (share > 0.5)


def _normal(rng: np.random.Generator, part: Part, *shape: int) -> Tensor:
    return sent(rng.standard_normal(shape, dtype=np.float32), part.subject.device)
