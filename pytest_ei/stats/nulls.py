"""Where an observed value ranks among draws from a null."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pytest_ei.stats.decisions import Levels
from pytest_ei.stats.design import Design, finite
from pytest_ei.verdict import Status

_ENOUGH_AS_STRONG = 10


@dataclass(frozen=True)
class Rank:
    """The result of `rank_among`: a permutation p-value, with the draws that it rests on."""

    status: Status
    p: float
    as_strong: int  # how many draws reach the observed value
    null: tuple[float, ...]  # the draws that were read
    not_finite: int


def rank_among(
    observed: float,
    null: Iterable[float],
    planned: int,
    levels: Levels,
    *,
    noise: float = 0.0,
    first_look: int = 0,
) -> Rank:
    """Rank against `planned` draws, ties against the observation.

    The draws are read one at a time, and no further once so many are as strong that a pass is
    out of reach. It passes at once if none of the first `first_look` is as strong. That spends
    some of alpha, so a later pass must then be a little clearer.
    """
    from scipy.special import betaincinv

    bar = float(finite(observed)) - max(noise, 1e-12 * max(abs(observed), 1))
    if not 1 / levels.alpha - 1 <= first_look < planned:
        first_look = planned
    allowed = _most_as_strong(planned, first_look, levels.alpha)
    drawn, as_strong, not_finite, is_clear = [], 0, 0, False
    for draw in map(float, null):
        drawn.append(draw)
        if not math.isfinite(draw):
            not_finite += 1
        elif draw >= bar:
            as_strong += 1
        is_clear = len(drawn) == first_look and not (as_strong or not_finite)
        if is_clear or as_strong >= max(_ENOUGH_AS_STRONG, allowed + 1) or len(drawn) >= planned:
            break
    p = (1 + as_strong + not_finite) / (1 + len(drawn))
    least_share = betaincinv(as_strong, len(drawn) - as_strong + 1, levels.to_fail)
    status = Status.UNKNOWN
    if as_strong and least_share > levels.alpha:
        status = Status.FAIL
    elif (is_clear or len(drawn) == planned) and as_strong <= allowed and not not_finite:
        status = Status.PASS
    return Rank(status, p, as_strong, tuple(drawn), not_finite)


def _most_as_strong(planned: int, first_look: int, alpha: float) -> int:
    """The most draws that may be as strong in a pass; -1 if there are too few for any.

    Under the null, each count from 0 to `planned` is equally likely. A count over the limit
    still passes if the first look happens to see none of those draws.
    """
    counts = np.arange(planned)
    # For each count, the chance that the first look sees none.
    unseen = np.cumprod([1, *((planned - first_look - counts) / (planned - counts)).clip(0)])
    sizes = (np.arange(1, planned + 2) + unseen.sum() - unseen.cumsum()) / (planned + 1)
    return int((sizes <= alpha + 1e-12).sum()) - 1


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
