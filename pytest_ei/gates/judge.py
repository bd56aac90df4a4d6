"""The seven gates. None depends on another having run."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.gates.declared.borrowing import borrowed_label
from pytest_ei.gates.declared.boundary import boundary
from pytest_ei.gates.declared.firewall import firewall
from pytest_ei.gates.declared.operationalisation import operationalisation
from pytest_ei.gates.declared.source import source
from pytest_ei.gates.evidence import evidence
from pytest_ei.gates.intervention import intervention
from pytest_ei.gates.invariance.gate import invariance
from pytest_ei.gates.invariance.selectivity import can_be_damaged
from pytest_ei.gates.invariance.transfer import passed_over
from pytest_ei.gates.ladder.ladder import ladder
from pytest_ei.registration.fingerprint import models_of
from pytest_ei.registration.weights import weights_digest
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.spec.models.model import Model, model_name
from pytest_ei.spec.models.override import Override
from pytest_ei.verdict import REFUTING_GATES, Beyond, Finding, Gate, Step, missing

_JUDGES: dict[Step, Callable[[Study], list[Finding]]] = {
    Gate.SOURCE: source,
    Gate.BOUNDARY: boundary,
    Gate.OPERATIONALISATION: operationalisation,
    Gate.EVIDENCE: evidence,
    Gate.INTERVENTION: intervention,
    Gate.INVARIANCE: invariance,
    Gate.FIREWALL: firewall,
    Beyond.LADDER: ladder,
}


def judge(study: Study, gate: Step) -> list[Finding]:
    if not study.options.fast:
        return _JUDGES[gate](study)
    quick = missing("fast", "this was a quick look", "run it again in full")
    if gate in (Gate.INVARIANCE, Beyond.LADDER):
        return [quick]
    findings = _JUDGES[gate](study)
    return [*findings, quick] if gate is Gate.INTERVENTION else findings


def facts(study: Study, gate: Step) -> dict[str, Any]:
    """What the record says of the claim as a whole, as far as this gate has had to find it out."""
    known: dict[str, Any] = {"fast": True} if study.options.fast else {}
    # A fault here is already a finding of the gate.
    with suppress(ClaimError):
        if study.is_loaded:
            known["model"] = {"name": study.subject.name, "bos": _bos(study)} | _pin(study.model)
            known["model"] |= in_place_of(study.pinned_model, study.located.override)
        if gate is Gate.INVARIANCE:
            known["not_tried"] = _not_tried(study)
        if gate in REFUTING_GATES:
            models = dict.fromkeys([study.model, *models_of(study.located)])
            known["models"] = list(map(_pin, models))
    return known | registration_facts(study, gate)


def registration_facts(study: Study, gate: Step) -> dict[str, Any]:
    with suppress(ClaimError):
        if gate in REFUTING_GATES:
            return {"registration": asdict(study.registration)}
    return {}


def _bos(study: Study) -> bool:
    with suppress(ClaimError, Unknown):
        return Setup.of(study).uses_bos
    return study.model.bos


def in_place_of(pinned: Model, override: Override | None) -> Any:
    """What the record adds to its entry for the model, if that is not the pinned one."""
    if override is None:
        return {}
    name = f"{model_name(pinned) or 'in memory'}@{weights_digest(pinned)[:7]}"
    return {"pinned": {"name": name} | _pin(pinned), "refit": override.refit}


def _pin(model: Model) -> dict[str, Any]:
    source = model.source if isinstance(model.source, str) else model_name(model)
    source = source or f"in memory, {weights_digest(model)[:7]}"
    return {"source": source, "revision": model.revision, "dtype": model.dtype}


def _not_tried(study: Study) -> list[str]:
    claim = study.claim
    left = [f"checkpoint {c}" for c in study.checkpoints if c not in claim.across.checkpoints]
    if claim.predicted_changes and not can_be_damaged(study) and study.is_loaded:
        left.append("damage to ordinary text, which this model does not read")
    left += passed_over(study)
    if borrowed_label(claim):
        controls = {
            "tasks kept back": claim.across.kept_back,
            "edits chosen without labels": claim.across.blind,
            "a changed object": claim.across.changed_object,
            "another taxonomy": any(r.measure and r.measure.kind == "probe" for r in claim.rivals),
        }
        left += [name for name, tried in controls.items() if not tried]
    return left
