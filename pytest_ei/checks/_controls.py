"""What a predicted change must also do: beat its matched controls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from pytest_ei import stats
from pytest_ei.checks._format import among, more_data
from pytest_ei.verdict import Finding, Status, combine

if TYPE_CHECKING:
    from pytest_ei.runtime.effects import Trial
    from pytest_ei.runtime.setup import Setup
    from pytest_ei.stats.design import Floats


def strengths(setup: Setup, trial: Trial, count: int, scale: float) -> Iterator[float]:
    """`scale` times each control's mean change. A random edit has no meaningful sign."""
    real = trial.real_among(count)
    for number, values in enumerate(trial.controls(count)):
        strength = _strength(setup, trial, values, scale)
        yield strength if number < real else abs(strength)


def ranked(
    setup: Setup, trial: Trial, null: Iterable[float], count: int, scale: float
) -> stats.Rank:
    observed, noise = _strength(setup, trial, trial.values, scale), trial.noise * abs(scale)
    rank = stats.rank_among(observed, null, count, setup.levels, noise=noise, pools=trial.pools)
    if rank.status is Status.FAIL and _shares_units(trial, rank):
        return replace(rank, status=Status.UNKNOWN)
    return rank


def against_controls(
    size: Finding, setup: Setup, trial: Trial, count: int, scale: float
) -> Finding:
    """Joins the target's rank to the finding on the size of its effect."""
    rank = ranked(setup, trial, strengths(setup, trial, count, scale), count, scale)
    draws, real = len(rank.null), trial.real_among(len(rank.null))
    status, advice = combine([size.status, rank.status]), "raise `controls` to decide"
    if size.status is Status.UNKNOWN:
        advice = more_data(setup.design)
    elif _shares_units(trial, rank):
        advice = "so few other units are left that controls share the target's: name fewer"
    elif rank.too_near:
        advice += "; or name fewer units, which leaves more for the controls"
    note = f"{real} other set{'s are' if real > 1 else ' is'} like it; the rest are random edits"
    controls = {"draws": draws, "as_strong": rank.as_strong, "real": real, "strengths": rank.null}
    return replace(
        size,
        status=status,
        reason=f"{size.reason}; {among(rank, 'matched controls as strong')}",
        notes=[*size.notes, *[note] * (0 < real < draws)],
        next_step=advice if status is Status.UNKNOWN else "",
        details={**size.details, "p": rank.p, "controls": controls},
    )


def _strength(setup: Setup, trial: Trial, values: Floats, scale: float) -> float:
    return scale * float(setup.design.unit_means(values - trial.baseline).mean())


def _shares_units(trial: Trial, rank: stats.Rank) -> bool:
    """Controls that hold some of the target's units can withhold a pass, but not refute."""
    return trial.overlaps_random_edits and trial.real_among(len(rank.null)) < len(rank.null)
