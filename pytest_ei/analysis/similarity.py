"""Whether two sets of activations on the same items are alike, beyond broken pairings."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pytest_ei import stats
from pytest_ei.analysis import pairings
from pytest_ei.analysis.items import Indices, check_levels, held_out_half, read, read_groups
from pytest_ei.analysis.paired import Paired, pair_up, require_movable
from pytest_ei.errors import Unknown
from pytest_ei.stats import Design, Estimate, Levels
from pytest_ei.stats.design import Floats
from pytest_ei.stats.intervals import Interval
from pytest_ei.verdict import Status

MOST_ITEMS = 10_000
_NAMES = {"cka": "CKA", "svcca": "SVCCA", "procrustes": "Procrustes"}


@dataclass(frozen=True)
class Measure:
    """A score, the mean score of the broken pairings, and the score's rank among those."""

    score: float
    null: float
    p: float
    status: Status


@dataclass(frozen=True)
class Alignment:
    """The result of `alignment`.

    `estimate` is debiased CKA. `lead` is that minus its null, and `interval` is the lead's.
    """

    status: Status
    estimate: float | None
    reason: str
    next_step: str = ""
    measures: dict[str, Measure] = field(default_factory=dict)
    interval: Interval | None = None
    lead: Estimate | None = field(default=None, repr=False, compare=False)
    # Whether the lead is under its bar only because groups or lengths cap it.
    is_cramped: bool = False


def alignment(
    x: Any,
    y: Any,
    *,
    groups: Any = None,
    lengths: Any = None,
    at_least: float = 0.05,
    pool: bool = False,
    draws: int = 999,
    alpha: float = 0.05,
    checks: int = 1,
    seed: int = 0,
) -> Alignment:
    """Compare two [items, d], or two [items, tokens, d] or lists of [tokens, d], item by item.

    It passes if CKA, SVCCA and Procrustes all beat their broken pairings, and CKA leads its null
    by `at_least`. Tokens are averaged per item if `pool` is set or their counts differ anywhere.
    Pairings are broken within `groups`, so what the members of a group share does not count.
    Where each item is one vector from a longer text, `lengths` does the same for its token count.
    """
    levels, sides = check_levels(alpha, checks), (read(x, vectors=True), read(y, "y", vectors=True))
    if (count := len(sides[0])) != len(sides[1]):
        raise ValueError(f"x and y must hold the same items, not {count} and {len(sides[1])}")
    if count and sides[0][0].ndim != sides[1][0].ndim:
        raise ValueError("x and y must both have a token axis, or neither: pool one, or add one")
    if count > MOST_ITEMS:
        raise ValueError(f"{count} items are over the limit of {MOST_ITEMS}: take a sample")
    if not 0 < at_least < np.inf:
        raise ValueError(f"at_least must be above 0, not {at_least}")
    if (draws + 1) * alpha < 1 - 1e-9:
        needed = int(np.ceil(1 / alpha - 1 - 1e-9))
        raise ValueError(f"{draws} draws cannot resolve alpha = {alpha:g}: use {needed} or more")
    if lengths is not None:
        lengths = np.asarray(lengths, dtype=np.float64)
        if lengths.shape != (count,) or not np.isfinite(lengths).all():
            raise ValueError(f"lengths must hold one number for each of {count} items")
    units, rng = read_groups(groups, count), np.random.default_rng(seed)
    try:
        paired = pair_up(*sides, units, lengths, pool=pool)
        design = _design(np.arange(len(paired.x)), paired)
        kernels = [pairings.kernel(side.reshape(len(side), -1)) for side in (paired.x, paired.y)]
    except Unknown as unknown:
        return Alignment(Status.UNKNOWN, None, unknown.reason, unknown.next_step)
    orders = pairings.grid(paired.strata, draws, rng)
    scores = pairings.cka_scores(kernels[0], kernels[1], *orders).ravel()
    measures, missing = {"cka": _measure(scores, levels)}, None
    lead = pairings.lead(kernels[0], kernels[1], paired.strata, design.unit_of_item)
    try:
        measures |= _fitted(paired, draws, levels, seed, rng)
    except Unknown as unknown:
        missing = unknown
    result = _verdict(measures, missing, lead, at_least, levels, paired.remark)
    if paired.strata.any() and lead.value < at_least and lead.interval(alpha)[0] > 0:
        ceiling = pairings.greatest_lead(kernels[0], kernels[1], paired.strata)
        if lead.value > at_least * ceiling:
            return replace(
                result,
                status=Status.UNKNOWN,
                reason=f"{result.reason}; but groups or lengths leave room for only {ceiling:.3f}",
                next_step="use items that differ more within their groups",
                is_cramped=True,
            )
    return result


def _design(rows: Indices, paired: Paired) -> Design:
    design = Design(rows.tolist(), None if paired.groups is None else paired.groups[rows].tolist())
    design.require_enough()
    require_movable(paired.strata[rows])
    return design


def _measure(scores: Floats, levels: Levels) -> Measure:
    """From the true pairing's score, followed by those of the broken ones."""
    score, null = float(scores[0]), scores[1:]
    status = stats.rank_among(score, null, len(null), levels).status
    p = float(stats.max_statistic([score], null[:, None])[0])
    return Measure(score, float(null.mean()), p, status)


def _fitted(
    paired: Paired, draws: int, levels: Levels, seed: int, rng: np.random.Generator
) -> dict[str, Measure]:
    held = held_out_half(len(paired.x), paired.groups, seed)
    _design(np.flatnonzero(held), paired)
    orders = pairings.shuffles(paired.strata[held], draws + 1, rng)
    return {
        name: _measure(cells[orders[0], orders].sum(axis=1), levels)
        for name, cells in pairings.fitted_scores(paired.x, paired.y, held, paired.groups).items()
    }


def _verdict(
    measures: dict[str, Measure],
    missing: Unknown | None,
    lead: Estimate,
    at_least: float,
    levels: Levels,
    remark: str,
) -> Alignment:
    status, (low, high) = stats.exceeds(lead, at_least, levels), lead.interval(levels.alpha)
    bar = {Status.PASS: "above", Status.FAIL: "under", Status.UNKNOWN: "which does not settle"}
    shown = ", ".join(
        f"{_NAMES[name]} {each.score:.3f} (mispaired {each.null:.3f}, p = {each.p:.3g})"
        for name, each in measures.items()
    )
    reason = (
        f"{shown}; CKA leads by {lead.value:.3f} [{low:.3f}, {high:.3f}], "
        f"{bar[status]} {at_least:g}"
    )
    behind = [_NAMES[name] for name, each in measures.items() if each.status is not Status.PASS]
    if 0 < len(behind) < len(measures):
        reason += f"; the measures disagree: no lead over the null for {' or '.join(behind)}"
    if missing:
        reason += f"; SVCCA and Procrustes were not run: {missing.reason}"
    if status is Status.PASS and (behind or missing):
        status = Status.UNKNOWN
    next_step = ""
    if status is Status.UNKNOWN:
        next_step = missing.next_step if missing else "add items"
    score = measures["cka"].score
    return Alignment(status, score, reason + remark, next_step, measures, (low, high), lead)
