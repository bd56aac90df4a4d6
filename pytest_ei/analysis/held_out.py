"""Whether activity holds a persistent mode: fitted on half the items, judged on the rest."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from pytest_ei import stats
from pytest_ei.analysis import surrogates
from pytest_ei.analysis.directions import (
    Directions,
    autocorrelation,
    centre,
    check_statistic,
    fit,
    trough,
)
from pytest_ei.analysis.items import check_levels, distinct, held_out_half, read, read_groups
from pytest_ei.analysis.planting import PlantedMode
from pytest_ei.analysis.trajectories import Trajectories, after_first_token, components, long_enough
from pytest_ei.errors import Unknown
from pytest_ei.stats import Design, Levels
from pytest_ei.stats.design import Floats
from pytest_ei.stats.intervals import Interval
from pytest_ei.stats.splits import linked_groups
from pytest_ei.verdict import Status

# All must be found: one lucky find does not show power.
_PLANTED_TRIALS = 3
_LEAST_OVERLAP = 0.8


@dataclass(frozen=True, eq=False)
class Persistence:
    """The result of `persistence`.

    `estimate` is the statistic's held-out mean, and `values` holds it for each test row.
    """

    status: Status
    estimate: float | None
    reason: str
    next_step: str = ""
    interval: Interval | None = None
    oscillatory: bool = False
    planted_found: bool | None = None  # None unless the bound is under the margin
    basis: Floats | None = field(default=None, repr=False)
    values: Floats | None = field(default=None, repr=False)
    _textbook: Callable[[], float | None] | None = field(default=None, repr=False)

    @cached_property
    def surrogate_p(self) -> float | None:
        """The textbook test's p-value, computed when first read. It decides nothing."""
        return self._textbook() if self._textbook else None


def persistence(
    x: Any,
    rank: int = 2,
    statistic: str = "gap",
    *,
    groups: Any = None,
    margin: float = 0.05,
    size: float = 1.0,
    half_life: float = 16.0,
    frequency: float = 0.125,
    alpha: float = 0.05,
    checks: int = 1,
    seed: int = 0,
) -> Persistence:
    """Test [items, tokens, d], or a list of [tokens, d], for a mode of `rank` dimensions.

    `gap` looks for directions that are slower than the rest, and `rotation` for an oscillation.
    It fails only if a mode of this `size` and `half_life` (and `frequency`, for `rotation`) is
    found when planted in `x`. `groups` labels the items that depend on each other.
    """
    _planted_mode(rank, statistic, margin, size, half_life, frequency)  # checks the arguments
    items, levels = read(x), check_levels(alpha, checks)
    units = read_groups(groups, len(items))
    try:
        rows, remark = long_enough(items)
        tails = after_first_token([items[row] for row in rows])
        kept = distinct(tails, None if units is None else units[rows])[0]
        units = None if units is None else units[rows[kept]]
        held = held_out_half(len(kept), units, seed)
        train, test = ([items[row] for row in rows[kept[half]]] for half in (~held, held))
        design = Design(range(len(test)), None if units is None else units[held].tolist())
        result = judge_persistence(
            train, test, design, rank=rank, statistic=statistic, margin=margin, levels=levels,
            seed=seed, size=size, half_life=half_life, frequency=frequency,
        )  # fmt: skip
        if result.basis is not None:
            # The verdict is in, so the subspace may draw on both halves.
            whole = fit(centre([tails[row] for row in kept]), rank, statistic)
            result = replace(result, basis=whole.basis)
    except Unknown as unknown:
        return Persistence(Status.UNKNOWN, None, unknown.reason, unknown.next_step)
    return replace(result, reason=result.reason + remark)


def judge_persistence(
    train: Any,
    test: Any,
    design: Design | None = None,
    *,
    rank: int = 2,
    statistic: str = "gap",
    margin: float = 0.05,
    levels: Levels | None = None,
    seed: int = 0,
    size: float = 1.0,
    half_life: float = 16.0,
    frequency: float = 0.125,
    subspace: Floats | None = None,
) -> Persistence:
    """`persistence` on the caller's own split. `design` is over the rows of `test`.

    With a `subspace`, as orthonormal rows, it passes only if the mode is there.
    """
    planted = _planted_mode(rank, statistic, margin, size, half_life, frequency)
    fitted, tested = read(train, "train"), read(test, "test")
    design = design or Design.independent(len(tested))
    if len(design.item_of_row) != len(tested):
        raise ValueError(
            f"design has {len(design.item_of_row)} rows, and test has {len(tested)} items; "
            "make the design over the items of test"
        )
    try:
        tails = read(after_first_token(tested) + after_first_token(fitted), "train and test")
        kept, place = distinct(tails)
        # An item that is on both sides is only tested.
        own, place = np.unique(place[: len(tested)], return_inverse=True)
        design = _without_copies(design, place.tolist())
        design.require_enough()
        if len(others := np.delete(kept, own)) < 2:
            raise Unknown("under 2 items to fit on that are not also tested", "add items")
        halves = [centre([tails[row] for row in half]) for half in (others, kept[own])]
        mode_test = _ModeTest(
            lambda values: stats.mean(values[place], design, seed=seed),
            margin,
            levels or Levels(),
            subspace,
        )
        result = mode_test.verdict(halves, rank, statistic, planted, np.random.default_rng(seed))
    except Unknown as unknown:
        return Persistence(Status.UNKNOWN, None, unknown.reason, unknown.next_step)
    assert result.values is not None
    surrogate_test = partial(surrogates.surrogate_p, fitted + tested, seed=seed)
    return replace(result, values=result.values[place], _textbook=surrogate_test)


def fit_directions(train: Any, rank: int = 2, statistic: str = "gap") -> Directions:
    """Fit on [items, tokens, d] or a list of [tokens, d]. Raises `Unknown` on unusable data."""
    check_statistic(rank, statistic)
    items = after_first_token(read(train, "train"))
    return fit(centre([items[row] for row in distinct(items)[0]]), rank, statistic)


def _planted_mode(
    rank: int, statistic: str, margin: float, size: float, half_life: float, frequency: float
) -> PlantedMode:
    check_statistic(rank, statistic)
    if not 0 < margin < np.inf:
        raise ValueError(f"margin must be above 0, not {margin}")
    if statistic == "rotation" and not 0 < frequency < 0.5:
        raise ValueError(f"frequency must lie between 0 and 0.5 cycles a token, not {frequency}")
    return PlantedMode(size, half_life, frequency if statistic == "rotation" else 0.0)


def _without_copies(design: Design, same: list[int]) -> Design:
    ties = [(f"a{a}", f"b{b}") for a, b in zip(same, design.item_of_row, strict=True)]
    units = design.unit_of_row.tolist() if design.grouped else None
    return Design(linked_groups(ties).tolist(), units)


@dataclass(frozen=True)
class _ModeTest:
    """Turns held-out scores into a pass, "structure absent" or unknown."""

    mean: Callable[[Floats], stats.Estimate]  # of a value for each distinct test item
    margin: float
    levels: Levels
    subspace: Floats | None = None  # where the mode is claimed to be

    def clears(self, values: Floats) -> bool:
        return stats.exceeds(self.mean(values), self.margin, self.levels) is Status.PASS

    def verdict(
        self,
        halves: list[Trajectories],
        rank: int,
        statistic: str,
        planted: PlantedMode,
        rng: np.random.Generator,
    ) -> Persistence:
        directions = fit(halves[0], rank, statistic)
        values = directions.values(halves[1])
        if np.ptp(values) < 1e-9:
            raise Unknown("every held-out item gives the same value", "use items that differ")
        estimate = self.mean(values)
        low, high = interval = estimate.interval(self.levels.alpha)
        said = f"held-out {statistic} at rank {rank}: {estimate.value:.3f} [{low:.3f}, {high:.3f}]"
        result = partial(
            Persistence, estimate=estimate.value, interval=interval, basis=directions.basis,
            values=values,
        )  # fmt: skip
        status, margin = stats.exceeds(estimate, self.margin, self.levels), f"{self.margin:g}"
        if status is Status.UNKNOWN:
            reason = f"{said}, which does not settle the margin of {margin}"
            return result(status, reason=reason, next_step="add items, or use longer ones")
        if status is Status.FAIL:
            trials = (
                planted.added_to(halves, directions.leading, rank, rng)
                for _ in range(_PLANTED_TRIALS)
            )
            if all(self.clears(fit(a, rank, statistic).values(b)) for a, b in trials):
                reason = (
                    f"structure absent: {said}, under {margin}; a planted mode ({planted}) is found"
                )
                return result(status, reason=reason, planted_found=True)
            return result(
                Status.UNKNOWN,
                reason=f"{said}, under {margin}; but a planted mode ({planted}) is missed too",
                next_step="add items, or register a larger size or another rank",
                planted_found=False,
            )
        said += f", above {margin}"
        if doubt := self._not_in_subspace(directions, halves):
            step = "add items, or claim the site's own `mode`"
            return result(Status.UNKNOWN, reason=f"{said}; but {doubt}", next_step=step)
        train, test = map(directions.mode, halves)
        if statistic == "gap":
            # White noise has an autocorrelation of -1 / (n - 1) once its mean is taken out.
            if self.clears(autocorrelation(test, 1) + 1 / (test.lengths - 1)):
                return result(status, reason=said)
            reason = f"{said}; but the slowest directions are not shown to outlast one token"
            return result(Status.UNKNOWN, reason=reason, next_step="use longer items")
        lag, depth, rise = trough(train, test)
        if self.clears(depth) and self.clears(rise):
            reason = f"{said}; oscillatory, with an autocorrelation trough at lag {lag}"
            return result(status, reason=reason, oscillatory=True)
        return result(
            Status.UNKNOWN,
            reason=f"{said}; but with no autocorrelation trough, as for a previous-token copy",
            next_step="use items that are at least one and a half periods long",
        )

    def _not_in_subspace(self, found: Directions, halves: list[Trajectories]) -> str | None:
        """Why what was found is not credited to the subspace, if it is not."""
        if (axes := self.subspace) is None:
            return None
        if (overlap := np.square(axes @ found.basis.T).sum() / len(axes)) < _LEAST_OVERLAP:
            return f"only {overlap:.0%} of the target is in it"
        # A fitted basis leans to loud directions, so lying in it is not enough.
        own = replace(found, filters=axes.T @ components(halves[0].rows @ axes.T, 0.0).whitening)
        is_gap = found.statistic == "gap"
        scores = [own.values(halves[1])] if is_gap else trough(*map(own.mode, halves))[1:]
        return None if all(map(self.clears, scores)) else "the target alone does not show it"
