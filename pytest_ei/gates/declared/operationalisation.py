"""Gate 3: the role has a neutral name, a measure, a rival, and a stated link to its source."""

from __future__ import annotations

from pytest_ei.checks.evidence.base import built_in_rivals
from pytest_ei.gates.declared.borrowing import borrowed_label, loaded_term, or_waive
from pytest_ei.gates.guard import RESTATE
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.claims.metric import metric_of
from pytest_ei.spec.claims.signature import RELATIONS
from pytest_ei.verdict import Finding, Status, missing
from pytest_ei.wording.terms import refused_term


def operationalisation(study: Study) -> list[Finding]:
    claim = study.claim
    findings = [_role(claim), _measure(claim), _rivals(claim)]
    return [*findings, _signature(claim)] if borrowed_label(claim) or claim.signature else findings


def _role(claim: Claim) -> Finding:
    if term := refused_term(claim.claim):
        reason = f'no measure bears on the phrase "{term}"'
        return Finding("role", Status.FAIL, reason, next_step=RESTATE)
    if claim.role is None:
        return missing("role", "the role has no name", "add `role`, in neutral words")
    return _not_neutral("role", claim.role, claim) or Finding("role", Status.PASS, claim.role)


def _not_neutral(kind: str, text: str, claim: Claim) -> Finding | None:
    refused = refused_term(text)
    if not (term := refused or loaded_term(text, claim)):
        return None
    advice = RESTATE if refused else or_waive(RESTATE, claim)
    return Finding(kind, Status.FAIL, f'the term "{term}" is not neutral', next_step=advice)


def _measure(claim: Claim) -> Finding:
    metrics = [claim.metric, *(check.metric for check in claim.predicts)]
    names = [metric_of(each).name for each in metrics if each] + [e.kind for e in claim.evidence]
    if not names:
        return missing("measure", "the role has no measure", "add `metric`")
    return Finding("measure", Status.PASS, ", ".join(dict.fromkeys(names)))


def _rivals(claim: Claim) -> Finding:
    if not (names := [*(rival.name for rival in claim.rivals), *built_in_rivals(claim)]):
        return missing(
            "rival", "no rival is named", "under `rivals`, name what could mimic the role"
        )
    return Finding("rival", Status.PASS, ", ".join(names))


def _signature(claim: Claim) -> Finding:
    own = claim.signature
    if unstated := own.unstated if own else RELATIONS:
        advice = or_waive(f"add to `signature`: {', '.join(unstated)}", claim)
        return missing("signature", "the target's own signature is not whole", advice)
    assert own is not None
    for text in own.texts:
        if fault := _not_neutral("signature", text, claim):
            return fault
    if borrowed_label(claim) is None:
        return Finding("signature", Status.PASS, "all seven fields are stated")
    if both := set(own.carries) & set(own.leaves):
        reason = f"`{min(both)}` is both carried over and left behind"
        return Finding("signature", Status.FAIL, reason, next_step="keep it in one list")
    if unplaced := [name for name in RELATIONS if name not in (*own.carries, *own.leaves)]:
        advice = f"list under `carries` or `leaves`: {', '.join(unplaced)}"
        return missing("signature", "it is not said what carries over from the source", advice)
    if not own.carries:
        return missing("signature", "nothing carries over from the source", "drop the label")
    for name in {"associates", "exclusions"} & set(own.carries):
        if not getattr(own, name):
            advice = f"name some in `signature.{name}`, or list it under `leaves`"
            return missing(
                "signature", f"{name} are said to carry over, and none is measured", advice
            )
    reason = f"carries {', '.join(own.carries)}; leaves {', '.join(own.leaves)}"
    return Finding("signature", Status.PASS, reason)
