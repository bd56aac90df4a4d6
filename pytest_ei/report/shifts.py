"""How far one check's estimate moved between two runs, and whether that is more than noise."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pytest_ei import stats
from pytest_ei.errors import Unknown
from pytest_ei.record.checks import MISSHAPEN, CheckEntry, false_alarms_of, judged
from pytest_ei.report.words import counted
from pytest_ei.stats.design import MIN_GROUPS, Floats
from pytest_ei.stats.intervals import t_quantile
from pytest_ei.stats.phrases import number


@dataclass(frozen=True)
class Shift:
    """The new estimate less the old."""

    value: float
    interval: tuple[float, float]
    rounding: float
    how: str

    @property
    def is_more_than_noise(self) -> bool:
        low, high = self.interval
        return low > self.rounding or high < -self.rounding

    def __str__(self) -> str:
        value, low, high = (number(each, signed=True) for each in (self.value, *self.interval))
        verdict = "more than noise" if self.is_more_than_noise else "within noise"
        return f"it moved by {value} [{low}, {high}]: {verdict} ({self.how})"


def moved(old: CheckEntry, new: CheckEntry) -> bool:
    """By more than the rounding that differs between machines."""
    before, after = judged(old)["estimate"], judged(new)["estimate"]
    if before is None or after is None:
        return before != after
    return not math.isclose(before, after, rel_tol=1e-3, abs_tol=_rounding(old, new))


def more_false_alarms(old: CheckEntry, new: CheckEntry) -> bool:
    """Whether a monitor's have risen so far that their two intervals do not meet."""
    before, after = map(false_alarms_of, (old, new))
    if not (before and after and before["interval"] and after["interval"]):
        return False
    return (after["interval"][0] or 0) > (before["interval"][1] or 0)


def shift_between(old: CheckEntry, new: CheckEntry, alpha: float, checks: int = 1) -> Shift | None:
    """Where nothing has changed, at most `alpha` of runs of so many `checks` show a shift."""
    level = alpha / (2 * checks)
    # A check from another package may put anything in its details.
    with suppress(Unknown, *MISSHAPEN):
        if (changes := _paired_changes(old, new)) is not None:
            return _paired(changes, bool(new["details"].get("groups")), level, _rounding(old, new))
    with suppress(*MISSHAPEN):
        change = _stored(new, alpha).minus(_stored(old, alpha))
        return Shift(change.value, change.interval(level), _rounding(old, new), "not paired")
    return None


def _rounding(old: CheckEntry, new: CheckEntry) -> float:
    return max(1e-4, *(each["details"].get("noise") or 0 for each in (old, new)))


def _paired_changes(old: CheckEntry, new: CheckEntry) -> Floats | None:
    if old["details"]["pairs_with"] != new["details"]["pairs_with"]:
        return None
    before, after = (np.array(each["details"]["by_unit"], dtype=float) for each in (old, new))
    if not len(before) == len(after) >= MIN_GROUPS:
        return None
    means = np.array([judged(each)["estimate"] for each in (old, new)], dtype=float)
    # A check's estimate need not be the mean of the rows that it keeps.
    are_parts = np.allclose([before.mean(), after.mean()], means, rtol=1e-6, atol=1e-9)
    return after - before if are_parts else None


def _paired(changes: Floats, are_groups: bool, level: float, rounding: float) -> Shift:
    units = range(len(changes))
    change = stats.mean(changes, stats.Design(units, units if are_groups else None))
    if not are_groups:  # where a few items flip between right and wrong, t alone is too sure
        change = change.no_narrower_than(stats.mean(changes, method="sign_flip").interval)
    how = f"paired on {counted(len(changes), 'group' if are_groups else 'item')}"
    return Shift(change.value, change.interval(level), rounding, how)


def _stored(check: CheckEntry, alpha: float) -> stats.Estimate:
    """Its interval was stored at one level. As t at the same count, it is widened to another."""
    estimate, interval = judged(check)["estimate"], judged(check)["interval"]
    if estimate is None or interval is None or interval[0] is None or interval[1] is None:
        raise ValueError("it has no bounded estimate")
    below, above = estimate - interval[0], interval[1] - estimate
    details = check["details"]
    freedom = max(details.get("groups") or details.get("items") or MIN_GROUPS, 2) - 1

    def at(level: float) -> tuple[float, float]:
        factor = t_quantile(level, freedom) / t_quantile(alpha, freedom)
        return estimate - factor * below, estimate + factor * above

    return stats.Estimate(estimate, at)
