"""Gate 5: what was predicted, and registered beforehand, happens."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from pytest_ei.checks import relations
from pytest_ei.checks.evidence.base import is_only_a_monitor
from pytest_ei.errors import Unknown
from pytest_ei.gates.guard import guarded
from pytest_ei.gates.measured import predictions, refuting_setup
from pytest_ei.gates.replication import replications
from pytest_ei.gates.requirements import obstacles_to
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.claims.signature import Associate, Exclusion
from pytest_ei.targets.base import as_target
from pytest_ei.verdict import Finding, Status, missing

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


def intervention(study: Study) -> list[Finding]:
    predicted = predictions(study)
    further = [*replications(study, predicted), *_related(study), *gaps(study.claim)]
    return [*predicted, *further, registration_finding(study)]


def obstacles(study: Study) -> Iterator[Finding]:
    yield from gaps(study.claim)
    for check in study.claim.predicts:
        yield from obstacles_to(study, check)


def registration_finding(study: Study) -> Finding:
    return guarded("registration", "", partial(_registered, study))


def _related(study: Study) -> list[Finding]:
    """What the signature says arises with the target, and what it says does not."""
    if (signature := study.claim.signature) is None:
        return []

    def judged[T: Associate | Exclusion](
        kind: str, measure: Callable[[Setup, T], Finding], other: T
    ) -> Finding:
        title = f'{kind} "{other.name}"'
        return guarded(kind, title, lambda: measure(refuting_setup(study), other))

    return [
        *(judged("associate", relations.associate, each) for each in signature.associates or ()),
        *(judged("exclusion", relations.exclusion, each) for each in signature.exclusions or ()),
    ]


def gaps(claim: Claim) -> list[Finding]:
    if not (changes := claim.predicted_changes):
        advice = "under `predicts`, add one such as `ablate: {with: mean, drops: 1.0}`"
        if is_only_a_monitor(claim):
            advice = "a monitor needs none, and reaches `expect: correlate`; to claim a cause, "
            advice += "add one under `predicts`"
        return [missing("fingerprint", "no change is predicted", advice)]
    return list(as_target(claim.target).left_untested(changes))


def _registered(study: Study) -> Finding:
    state, located = study.registration, study.located
    if state.status == "registered":
        return Finding("registration", Status.PASS, f"registered as {state.hash[:12]}")
    command, with_a_reason = "ei.register(claim)", 'ei.register(claim, reason="...")'
    if located.is_collected:
        command = f"ei register {shlex.quote(located.id)}"
        with_a_reason = f'{command} --reason "..."'
    if state.status == "changed":
        changes = ", ".join(state.changed)
        raise Unknown(f"changed since registration: {changes}", f"run: {with_a_reason}")
    raise Unknown("the claim is not registered", f"run: {command}")
