"""Whether activity holds a persistent mode: fitted on half the items, judged on the rest."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pytest_ei import stats
from pytest_ei.analysis import surrogates
from pytest_ei.analysis.directions import (
    centre,
    check_statistic,
    fit,
    fit_directions,
)
from pytest_ei.analysis.items import check_levels, distinct, held_out_half, read, read_groups
from pytest_ei.analysis.mode_verdict import Judge, Persistence
from pytest_ei.analysis.planting import Plant
from pytest_ei.analysis.trajectories import after_first_token, long_enough
from pytest_ei.errors import Unknown
from pytest_ei.stats import Design, Levels
from pytest_ei.stats.design import Floats
from pytest_ei.stats.splits import linked_groups
from pytest_ei.verdict import Status

__all__ = ["fit_directions", "judge_persistence", "persistence"]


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
    _plant(rank, statistic, margin, size, half_life, frequency)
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
    plant = _plant(rank, statistic, margin, size, half_life, frequency)
    fitted, tested = read(train, "train"), read(test, "test")
    design = design or Design.independent(len(tested))
    if len(design.item_of_row) != len(tested):
        raise ValueError(f"design has {len(design.item_of_row)} rows, and test {len(tested)}")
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
        judge = Judge(
            lambda values: stats.mean(values[place], design, seed=seed),
            margin,
            levels or Levels(),
            subspace,
        )
        result = judge.verdict(halves, rank, statistic, plant, np.random.default_rng(seed))
    except Unknown as unknown:
        return Persistence(Status.UNKNOWN, None, unknown.reason, unknown.next_step)
    assert result.values is not None
    textbook = partial(surrogates.surrogate_p, fitted + tested, seed=seed)
    return replace(result, values=result.values[place], _textbook=textbook)


def _plant(
    rank: int, statistic: str, margin: float, size: float, half_life: float, frequency: float
) -> Plant:
    check_statistic(rank, statistic)
    if not 0 < margin < np.inf:
        raise ValueError(f"margin must be above 0, not {margin}")
    if statistic == "rotation" and not 0 < frequency < 0.5:
        raise ValueError(f"frequency must lie between 0 and 0.5 cycles a token, not {frequency}")
    return Plant(size, half_life, frequency if statistic == "rotation" else 0.0)


def _without_copies(design: Design, same: list[int]) -> Design:
    ties = [(f"a{a}", f"b{b}") for a, b in zip(same, design.item_of_row, strict=True)]
    units = design.unit_of_row.tolist() if design.grouped else None
    return Design(linked_groups(ties).tolist(), units)
