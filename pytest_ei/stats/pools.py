"""Allows for control sets that come from a small pool of units, which the target is not in."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pytest_ei.stats.intervals import t_quantile

_DRAWS_FOR_CENTRE = 20
# Fitted by simulation to units with exponential effects, in pools of 5 to 200.
_SKEW = 3

Pools = Sequence[tuple[Sequence[int], int]]  # the units that a set may take, and how many it takes


def count_sets(pools: Pools) -> int:
    return math.prod(math.comb(len(pool), size) for pool, size in pools) if pools else 0


def stretched(draws: Iterable[float], pools: Pools, alpha: float) -> Iterator[tuple[float, float]]:
    """Each draw as the target would vary if units' effects are Gaussian, and if they are skewed.

    The sets come first among the draws. They share members, so they differ from each other less
    than the target does from them; and a target that holds the few strong units leaves them none.
    """
    rest, sets = iter(draws), count_sets(pools)
    first = list(itertools.islice(rest, min(sets, _DRAWS_FOR_CENTRE)))
    centre = float(np.mean([draw for draw in first if math.isfinite(draw)] or [0]))
    plain, skewed = _stretches(pools, alpha)
    for number, draw in enumerate(map(float, itertools.chain(first, rest))):
        above = draw - centre if number < sets and centre < draw < math.inf else 0
        yield draw + (plain - 1) * above, draw + (skewed - 1) * above


def _stretches(pools: Pools, alpha: float) -> tuple[float, float]:
    from scipy.special import ndtri

    if not (varying := [(len(pool), size) for pool, size in pools if size < len(pool)]):
        return 1, 1
    share = max(size / units for units, size in varying)
    freedom = sum(units - 1 for units, _ in varying)
    plain = math.sqrt((1 + share) / (1 - share)) * t_quantile(alpha, freedom) / ndtri(1 - alpha)
    return plain, plain * (1 + _SKEW * math.sqrt(share / freedom))
