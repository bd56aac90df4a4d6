"""How far a design could go if every measurement came out as predicted. No model is run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from pytest_ei.checks.evidence.base import Evidence
from pytest_ei.checks.predictions.controls import first_look
from pytest_ei.gates import evidence, intervention
from pytest_ei.gates.declared import boundary
from pytest_ei.gates.invariance import gate as invariance
from pytest_ei.gates.invariance.repeats import applicable_repeats
from pytest_ei.gates.judge import judge
from pytest_ei.gates.ladder import ladder
from pytest_ei.gates.measured import with_controls
from pytest_ei.gates.replication import on_other_items
from pytest_ei.gates.requirements import design_of, items_tested, obstacles_to, unmet
from pytest_ei.record.checks import check_entries
from pytest_ei.record.entries import DesignReview
from pytest_ei.registration.fingerprint import models_of
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.checks import PredictionSpec
from pytest_ei.stats.decisions import detectable
from pytest_ei.verdict import (
    STEPS,
    Beyond,
    Disposition,
    Finding,
    Gate,
    Status,
    Step,
    at_least,
    disposition,
)

# The other gates need no model, so they are simply judged.
_OBSTACLES: dict[Step, Callable[[Study], Iterable[Finding]]] = {
    Gate.BOUNDARY: boundary.obstacles,
    Gate.EVIDENCE: evidence.obstacles,
    Gate.INTERVENTION: intervention.obstacles,
    Gate.INVARIANCE: invariance.obstacles,
    Beyond.LADDER: ladder.obstacles,
}


def review_design(study: Study) -> DesignReview:
    found = {s: _OBSTACLES[s](study) if s in _OBSTACLES else judge(study, s) for s in STEPS}
    obstacles = {s: [f for f in found[s] if f.status is not Status.PASS] for s in STEPS}
    ceiling = disposition({s: Status.PASS for s in STEPS if not obstacles[s]})
    expect = study.claim.expect
    can_fail = bool(study.claim.evidence or study.claim.predicts or study.claim.own_checks)
    reaches = can_fail if expect is Disposition.REFUTED else at_least(ceiling, expect)
    crashes = any(each.crashed for step in STEPS for each in obstacles[step])
    notes = [] if obstacles[Gate.BOUNDARY] else [*_power(study), _cost(study)]
    if (registered := intervention.registration_finding(study)).next_step:
        notes.append(f"{registered.reason}; {registered.next_step}")
    return {
        "id": study.located.id,
        "expect": expect,
        "ceiling": ceiling,
        "within_reach": reaches and not crashes,
        "obstacles": {step: check_entries(obstacles[step]) for step in STEPS},
        "notes": notes,
    }


def _power(study: Study) -> Iterator[str]:
    claim = study.claim
    for check in (*claim.evidence, *claim.predicts):
        if unmet(partial(items_tested, study, check)):
            continue
        items = items_tested(study, check)
        design = design_of(items)
        if isinstance(check, Evidence) and check.is_an_alarm:
            if not obstacles_to(study, check):
                allowed = check.what_its_sample_allows(items, design, claim.alpha)
                yield f"{check.full_title}: {allowed}"
            continue
        units = f"{design.n_units} {'groups' if design.grouped else 'items'}"
        said = f"{check.full_title}: on {units}, "
        said += f"80% power for an effect {detectable(design.n_units, claim.alpha):.2g} standard "
        said += "deviations beyond its bar"
        if isinstance(check, PredictionSpec) and check.predicts_change and check.controls:
            least = 1 / (check.controls + 1)
            said += f"; its controls resolve p down to {least:.2g}, for alpha {claim.alpha:g}"
            if (fewest := _controls_on_a_clear_pass(study, check)) < check.controls:
                said += f", and stop at {fewest} on a clear pass"
        yield said


def _has_placebos(study: Study, check: PredictionSpec) -> bool:
    target = study.claim.target
    return target.nodes.get(check.node or "", target).has_placebos


def _controls_on_a_clear_pass(study: Study, check: PredictionSpec) -> int:
    look = first_look(study.claim.alpha, with_placebos=_has_placebos(study, check))
    return min(look, check.controls) if check.stops_early else check.controls


def _edited_passes(study: Study, controls: Callable[[PredictionSpec], int]) -> int:
    claim = study.claim
    repeated = [with_controls(claim, each.check) for each in applicable_repeats(study)]
    again = [with_controls(claim, c) for c in claim.predicted_changes]
    refound = len(claim.ladder.checkpoint) + len(claim.ladder.architecture)
    checks = [*claim.predicts, *repeated, *again * refound]
    drawn = sum(
        controls(check) * (2 if _has_placebos(study, check) else 1)
        for check in checks
        if check.predicts_change
    )
    # Each predicted change is also made, without controls, on other items and on ordinary text.
    return len(checks) + drawn + len(on_other_items(claim)) + len(again)


def _cost(study: Study) -> str:
    claim = study.claim
    edits = _edited_passes(study, lambda check: check.controls)
    cost = f"cost: up to {edits:,} edited passes, controls included"
    if (fewest := _edited_passes(study, partial(_controls_on_a_clear_pass, study))) < edits:
        cost += f" ({fewest:,} if each check passes clearly)"
    cost += f", of about {len(study.items())} rows each"
    cost += f"; models to load: {len(models_of(study.located)) + claim.ladder.copies}"
    return f"{cost}, with a search for the target in each" if claim.target.is_fitted else cost
