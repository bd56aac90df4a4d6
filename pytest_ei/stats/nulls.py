"""Where an observed value ranks among draws from a null."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pytest_ei.stats.decisions import Levels
from pytest_ei.stats.design import Design, finite
from pytest_ei.stats.pools import Pools, stretched
from pytest_ei.verdict import Status

_ENOUGH_AS_STRONG = 10


@dataclass(frozen=True)
class Rank:
    status: Status
    p: float
    as_strong: int
    null: tuple[float, ...]
    not_finite: int
    too_near: int  # weaker draws that withhold a pass, as the units' effects may be skewed


def rank_among(
    observed: float,
    null: Iterable[float],
    planned: int,
    levels: Levels,
    *,
    noise: float = 0.0,
    pools: Pools = (),
) -> Rank:
    """Rank against `planned` draws, ties against the observation.

    The draws are read one at a time, and no further once so many are as strong that a pass is
    out of reach. The first are the sets that can be taken from `pools`, if any.
    """
    from scipy.special import betaincinv

    bar = float(finite(observed)) - max(noise, 1e-12 * max(abs(observed), 1))
    stop_at = max(_ENOUGH_AS_STRONG, math.floor(levels.alpha * (planned + 1) + 1e-9))
    drawn, as_strong, near, not_finite = [], 0, 0, 0
    for draw, if_skewed in stretched(null, pools, levels.alpha):
        drawn.append(draw)
        if not math.isfinite(draw):
            not_finite += 1
        elif draw >= bar:
            as_strong += 1
        elif if_skewed >= bar:
            near += 1
        if as_strong >= stop_at or len(drawn) >= planned:
            break
    p = (1 + as_strong + near + not_finite) / (1 + len(drawn))
    least_share = betaincinv(as_strong, len(drawn) - as_strong + 1, levels.to_fail)
    status = Status.UNKNOWN
    if as_strong and least_share > levels.alpha:
        status = Status.FAIL
    elif p <= levels.alpha + 1e-12 and len(drawn) == planned and not not_finite:
        status = Status.PASS
    return Rank(status, p, as_strong, tuple(drawn), not_finite, near * (status is Status.UNKNOWN))


def sign_flip_test(values: ArrayLike, design: Design | None = None, *, seed: int = 0) -> float:
    """The one-sided p-value for a positive mean, flipping whole units. Assumes symmetry."""
    from scipy.stats import permutation_test

    rows = finite(values)
    units = np.sort((design or Design.independent(len(rows))).unit_means(rows))
    result = permutation_test(
        (units,),
        np.mean,
        permutation_type="samples",
        alternative="greater",
        batch=500,
        rng=np.random.default_rng(seed),
    )
    return float(result.pvalue)
