"""Edits like the target's, made elsewhere: same sites, same positions, same size."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import torch
from torch import Tensor

from pytest_ei.runtime.batches import ABSENT
from pytest_ei.runtime.devices import sent
from pytest_ei.runtime.parts import Part, Span, Units, Whole
from pytest_ei.runtime.passes import Condition, Edit
from pytest_ei.runtime.spill import Table, blocks
from pytest_ei.stats.pools import Pools, count_sets

_COVARIANCE_SAMPLE = 256
_MANY_UNITS = 5


@dataclass(frozen=True, eq=False)
class Counterpart:
    """One site of the target's edit, as its controls must match it."""

    part: Part
    positions: Tensor
    sizes: Tensor  # [prompts, positions]: the length written into the residual stream
    wanted: Table  # the same move, made on the whole clean site
    activations: Table  # clean
    order: list[int]  # of the prompts, by their content

    @cached_property
    def spread(self) -> Tensor:
        """Centred activations, so that a normal mixture of the rows has their covariance."""
        rows, slots = np.nonzero(self.positions.cpu().numpy()[self.order] >= 0)
        chosen = np.random.default_rng(0).permutation(len(rows))[:_COVARIANCE_SAMPLE]
        sample = self.activations[np.array(self.order)[rows[chosen]], slots[chosen]]
        return sample - sample.mean(0)


def pools_of(parts: Sequence[Part]) -> list[tuple[list[int], int]]:
    """For each part, the units that a control may take and how many; none unless all are units."""
    groups = [part for part in parts if isinstance(part, Units)]
    return [pool for part in groups for pool in part.pools] * (len(groups) == len(parts))


def shares_its_units(part: Part) -> bool:
    """Whether, once other sets run out, its controls may take some of its own units."""
    is_large = isinstance(part, Units) and len(part.units) >= _MANY_UNITS
    return is_large and any(pool for pool, _ in pools_of([part]))


def draw_controls(
    counterparts: Sequence[Counterpart], count: int, seed: int
) -> Iterator[Condition]:
    """Distinct sets of neighbouring units first, and random edits when those run out."""
    rng = np.random.default_rng(seed)
    sets = distinct_sets(pools_of([each.part for each in counterparts]), count, rng)
    for chosen in sets:
        edits, draws = [], iter(chosen)
        for counterpart in counterparts:
            part = counterpart.part
            assert isinstance(part, Units)
            other = part.others([unit for _ in part.pools for unit in next(draws)])
            edits.append(_matched(counterpart, other, other.coordinates, rng))
        yield edits
    for _ in range(count - len(sets)):
        yield [_random(each, rng) for each in counterparts]


def distinct_sets(
    pools: Pools, count: int, rng: np.random.Generator
) -> list[tuple[tuple[int, ...], ...]]:
    """Up to `count` different ways to take so many from each pool."""
    possible = count_sets(pools)
    if possible <= 2 * count:
        every = (itertools.combinations(*pool) for pool in pools)
        listed = list(itertools.product(*every)) if possible else []
        return [listed[i] for i in rng.permutation(possible)[:count]]
    distinct: dict[tuple[tuple[int, ...], ...], None] = {}
    while len(distinct) < count:
        draws = (sorted(rng.choice(*pool, replace=False).tolist()) for pool in pools)
        distinct[tuple(map(tuple, draws))] = None
    return list(distinct)


def _random(counterpart: Counterpart, rng: np.random.Generator) -> Edit:
    """An edit that follows the site's covariance and is as consistent across rows as a real one."""
    part = counterpart.part
    if isinstance(part, Units) and (neighbours := [u for pool, _ in part.pools for u in pool]):
        if shares_its_units(part):
            # Mixed signs would cancel where a real set adds up: take a set that shares units.
            chosen = rng.choice([*part.units, *neighbours], len(part.units), replace=False)
            other = part.others(chosen.tolist())
            return _matched(counterpart, other, other.coordinates, rng)
        mixture = part.others(neighbours, _normal(rng, part, len(neighbours)))
        return _matched(counterpart, mixture, mixture.coordinates, rng)
    # Each of the target's coordinates is sent along a direction drawn from the covariance.
    count = len(part.coordinates(counterpart.wanted[:1][0, 0]))
    steps = [_normal(rng, part, count, len(counterpart.spread)), counterpart.spread]
    if isinstance(part, Span):
        steps = [_apart(steps[0] @ steps[1], part)]

    def scrambled(wanted: Tensor) -> Tensor:
        return reduce(torch.matmul, steps, part.coordinates(wanted))

    return _matched(counterpart, Whole(part.subject, part.site), scrambled, rng)


def _apart(directions: Tensor, target: Span) -> Tensor:
    """A direction that lies mostly in the target is no control: keep only the rest of it."""
    inside = target.embed(target.coordinates(directions))
    share = inside.square().sum(-1, keepdim=True) / directions.square().sum(-1, keepdim=True)
    return directions - inside * (share > 0.5)


def _matched(
    counterpart: Counterpart,
    part: Part,
    coordinates_of: Callable[[Tensor], Tensor],
    rng: np.random.Generator,
) -> Edit:
    """One scale for all tokens. Matching token by token inflates a control where it is silent,
    which weakens it: ordinary neurons then passed nearly twice as often as alpha allows."""
    sizes, wanted, positions = counterpart.sizes, counterpart.wanted, counterpart.positions
    # Filled in place: a list of small results would keep the heap from reusing each freed block.
    own = torch.empty_like(sizes)
    for some in blocks(wanted):
        own[some] = part.written(coordinates_of(wanted[some])).norm(dim=-1)
    scale = sizes.sum() / own.where(positions >= 0, 0).sum()
    # A control that would not move at all, such as a dead neuron, moves along a random direction.
    is_dead, spare = scale > 1e12, part.coordinates(_normal(rng, part, part.width))
    spare = spare / part.written(spare).norm().clamp(min=1e-30)

    def change(_x: Tensor, prompts: Tensor) -> Tensor:
        scaled = scale * coordinates_of(wanted[prompts])
        return part.embed(torch.where(is_dead, sizes[prompts, :, None] * spare, scaled))

    if counterpart.part.is_sparse:
        positions = positions.where(torch.where(is_dead, sizes, own) != 0, ABSENT)
    return Edit(part.site, positions, change)


def _normal(rng: np.random.Generator, part: Part, *shape: int) -> Tensor:
    return sent(rng.standard_normal(shape, dtype=np.float32), part.subject.device)
