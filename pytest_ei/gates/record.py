"""What the gates tell the record about a claim: its header before a run, and facts during it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_ei.gates.about import about_rival
from pytest_ei.gates.declared.attribution import attributed_to
from pytest_ei.gates.declared.borrowing import borrowed_label
from pytest_ei.gates.ladder.ladder import missing_rungs, surrogate_rung
from pytest_ei.record.checks import check_entries
from pytest_ei.record.claims import Facts, Header
from pytest_ei.record.entries import StatedClaim
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.claims.ladder import Ladder
from pytest_ei.spec.claims.located import Located
from pytest_ei.verdict import Finding, Gate, Step, strict_json


def header(
    located: Located, tests: dict[Step, list[str]], uncollected: dict[Step, list[str]]
) -> Header:
    claim = located.claim
    stated: StatedClaim = {
        "id": located.id,
        "claim": claim.claim,
        "named_by_statement": located.name == claim.claim,
        "role": claim.role,
        "target": claim.target.label,
        "nodes": {name: node.label for name, node in claim.target.nodes.items()},
        "at": ", ".join(claim.target.windows),
        "label": borrowed_label(claim),
        "system": list(claim.system.parts) if claim.system else [],
        "governance": claim.governance,
        "waivers": [{"word": word, "reason": reason} for word, reason in claim.waive],
        "expect": claim.expect,
        "alpha": claim.alpha,
        "seed": claim.seed,
        "not_claimed": list(claim.not_claimed),
        "predicts": [{"kind": c.kind, "title": c.full_title} for c in claim.predicts],
        "rivals": strict_json(list(map(about_rival, claim.rivals))),
    }
    return {
        "claim": stated,
        "tests": tests,
        "uncollected": uncollected,
        "untried_rungs": check_entries(missing_rungs(Ladder())),
    }


def facts_of(
    claim: Claim, step: Step, findings: Sequence[Finding], known: Mapping[str, Any]
) -> Facts:
    """`known`, which comes with a gate's findings, and what those say of the claim as a whole."""
    facts: Facts = strict_json(known)
    if step is Gate.BOUNDARY and (owner := attributed_to(findings)):
        facts["attributed_to"] = owner
    if step is Gate.EVIDENCE:
        rungs = (surrogate_rung(check, claim.alpha) for check in check_entries(findings))
        facts["surrogates"] = check_entries(filter(None, rungs))
    return facts
