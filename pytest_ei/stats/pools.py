"""The sets of units among which a target is ranked, in an exact randomisation test.

The pool includes the target, and is the same for every set in it. So if the target is just one of
those sets, each rank is equally likely, however skewed the units' effects are.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

import numpy as np

# A pool with this many sets is not widened, whatever the number of controls: asking for more
# controls must not put an easier question.
AMPLE_SETS = 200


class Pool[Unit: Hashable]:
    """All sets that take as many units from each stratum, such as a layer, as `own` does.

    If `movable`, strata of equal size may also trade places: two heads of one layer are then
    matched by two heads of any one layer.
    """

    def __init__(
        self, own: Sequence[Unit], strata: Sequence[Sequence[Unit]], *, movable: bool = False
    ) -> None:
        self.own, self.strata, self.movable = tuple(own), strata, movable
        stratum_of = {unit: number for number, units in enumerate(strata) for unit in units}
        # For each stratum that the target uses, which of its members lie there.
        self._members: dict[int, list[int]] = {}
        for member, unit in enumerate(own):
            self._members.setdefault(stratum_of[unit], []).append(member)

    @cached_property
    def size(self) -> int:
        """How many sets it holds, the target among them."""
        shapes = [(len(self.strata[n]), len(members)) for n, members in self._members.items()]
        sets = math.prod(math.comb(*shape) for shape in shapes)
        if not self.movable:
            return sets
        used = Counter(units for units, _ in shapes)
        placings = math.prod(math.perm(len(self._by_size[n]), count) for n, count in used.items())
        return sets * placings // math.prod(map(math.factorial, Counter(shapes).values()))

    @cached_property
    def units(self) -> list[Unit]:
        """All that one of its sets may hold."""
        used = list(self._members)
        if self.movable:
            sizes = {len(self.strata[number]) for number in used}
            used = [number for size in sizes for number in self._by_size[size]]
        return [unit for number in used for unit in self.strata[number]]

    @property
    def largest_share(self) -> float:
        """Of any one stratum, that the target holds."""
        return max(len(members) / len(self.strata[n]) for n, members in self._members.items())

    def others(self, rng: np.random.Generator) -> Iterator[tuple[Unit, ...]]:
        """Every other set once, in random order. Each lists a stand-in for each own unit."""
        seen = {frozenset(self.own)}
        while len(seen) < self.size:
            if frozenset(drawn := self._draw(rng)) not in seen:
                seen.add(frozenset(drawn))
                yield drawn

    @cached_property
    def _by_size(self) -> dict[int, list[int]]:
        alike: dict[int, list[int]] = {}
        for number, units in enumerate(self.strata):
            alike.setdefault(len(units), []).append(number)
        return alike

    def _draw(self, rng: np.random.Generator) -> tuple[Unit, ...]:
        moved_to: dict[int, int] = {}
        if self.movable:
            for numbers in self._by_size.values():
                moved_to.update(zip(numbers, rng.permutation(numbers).tolist(), strict=True))
        drawn = list(self.own)
        for number, members in self._members.items():
            units = self.strata[moved_to.get(number, number)]
            picks = rng.choice(len(units), len(members), replace=False).tolist()
            for member, pick in zip(members, picks, strict=True):
                drawn[member] = units[pick]
        return tuple(drawn)


def layered_pool(
    own: Sequence[tuple[int, int]],
    layers: Sequence[Sequence[tuple[int, int]]],
    noun: str,
    alpha: float,
) -> tuple[Pool[tuple[int, int]], str]:
    """The narrowest pool that can decide, and its name. A unit is its layer and its index.

    That is the target's own layers; or else sets that are spread over layers as the target is;
    or else any units of the model.
    """
    used = sorted({layer for layer, _ in own})
    sets = f"single {noun}s" if len(own) == 1 else f"sets of {len(own)} {noun}s"
    near = Pool(own, layers)
    # Where the target is half of a layer, the layer's other sets are mostly the target again.
    if near.size >= max(AMPLE_SETS, 2 / alpha) and near.largest_share < 0.5:
        return near, f"{sets} from {_layer_names(used)}"
    if (
        len(own) > 1
        and len(layers) > 1
        and (spread := Pool(own, layers, movable=True)).size >= 2 / alpha
    ):
        where = "one layer" if len(used) == 1 else f"{len(used)} layers"
        return spread, f"{sets} from any {where}"
    everyone = [unit for layer in layers for unit in layer]
    first, last = everyone[0][0], everyone[-1][0]
    where = f"layer {first}" if first == last else f"layers {first} to {last}"
    return Pool(own, [everyone]), f"{sets} from among the {len(everyone)} of {where}"


def _layer_names(layers: Sequence[int]) -> str:
    if len(layers) == 1:
        return f"layer {layers[0]}"
    return f"layers {', '.join(map(str, layers[:-1]))} and {layers[-1]}"
