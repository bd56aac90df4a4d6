"""Intervals for statistics that are no means, from leaving out or redrawing whole units."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from pytest_ei.stats.design import Design, Floats, finite
from pytest_ei.stats.intervals import UNBOUNDED, Estimate, Interval, mean

_BATCHES, _DRAWS_AT_ONCE = 10, 100
_NEARLY_ONE = 0.999999


def jackknife(
    statistic: Callable[..., Floats], columns: Sequence[Floats], design: Design
) -> Estimate:
    """A function of the means of `columns`, each of which has a value for every row."""
    units = np.stack([design.unit_means(finite(column)) for column in columns])
    others = design.n_units - 1
    with np.errstate(invalid="ignore", divide="ignore"):
        value = float(statistic(*units.mean(axis=1)))
        without = statistic(*(units.sum(axis=1, keepdims=True) - units) / others)
    if not np.isfinite(without).all():  # it rests on one unit
        return Estimate(value, lambda _: UNBOUNDED)
    influence = others * (without.mean() - without)[design.unit_of_row]
    return Estimate(value, mean(value + influence, design).interval)


def bootstrap(
    statistic: Callable[[Floats], Floats], design: Design, rng: Generator
) -> Callable[[float], Interval]:
    """The percentile interval. `statistic` is given how often each unit is drawn: [draws, units].

    A draw on which it is NaN counts against both ends.
    """
    count = design.n_units
    drawn = (rng.multinomial(count, [1 / count] * count, _DRAWS_AT_ONCE) for _ in range(_BATCHES))
    with np.errstate(invalid="ignore", divide="ignore"):
        values = np.concatenate([statistic(each.astype(np.float64)) for each in drawn])
    lows, highs = (np.where(np.isnan(values), end, values) for end in UNBOUNDED)
    return lambda alpha: (
        float(np.quantile(lows, alpha, method="lower")),
        float(np.quantile(highs, 1 - alpha, method="higher")),
    )


def correlation(x: Floats, y: Floats, design: Design) -> Estimate:
    """Pearson's, over [sides, rows], with the jackknife's interval on Fisher's scale."""

    def fisher(x: Floats, y: Floats, xx: Floats, yy: Floats, xy: Floats) -> Floats:
        return _fisher((xy - x * y) / np.sqrt((xx - x**2) * (yy - y**2)))

    x, y = (finite(each) - np.mean(each) for each in (x, y))
    found = jackknife(fisher, [each.mean(axis=0) for each in (x, y, x * x, y * y, x * y)], design)
    return Estimate(math.tanh(found.value), _from_fisher(found.interval))


def correlation_of_means(x: Floats, y: Floats, design: Design, *, seed: int = 0) -> Estimate:
    """Pearson's over groups, of each one's mean over the rows of [groups, rows].

    The interval allows for how few the groups are, and for the error of their means.
    """
    from scipy.stats import pearsonr

    x, y = (np.stack([design.unit_means(group) for group in finite(each)]) for each in (x, y))
    x, y, rng = x - x.mean(axis=0), y - y.mean(axis=0), np.random.default_rng(seed)

    def fisher(counts: Floats) -> Floats:
        def covariance(a: Floats, b: Floats) -> Floats:
            # No unit is paired with itself: chance in it raises a group's two means together.
            return ((counts @ a.T) * (counts @ b.T)).sum(axis=1) - counts**2 @ (a * b).sum(axis=0)

        r = covariance(x, y) / np.sqrt(covariance(x, x)) / np.sqrt(covariance(y, y))
        return _fisher(r) + rng.normal(size=len(r)) / math.sqrt(len(x) - 3)

    plain = pearsonr(x.mean(axis=1), y.mean(axis=1))
    return Estimate(
        float(plain.statistic), lambda alpha: tuple(plain.confidence_interval(1 - 2 * alpha))
    ).no_narrower_than(_from_fisher(bootstrap(fisher, design, rng)))


def _fisher(r: Floats) -> Floats:
    return np.arctanh(np.clip(r, -_NEARLY_ONE, _NEARLY_ONE))


def _from_fisher(interval: Callable[[float], Interval]) -> Callable[[float], Interval]:
    def correlations(alpha: float) -> Interval:
        low, high = map(math.tanh, interval(alpha))
        return low, high

    return correlations
