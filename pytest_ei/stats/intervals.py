"""Means and ratios of means, with intervals at any level."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pytest_ei.stats.design import Design, Floats, finite

Interval = tuple[float, float]
Method = Literal["t", "bca", "sign_flip"]

UNBOUNDED = (-math.inf, math.inf)
_RESAMPLES = 4999
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Estimate:
    """A point estimate that can give its confidence interval at any level.

    `interval(alpha)` errs at most `alpha` of the time on each side, so `interval(0.05)` is the 90%
    interval. `mean` and `ratio` make one, and `exceeds` compares it with a bar.
    """

    value: float
    interval: Callable[[float], Interval]

    def times(self, sign: float) -> Estimate:
        def interval(alpha: float) -> Interval:
            low, high = sorted(sign * end for end in self.interval(alpha))
            return low, high

        return Estimate(sign * self.value, interval)

    def no_narrower_than(self, other: Callable[[float], Interval]) -> Estimate:
        def interval(alpha: float) -> Interval:
            lows, highs = zip(self.interval(alpha), other(alpha), strict=True)
            return min(lows), max(highs)

        return Estimate(self.value, interval)

    def clipped(self, low: float, high: float) -> Estimate:
        def interval(alpha: float) -> Interval:
            start, stop = self.interval(alpha)
            return max(start, low), min(stop, high)

        return Estimate(self.value, interval)

    def minus(self, other: Estimate) -> Estimate:
        """The difference from an estimate on other items, by combining the two margins."""
        value = self.value - other.value

        def interval(alpha: float) -> Interval:
            (low, high), (other_low, other_high) = self.interval(alpha), other.interval(alpha)
            return (
                value - math.hypot(self.value - low, other_high - other.value),
                value + math.hypot(high - self.value, other.value - other_low),
            )

        return Estimate(value, interval)

    def over(self, other: Estimate) -> Estimate:
        """The ratio to a positive estimate on other items, by combining the two margins.

        The interval holds each ratio r for which that of `self - r * other` holds zero.
        """

        def least(top: Estimate, bottom: Estimate, alpha: float) -> float:
            low, high = top.interval(alpha)[0], bottom.interval(alpha)[1]
            if low <= 0 or high == math.inf:
                return 0.0
            a, b = high * (2 * bottom.value - high), top.value * bottom.value
            c = low * (2 * top.value - low)
            return c / (b + math.sqrt(max(b * b - a * c, 0.0)))

        def interval(alpha: float) -> Interval:
            least_inverse = least(other, self, alpha)
            return least(self, other, alpha), 1 / least_inverse if least_inverse else math.inf

        return Estimate(self.value / other.value, interval)


def t_quantile(alpha: float, freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - alpha))


def mean(
    values: ArrayLike, design: Design | None = None, *, method: Method = "t", seed: int = 0
) -> Estimate:
    """The mean of the unit means.

    By default the interval is t for grouped rows, and otherwise the wider of t and bootstrap-t
    on each side. `bca` is a bootstrap over whole units; `sign_flip` inverts that test.
    """
    rows = finite(values)
    design = design or Design.independent(len(rows))
    # Sorted, so that resampling does not depend on the order of the rows.
    units = np.sort(design.unit_means(rows))
    centre = float(units.mean())
    if len(units) < 2:
        return Estimate(centre, lambda _: UNBOUNDED)
    if np.ptp(units) <= 1e-12 * abs(centre):
        return Estimate(centre, lambda _: (centre, centre))
    if method == "bca":
        return Estimate(centre, cache(lambda alpha: _bca(units, alpha, seed)))
    if method == "sign_flip":
        return Estimate(centre, _sign_flip(units, seed))
    error = float(units.std(ddof=1) / math.sqrt(len(units)))

    def student(alpha: float) -> Interval:
        margin = t_quantile(alpha, len(units) - 1) * error
        return centre - margin, centre + margin

    if design.grouped:
        return Estimate(centre, student)
    return Estimate(centre, student).no_narrower_than(_bootstrap_t(units, error, seed))


def ratio(top: ArrayLike, bottom: ArrayLike, design: Design | None = None) -> Estimate:
    """The ratio of two means, with Fieller's interval: unbounded if the bottom may be zero."""
    above, below = finite(top), finite(bottom)
    design = design or Design.independent(len(above))
    above, below = design.unit_means(above), design.unit_means(below)
    count, mean_above, mean_below = len(above), float(above.mean()), float(below.mean())
    value = mean_above / mean_below if mean_below else math.nan

    def interval(alpha: float) -> Interval:
        if count < 2:
            return UNBOUNDED
        spread = np.cov(above, below) / count * t_quantile(alpha, count - 1) ** 2
        a = mean_below**2 - spread[1, 1]
        b = mean_above * mean_below - spread[0, 1]
        c = mean_above**2 - spread[0, 0]
        if a <= 0:
            return UNBOUNDED
        root = math.sqrt(max(b * b - a * c, 0.0))
        return float((b - root) / a), float((b + root) / a)

    return Estimate(value, interval)


def _batches(count: int) -> Iterator[tuple[int, int]]:
    step = max(1, _CELLS_AT_ONCE // count)
    for done in range(0, _RESAMPLES, step):
        yield min(step, _RESAMPLES - done), count


def _tails(ordered: Floats, alpha: float) -> Interval:
    cut = int(alpha * (len(ordered) + 1))
    return (float(ordered[cut - 1]), float(ordered[-cut])) if cut else UNBOUNDED


def _bootstrap_t(units: Floats, error: float, seed: int) -> Callable[[float], Interval]:
    rng, centre, pivots = np.random.default_rng(seed), float(units.mean()), []
    for shape in _batches(len(units)):
        draws = units[rng.integers(len(units), size=shape)]
        errors = draws.std(axis=1, ddof=1) / math.sqrt(len(units))
        # A resample with no spread says nothing of the scale, and takes the sample's.
        pivots.append(
            (draws.mean(axis=1) - centre) / np.where(errors > 1e-9 * error, errors, error)
        )
    ordered = np.sort(np.concatenate(pivots))

    def interval(alpha: float) -> Interval:
        low, high = _tails(ordered, alpha)
        return centre - high * error, centre - low * error

    return interval


def _sign_flip(units: Floats, seed: int) -> Callable[[float], Interval]:
    # A flip is as extreme as the data exactly where the flipped units' mean equals the shift.
    rng, subsets = np.random.default_rng(seed), []
    for shape in _batches(len(units)):
        flipped = rng.integers(2, size=shape)
        sizes = flipped.sum(axis=1)
        subsets.append((flipped @ units)[sizes > 0] / sizes[sizes > 0])
    ordered = np.sort(np.concatenate(subsets))
    unflipped = 1 - len(ordered) / _RESAMPLES
    return lambda alpha: _tails(ordered, max(alpha - unflipped, 0) / (1 - unflipped))


def _bca(units: Floats, alpha: float, seed: int) -> Interval:
    from scipy.stats import bootstrap

    low, high = bootstrap(
        (units,),
        np.mean,
        confidence_level=1 - 2 * alpha,
        n_resamples=_RESAMPLES,
        batch=next(_batches(len(units)))[0],
        rng=np.random.default_rng(seed),
    ).confidence_interval
    return (float(low), float(high)) if math.isfinite(low + high) else UNBOUNDED
