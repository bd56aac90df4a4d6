"""Gate 1: the construct is stated in its source's terms."""

from __future__ import annotations

from pytest_ei.errors import ClaimError
from pytest_ei.gates.declared.borrowing import against_taxonomy, borrowed_label, or_waive
from pytest_ei.gates.guard import from_error
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.signature import RELATIONS
from pytest_ei.spec.claims.taxonomy import load_taxonomy, shipped
from pytest_ei.verdict import Finding, Status, missing


def source(study: Study) -> list[Finding]:
    stated, label = study.claim.source, borrowed_label(study.claim)
    if stated is None or stated.says is None:
        advice = "add `source: {cite: ..., says: ...}`"
        return [missing("source", "the construct is not stated in its source's terms", advice)]
    if stated.cite is None and (label or not stated.own):
        advice = "add `cite`" if label else "add `cite`, or `own: true` if the construct is yours"
        return [missing("source", "the construct has no citation", or_waive(advice, study.claim))]
    cited = Finding("source", Status.PASS, f"{stated.cite or 'the author'}: {stated.says}")
    if label is None:
        return [cited]
    if unstated := stated.signature.unstated if stated.signature else RELATIONS:
        reason = f'the label "{label}" is borrowed or value-laden, and its signature is not whole'
        advice = or_waive(f"add to `source.signature`: {', '.join(unstated)}", study.claim)
        return [cited, missing("signature", reason, advice)]
    assert stated.signature is not None
    signed = [cited, Finding("signature", Status.PASS, "all seven fields are stated")]
    try:
        # Leaving `taxonomy` out is no way round the rules for a factor's own name.
        implied = (each for each in shipped().values() if label.casefold() in each.factors)
        taxonomy = (
            load_taxonomy(stated.taxonomy, study.paths) if stated.taxonomy else next(implied, None)
        )
    except ClaimError as error:
        return [*signed, from_error("taxonomy", error)]
    return signed + (against_taxonomy(label, stated.signature, taxonomy) if taxonomy else [])
