"""From held-out scores to pass, "structure absent" or unknown."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from pytest_ei import stats
from pytest_ei.analysis.directions import Directions, autocorrelation, fit, trough
from pytest_ei.analysis.planting import Plant
from pytest_ei.analysis.trajectories import Trajectories, components
from pytest_ei.errors import Unknown
from pytest_ei.stats import Levels
from pytest_ei.stats.design import Floats
from pytest_ei.stats.intervals import Interval
from pytest_ei.verdict import Status

# All must be found: one lucky find does not show power.
_PLANTS = 3
_LEAST_OVERLAP = 0.8


@dataclass(frozen=True, eq=False)
class Persistence:
    """`estimate` is the statistic's held-out mean, and `values` holds it for each test row."""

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


@dataclass(frozen=True)
class Judge:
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
        plant: Plant,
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
            trials = (plant.added_to(halves, directions.leading, rank, rng) for _ in range(_PLANTS))
            if all(self.clears(fit(a, rank, statistic).values(b)) for a, b in trials):
                reason = (
                    f"structure absent: {said}, under {margin}; a planted mode ({plant}) is found"
                )
                return result(status, reason=reason, planted_found=True)
            return result(
                Status.UNKNOWN,
                reason=f"{said}, under {margin}; but a planted mode ({plant}) is missed too",
                next_step="add items, or register a larger size or another rank",
                planted_found=False,
            )
        said += f", above {margin}"
        if doubt := self._elsewhere(directions, halves):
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

    def _elsewhere(self, found: Directions, halves: list[Trajectories]) -> str | None:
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
