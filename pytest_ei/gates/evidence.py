"""Gate 4: measurements of different families agree, and tell the role from its look-alikes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from pytest_ei.checks.evidence.base import Evidence, built_in_rivals, is_only_a_monitor
from pytest_ei.checks.predictions import prompting
from pytest_ei.errors import Unknown
from pytest_ei.gates.guard import guarded
from pytest_ei.gates.measured import refuting_setup, run_check
from pytest_ei.gates.requirements import obstacles_to, unmet
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.checks import Rival
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.targets.base import as_target
from pytest_ei.verdict import Finding, Gate, missing

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


def evidence(study: Study) -> list[Finding]:
    claim = study.claim
    findings = [
        run_check(
            study,
            check,
            partial(refuting_setup, study),
            "" if check.cases == "typical" else f"{check.cases} cases, {check.full_title}",
        )
        for check in claim.evidence
    ]
    findings += [
        guarded("rival", f'rival "{rival.name}"', partial(_told_apart, study, rival))
        for rival in measured_rivals(claim)
    ]
    findings += [
        guarded(kind, "", partial(_implied, study, check))
        for kind, check in as_target(claim.target).implied_evidence.items()
    ]
    return findings + gaps(claim)


def obstacles(study: Study) -> Iterator[Finding]:
    yield from gaps(study.claim)
    for rival in measured_rivals(study.claim):
        yield from unmet(partial(_require_real, study, rival), title=f'rival "{rival.name}"')
    for check in study.claim.evidence:
        yield from obstacles_to(study, check)


def _implied(study: Study, check: Callable[[Setup], Finding]) -> Finding:
    return check(refuting_setup(study))


def measured_rivals(claim: Claim) -> list[Rival]:
    """All but those that the author's own checks tell apart."""
    in_code = {own.rival for own in claim.own_checks if own.gate is Gate.EVIDENCE}
    return [each for each in claim.rivals if each.is_measured or each.name not in in_code]


def _told_apart(study: Study, rival: Rival) -> Finding:
    if rival.prompt:
        return prompting.against_prompt(rival, refuting_setup(study))
    return opponent(study.claim, rival).versus(rival, refuting_setup(study))


def _require_real(study: Study, rival: Rival) -> None:
    if rival.prompt:
        prompting.edit_to_match(study.claim)
    else:
        opponent(study.claim, rival).require_real(rival, study)


def opponent(claim: Claim, rival: Rival) -> Evidence:
    """The claim's own measurement, which must beat the rival's."""
    if rival.measure is None:
        raise Unknown(
            "it is named but not measured", "give it a measure, as `{attends: {to: ...}}`"
        )
    kind = rival.measure.kind
    own = (e for e in claim.evidence if e.kind == kind and e.supports)
    if not isinstance(check := next(own, None), Evidence):
        raise Unknown("the claim has nothing to set against it", f"add `{kind}` to `evidence`")
    return check


def gaps(claim: Claim) -> list[Finding]:
    own = [check for check in claim.own_checks if check.gate is Gate.EVIDENCE]
    families = {check.family for check in claim.evidence if check.supports}
    families |= {check.family for check in own if not check.rival and not check.negative}
    found = []
    # A monitor is claimed to do just what is measured, so no second measure need agree.
    if len(families) < 2 and not is_only_a_monitor(claim):
        reason = f"only {min(families)} is measured" if families else "nothing is measured"
        advice = "under `evidence`, use two kinds, such as `attends` and `contrast`"
        found.append(missing("families", f"{reason}; two families must agree", advice))
    if not claim.rivals and not built_in_rivals(claim):
        found.append(missing("rival", "no rival was told apart", "add one under `rivals`"))
    if not any(e.has_negatives for e in claim.evidence) and not any(c.negative for c in own):
        advice = "add a `contrast`, a `probe`, or a check with `cases: negative`"
        found.append(missing("negatives", "no case without the construct was tried", advice))
    return found
