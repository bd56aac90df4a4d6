"""Whether a target is special: its rank among controls, and what each of its members adds.

Controls never refute. An effect that they match is real all the same, so its check is unknown.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_ei import stats
from pytest_ei.spec.claims.checks import PredictionSpec
from pytest_ei.stats.phrases import among, with_interval
from pytest_ei.verdict import Finding, Status, combine

if TYPE_CHECKING:
    from pytest_ei.runtime.interventions.controls import Controls, OneByOne
    from pytest_ei.runtime.interventions.effects import Trial
    from pytest_ei.runtime.setup import Setup
    from pytest_ei.stats.design import Floats

# The share of alpha that a first look may spend. Where placebos are run too, each look is shorter.
_FIRST_LOOK, _FIRST_LOOK_OF_TWO = 0.5, 0.8
_MOST_MEMBERS = 32
_SUMS = 1999
# Members that each add this share of a set's effect carry it, if together they add the second.
_ADDS_MUCH, _CARRIES = 0.1, 0.8


def first_look(alpha: float, *, with_placebos: bool = False) -> int:
    """After so many controls with none as strong, a pass is clear: 39 at alpha 0.05."""
    share = _FIRST_LOOK_OF_TWO if with_placebos else _FIRST_LOOK
    return math.ceil(1 / (share * alpha) - 1e-9) - 1


def ranked(
    observed: float,
    null: Iterable[float],
    count: int,
    levels: stats.Levels,
    noise: float,
    look: int = 0,
) -> stats.Rank:
    """A pool that runs out before `count` has been tried whole, which makes the rank exact."""
    rank = stats.rank_among(observed, null, count, levels, noise=noise, first_look=look)
    if rank.status is Status.UNKNOWN and 0 < len(rank.null) < count:
        drawn = len(rank.null)
        rank = stats.rank_among(observed, rank.null, drawn, levels, noise=noise, first_look=look)
    return replace(rank, status=Status.UNKNOWN) if rank.status is Status.FAIL else rank


def strengths(
    trial: Trial, controls: Controls, count: int, scale: float, look: int = 0
) -> Iterator[float]:
    """`scale` times each control's mean change, per unit of the target's edit size."""
    # A prompt's divergence from itself grows with the square of a small edit. Other metrics, and
    # a counterfactual's divergence from the prompt, change in proportion to it.
    power = 2 if trial.is_divergence_from_itself else 1
    for control, values in trial.run(controls.draws, count, look):
        strength = _strength(trial, values, scale) / control.size**power
        yield strength if controls.is_signed else abs(strength)


def against_controls(
    size: Finding, setup: Setup, trial: Trial, check: PredictionSpec, scale: float
) -> Finding:
    """Joins the target's rank to the finding on the size of its effect."""
    from pytest_ei.runtime.discovery.placebos import placebos_of

    placebos, alpha = placebos_of(trial), setup.levels.alpha
    look = first_look(alpha, with_placebos=bool(placebos))
    own_look = look if check.stops_early else 0
    count = check.controls
    finding, p = _against(size, trial, trial.controls(), "controls", count, scale, own_look)
    finding = replace(finding, details={**finding.details, "p": p})
    if placebos:
        finding, _ = _against(finding, trial, placebos.controls(), "placebos", count, scale, look)
        finding = _against_unrelated(finding, trial, placebos.unrelated(), scale)
    return finding if setup.is_repeat else _with_members(finding, trial)


def _against(
    finding: Finding,
    trial: Trial,
    controls: Controls,
    key: str,
    planned: int,
    scale: float,
    look: int,
) -> tuple[Finding, float]:
    """The finding with the target's rank among these controls, and the p of that rank.

    A set of a few units has two ranks, each with half of alpha: as a whole, and by members.
    """
    setup, observed = trial.setup, _strength(trial, trial.values, scale)
    levels, half = setup.levels, replace(setup.levels, alpha=setup.levels.alpha / 2)
    one_by_one, needed = controls.one_by_one, first_look(levels.alpha)
    if one_by_one and min(planned, one_by_one.pool.size - 1) < needed:
        one_by_one = None  # too few to reach half of alpha
    levels, count = (half, look or planned) if one_by_one else (levels, planned)
    null = strengths(trial, controls, count, scale, look)
    rank = ranked(observed, null, count, levels, trial.noise * abs(scale), look)
    if controls.if_too_few and _beats_a_small_pool(rank, count, setup):
        note = f"it is stronger than all {len(rank.null)} other {controls.pool}: too few for a rank"
        finding = replace(finding, notes=[*finding.notes, note])
        return _against(finding, trial, controls.if_too_few(), key, planned, scale, look)
    what = "matched controls" if key == "controls" else key
    status, reason = rank.status, f"{finding.reason}; {among(rank, f'{what} as strong')}"
    p, by_members = rank.p, {}
    if one_by_one:
        p = min(2 * rank.p, 1)
        if status is not Status.PASS and not rank.not_finite:
            members = _by_members(trial, controls, one_by_one, scale, half)
            status, p = members.status, min(p, 2 * members.p)
            by_members["by_members"] = {"draws": len(members.null), "as_strong": members.as_strong}
            reason += f", and {among(members, 'member for member')}"
    if status is not Status.PASS:
        reason += ", so it is not shown to be special"
    recorded = {
        "draws": len(rank.null),
        "as_strong": rank.as_strong,
        "p": p,
        "pool": controls.pool,
        "observed": observed,
        "strengths": rank.null,
        **by_members,
    }
    finding = replace(finding, reason=reason, details={**finding.details, key: recorded})
    note = f"the {key} are {controls.pool}"
    return _joined(finding, status, note, _advice(rank, count, setup)), p


def _beats_a_small_pool(rank: stats.Rank, count: int, setup: Setup) -> bool:
    """Then it has no peers to speak of, and is judged as a direction is."""
    is_small = len(rank.null) < min(count, setup.claim.fewest_controls)
    return is_small and not (rank.as_strong or rank.not_finite)


def _by_members(
    trial: Trial, controls: Controls, one_by_one: OneByOne, scale: float, levels: stats.Levels
) -> stats.Rank:
    """Ranks the sum of its members' own strengths, which takes one pass for each unit.

    As a whole, a true set can be matched by its best member among idle units, as those add
    nothing to the size of the edit. Here they cost that set the places of better ones.
    """
    pool, alone = one_by_one.pool, one_by_one.edits()
    each = strengths(trial, replace(controls, draws=alone.values()), len(alone), scale)
    strength_of = dict(zip(alone, each, strict=True))

    def moved(units: Iterable[Any]) -> list[float]:
        return [strength_of[unit] for unit in units if unit in strength_of]

    own = moved(pool.own)
    others = islice(pool.others(np.random.default_rng(trial.setup.seed)), 5 * _SUMS)
    # Counted as weak, units that the edit does not move would let any others stand out.
    null = (sum(each) for each in map(moved, others) if len(each) >= len(own))
    return ranked(sum(own), null, _SUMS, levels, trial.noise * abs(scale))


def _advice(rank: stats.Rank, count: int, setup: Setup) -> str:
    if rank.not_finite:
        return "find the controls whose metric is not finite, and mend the metric"
    drawn, fewest = len(rank.null), setup.claim.fewest_controls
    if drawn < min(count, fewest) and not rank.as_strong:
        return f"the model holds only {drawn} others like it, and a rank needs {fewest}"
    if drawn == count and rank.p <= 2.5 * setup.levels.alpha:
        return "raise `controls` to decide"
    return "look for a target that stands out from its pool, as a `sweep` does"


def _against_unrelated(
    finding: Finding, trial: Trial, placebos: Mapping[str, Floats], scale: float
) -> Finding:
    """An unrelated contrast may point either way, so the size of its effect is what counts."""
    setup, leads = trial.setup, dict[str, float]()
    for name, values in placebos.items():
        theirs = math.copysign(1, _strength(trial, values, scale)) * (values - trial.baseline)
        lead = stats.mean(scale * (trial.values - trial.baseline - theirs), setup.design)
        status = stats.exceeds(lead, 0, setup.levels, noise=trial.noise * abs(scale))
        leads[name] = lead.value
        finding = _joined(
            replace(finding, details={**finding.details, "unrelated": dict(leads)}),
            Status.PASS if status is Status.PASS else Status.UNKNOWN,
            f"it leads the placebo fitted to {name} by {with_interval(lead, setup.levels)}",
            f"a direction fitted to {name} does about as much: find what the two contrasts share",
        )
    return finding


def _joined(finding: Finding, status: Status, note: str, advice: str) -> Finding:
    return replace(
        finding,
        status=combine([finding.status, status]),
        notes=[*finding.notes, note],
        next_step=finding.next_step or ("" if status is Status.PASS else advice),
    )


def _with_members(finding: Finding, trial: Trial) -> Finding:
    """What the set's effect loses when each member is left out, as a share of it."""
    whole = _strength(trial, trial.values, 1)
    names = {name for part in trial.setup.parts for name in part.names}
    if not 1 < len(names) <= _MOST_MEMBERS or abs(whole) <= trial.noise:
        return finding
    if len(members := trial.members()) < 2:
        return finding
    trial.setup.progress("leaving out each member")
    rests = trial.values_under(list(members.values()))
    lost = {
        name: 1 - _strength(trial, x, 1) / whole for name, x in zip(members, rests, strict=True)
    }
    if not all(map(math.isfinite, lost.values())):
        return finding
    adds = dict(sorted(lost.items(), key=lambda each: -each[1]))
    carriers = [name for name, share in adds.items() if share >= _ADDS_MUCH]
    shares = ", ".join(f"{name} {share:z.0%}" for name, share in adds.items())
    notes = [f"left out, each member takes this share of the effect with it: {shares}"]
    details: dict[str, Any] = {"adds": adds}
    if len(carriers) < len(adds) and sum(adds[name] for name in carriers) >= _CARRIES:
        verb = "carries" if len(carriers) == 1 else "carry"
        notes.append(f"{', '.join(carriers)} {verb} the effect, and the other members add little")
        details["carried_by"] = carriers
    return replace(finding, notes=[*finding.notes, *notes], details={**finding.details, **details})


def _strength(trial: Trial, values: Floats, scale: float) -> float:
    return scale * float(trial.setup.design.unit_means(values - trial.baseline).mean())
