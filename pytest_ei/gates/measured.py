"""Runs a claim's own checks on a set-up, at the error levels that they share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from pytest_ei.checks.predictions.base import EditFinding
from pytest_ei.gates.about import with_about
from pytest_ei.gates.guard import guarded
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.checks import Check, PredictionSpec
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.stats import Levels
from pytest_ei.targets.base import as_target
from pytest_ei.verdict import Finding, Status


def refuting_setup(study: Study) -> Setup:
    """Any one check of gates 4 and 5 can refute the claim, so they share one chance of error."""
    claim = study.claim
    rivals = sum(rival.is_measured for rival in claim.rivals)
    signature = claim.signature
    related = len(signature.associates or ()) + len(signature.exclusions or ()) if signature else 0
    implied = len(as_target(claim.target).implied_evidence)
    checks = len(claim.evidence) + rivals + implied + related + len(claim.predicts)
    return Setup.of(study).using(levels=Levels(claim.alpha, checks))


def with_controls(claim: Claim, check: PredictionSpec) -> PredictionSpec:
    """The prediction as it is repeated elsewhere."""
    count = claim.across.controls
    return check if count is None or check.within is not None else check.but(controls=count)


def run_check(
    study: Study,
    check: Check,
    setup: Callable[[], Setup],
    title: str = "",
    how: Callable[[Setup], Finding] | None = None,
) -> Finding:
    title = title or check.full_title
    study.options.progress.begin(f"{study.located.id}, {title}")

    def run() -> Finding:
        here = check.applied_to(setup())
        return with_about((how or check.run)(here), check, here)

    return guarded(check.kind, title, run)


def predictions(study: Study) -> list[Finding]:
    """One finding for each prediction, in order, and then the tests for dormant pathways."""
    predicts, fewest = study.claim.predicts, study.claim.fewest_controls
    if study.options.fast:
        predicts = tuple(check.but(controls=min(check.controls, fewest)) for check in predicts)
    findings = [run_check(study, check, partial(refuting_setup, study)) for check in predicts]
    for check, found in list(zip(predicts, findings, strict=True)):
        stands = check.predicts_change and found.status is not Status.FAIL
        if stands and isinstance(found, EditFinding) and found.has_unread_part:
            title = f"only what the next map reads, {check.full_title}"
            again = run_check(study, check, partial(_readable_only, study), title)
            findings.append(replace(again, kind="readable_part"))
    return findings


def _readable_only(study: Study) -> Setup:
    return refuting_setup(study).using(readable_only=True)
