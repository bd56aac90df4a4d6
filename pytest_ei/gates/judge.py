"""The seven gates. None depends on another having run."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from pytest_ei.errors import ClaimError
from pytest_ei.gates.borrowing import borrowed_label
from pytest_ei.gates.boundary import boundary
from pytest_ei.gates.evidence import evidence
from pytest_ei.gates.firewall import firewall
from pytest_ei.gates.intervention import intervention
from pytest_ei.gates.invariance import invariance
from pytest_ei.gates.operationalisation import operationalisation
from pytest_ei.gates.source import source
from pytest_ei.runtime.study import Study
from pytest_ei.verdict import REFUTING_GATES, Finding, Gate, Step

_JUDGES: dict[Step, Callable[[Study], list[Finding]]] = {
    Gate.SOURCE: source,
    Gate.BOUNDARY: boundary,
    Gate.OPERATIONALISATION: operationalisation,
    Gate.EVIDENCE: evidence,
    Gate.INTERVENTION: intervention,
    Gate.INVARIANCE: invariance,
    Gate.FIREWALL: firewall,
}


def judge(study: Study, gate: Step) -> list[Finding]:
    return _JUDGES[gate](study)


def facts(study: Study, gate: Step) -> dict[str, Any]:
    """What the record says of the claim as a whole, as far as this gate has had to find it out."""
    known: dict[str, Any] = {}
    # A fault here is already a finding of the gate.
    with suppress(ClaimError):
        if "subject" in vars(study):
            model = study.model
            known["model"] = {
                "name": study.subject.name,
                "revision": model.revision,
                "dtype": model.dtype,
                "bos": vars(study.setup).get("uses_bos", model.bos),
            }
        if gate is Gate.INVARIANCE:
            known["not_tried"] = _not_tried(study)
        if gate in REFUTING_GATES:
            known["registration"] = asdict(study.registration)
    return known


def _not_tried(study: Study) -> list[str]:
    claim = study.claim
    left = [f"checkpoint {c}" for c in study.checkpoints if c not in claim.across.checkpoints]
    if borrowed_label(claim):
        controls = {
            "tasks kept back": claim.across.kept_back,
            "edits chosen without labels": claim.across.blind,
            "a changed object": claim.across.changed_object,
            "another taxonomy": any(r.measure and r.measure.kind == "probe" for r in claim.rivals),
        }
        left += [name for name, tried in controls.items() if not tried]
    return left
