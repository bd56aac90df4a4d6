"""Gate 5: what was predicted, and registered beforehand, happens."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from pytest_ei.checks import relations
from pytest_ei.checks.predictions.path import Path
from pytest_ei.errors import Unknown
from pytest_ei.gates.guard import guarded, missing
from pytest_ei.gates.measured import refuting_setup, run_check
from pytest_ei.gates.replication import replications
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.checks import PredictionSpec
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.claims.targets import Target
from pytest_ei.targets.circuit import Circuit
from pytest_ei.verdict import Finding, Status

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


def intervention(study: Study) -> list[Finding]:
    predicted = predictions(study)
    further = [*replications(study, predicted), *_related(study), *gaps(study.claim)]
    return [*predicted, *further, registration_finding(study)]


def registration_finding(study: Study) -> Finding:
    return guarded("registration", "", partial(_registered, study))


def predictions(study: Study) -> list[Finding]:
    """One finding for each prediction, in order, and then the tests for dormant pathways."""
    predicts, fewest = study.claim.predicts, study.claim.fewest_controls
    if study.options.fast:
        predicts = tuple(check.but(controls=min(check.controls, fewest)) for check in predicts)
    findings = [run_check(study, check, partial(refuting_setup, study)) for check in predicts]
    for check, found in list(zip(predicts, findings, strict=True)):
        stands = check.predicts_change and found.status is not Status.FAIL
        if stands and found.details.get("has_unread_part"):
            title = f"only what the next map reads, {check.full_title}"
            again = run_check(study, check, partial(_readable_only, study), title)
            findings.append(replace(again, kind="readable_part"))
    return findings


def _readable_only(study: Study) -> Setup:
    return refuting_setup(study).using(readable_only=True)


def _related(study: Study) -> list[Finding]:
    signature, findings = study.claim.signature, []
    for kind, measure in (("associate", relations.associate), ("exclusion", relations.exclusion)):
        for other in getattr(signature, f"{kind}s", None) or ():
            check = partial(
                lambda measure, other: measure(refuting_setup(study), other), measure, other
            )
            findings.append(guarded(kind, f'{kind} "{other.name}"', check))
    return findings


def gaps(claim: Claim) -> list[Finding]:
    changes = [check for check in claim.predicts if check.predicts_change]
    if not changes:
        advice = "under `predicts`, add one such as `ablate: {with: mean, drops: 1.0}`"
        return [missing("fingerprint", "no change is predicted", advice)]
    tested = [getattr(check, "edge", None) for check in changes]
    edges = [
        missing(
            "edge",
            f"the edge {edge} is not tested",
            f"predict `path: {{edge: {edge}, drops: ...}}`",
        )
        for edge in getattr(claim.target, "edges", ())
        if edge not in tested
    ]
    return [*edges, *_untested_nodes(claim.target, changes)]


def _untested_nodes(target: Target, changes: list[PredictionSpec]) -> Iterator[Finding]:
    if not isinstance(target, Circuit):
        return
    paths = [check.edge for check in changes if isinstance(check, Path)]
    alone = {check.node for check in changes} | {edge.sender for edge in paths}
    on_an_edge = {end for edge in (*target.edges, *paths) for end in (edge.sender, edge.receiver)}
    is_tested_whole = any(not (check.node or isinstance(check, Path)) for check in changes)
    for name, node in target.nodes.items():
        advice = f"predict `ablate: {{node: {name}, drops: ...}}`"
        if isinstance(node, Circuit) and any(each.has_placebos for each in node.nodes.values()):
            reason = f"the node {name} holds a direction that cannot meet its placebos there"
            yield missing("node", reason, "make that direction a node of its own")
        elif name in alone:
            continue
        elif node.has_placebos:
            reason = f"the node {name} is a direction, and meets its placebos only when alone"
            yield missing("node", reason, advice)
        elif not (is_tested_whole or name in on_an_edge):
            yield missing("node", f"the node {name} is not tested", advice)


def _registered(study: Study) -> Finding:
    state, located = study.registration, study.located
    if state.status == "registered":
        return Finding("registration", Status.PASS, f"registered as {state.hash[:12]}")
    changed = state.status == "changed"
    command = "ei.register(claim" + (', reason="...")' if changed else ")")
    if located.is_collected:
        command = f"ei register {shlex.quote(located.id)}" + ' --reason "..."' * changed
    if changed:
        raise Unknown(f"changed since registration: {', '.join(state.changed)}", f"run: {command}")
    raise Unknown("the claim is not registered", f"run: {command}")
