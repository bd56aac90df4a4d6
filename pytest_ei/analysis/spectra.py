"""How far the members of a group move as one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from pytest_ei.errors import Unknown
from pytest_ei.stats import Design, Estimate
from pytest_ei.stats.design import MIN_ITEMS, Floats, finite

_RESAMPLES = 499


@dataclass(frozen=True)
class Spectrum:
    """The result of `spectrum`."""

    shares: list[float]  # of the variance, for each principal component
    first: Estimate  # the first component's share
    for_95_percent: int  # how many components hold that much


def spectrum(x: ArrayLike, design: Design | None = None, *, seed: int = 0) -> Spectrum:
    """How the variance of [items, members] is spread; the interval resamples whole units.

    Each member that varies is standardised, or a loud one would be the first component alone.
    """
    values = finite(x)
    design = design or Design.independent(len(values))
    values = np.column_stack([design.item_means(member) for member in values.T])
    if (members := _varying(values).shape[1]) < 2:
        raise Unknown("a spectrum needs two members whose activity varies", "add items")
    own, count = _shares(values), design.n_units
    units = [np.flatnonzero(design.unit_of_item == unit) for unit in range(count)]

    @cache
    def errors() -> Floats:
        draws = np.random.default_rng(seed).integers(count, size=(_RESAMPLES, count))
        resamples = (values[np.concatenate([units[i] for i in draw])] for draw in draws)
        return np.array([_shares(each).max(initial=0) for each in resamples]) - own[0]

    def interval(alpha: float) -> tuple[float, float]:
        # Resamples of six groups put the upper end too low a quarter of the time.
        if count < MIN_ITEMS:
            return 0, 1
        margin = float(np.abs(np.quantile(errors(), [alpha, 1 - alpha])).max())
        low = _without_chance((own[0] - margin) * members, members / count) / members
        return low, min(own[0] + margin, 1)

    needed = int(np.searchsorted(np.cumsum(own), 0.95)) + 1
    return Spectrum(own.tolist(), Estimate(float(own[0]), interval), needed)


def _without_chance(variance: float, members_per_unit: float) -> float:
    """The first component's variance, less what noise adds to it (the spiked covariance model)."""
    if variance <= (1 + members_per_unit**0.5) ** 2:
        return 1
    half = (variance + 1 - members_per_unit) / 2
    return half + (half**2 - variance) ** 0.5


def _varying(rows: Floats) -> Floats:
    """By more than the rounding of float32."""
    return rows[:, np.ptp(rows, axis=0) > 1e-6 * np.abs(rows).max(axis=0)]


def _shares(rows: Floats) -> Floats:
    rows = _varying(rows)
    standard = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    return np.linalg.svd(standard, compute_uv=False) ** 2 / standard.size
