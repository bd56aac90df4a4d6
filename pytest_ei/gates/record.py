"""The record: one claim's findings, gathered as they arrive, and the verdict they allow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_ei.gates.about import about_rival
from pytest_ei.gates.declared.borrowing import borrowed_label
from pytest_ei.gates.declared.wording import is_disclaimer, under_the_ceiling
from pytest_ei.gates.ladder.ladder import missing_rungs, surrogate_rung
from pytest_ei.spec.claims.ladder import Ladder
from pytest_ei.spec.claims.located import Located
from pytest_ei.verdict import (
    MEASURED_GATES,
    REFUTING_GATES,
    STEPS,
    Beyond,
    Disposition,
    Finding,
    Gate,
    Status,
    Step,
    combine,
    disposition,
    meets,
    rules_out,
    strict_json,
)

Json = dict[str, Any]


def header(
    located: Located, sources: Mapping[Step, Sequence[str]], absent: Mapping[Step, Sequence[str]]
) -> Json:
    """What is known of a claim before anything runs.

    `sources` are the tests that must report to each gate, the gate's own first. `absent` are the
    author's checks for which there is no test.
    """
    claim = located.claim
    return strict_json(
        {
            "id": located.id,
            "claim": claim.claim,
            "named_by_statement": located.name == claim.claim,
            "role": claim.role,
            "target": claim.target.label,
            "nodes": {name: node.label for name, node in claim.target.nodes.items()},
            "at": ", ".join(claim.target.windows),
            "label": borrowed_label(claim),
            "system": claim.system.parts if claim.system else [],
            "governance": claim.governance,
            "waivers": [{"word": word, "reason": reason} for word, reason in claim.waive],
            "expect": claim.expect,
            "alpha": claim.alpha,
            "seed": claim.seed,
            "not_claimed": claim.not_claimed,
            "predicts": [{"kind": c.kind, "title": c.full_title} for c in claim.predicts],
            "rivals": list(map(about_rival, claim.rivals)),
            "sources": sources,
            "absent": absent,
        }
    )


def is_red(gate: Step, checks: Sequence[Json], expect: Disposition) -> bool:
    """Whether these findings alone fail the run."""
    return any(c["crashed"] or rules_out(gate, Status(c["status"]), expect) for c in checks)


class ClaimRecord:
    """Starts at seven unknowns."""

    def __init__(self, head: Json) -> None:
        self.head, self.expect = head, Disposition(head["expect"])
        self.reported: dict[str, list[Json]] = {}
        self.facts: Json = {
            "model": None,
            "models": [],
            "registration": None,
            "not_tried": [],
            "fast": False,
        }
        self.steps = [step for step in STEPS if step in head["sources"]]

    def add(self, source: str, checks: Sequence[Json], facts: Mapping[str, Any]) -> None:
        self.reported.setdefault(source, []).extend(checks)
        self.facts |= facts

    def lose(self, source: str, reason: str) -> None:
        """A test ended without reporting."""
        for step in self.steps:
            if source in self.head["sources"][step]:
                self.reported[source] = self._stand_ins(step, source, reason, crashed=True)

    def entry(self) -> Json:
        gates = {gate: self._gate(gate) for gate in Gate}
        ladder = self._ladder(gates[Gate.EVIDENCE]["checks"])
        reached = disposition(
            {Beyond.LADDER: ladder["status"], **{gate: gates[gate]["status"] for gate in Gate}}
        )
        registered = (self.facts["registration"] or {}).get("status") == "registered"
        met = meets(reached, self.expect, registered=registered)
        complete = {g for g in self.steps if set(self.head["sources"][g]) <= set(self.reported)}
        # With some gates left out, the exit code covers what the others can settle.
        settled = len(complete) == len(self.steps) or (
            self.expect is Disposition.REFUTED
            and (reached is Disposition.REFUTED or complete >= set(REFUTING_GATES))
        )
        red = (settled and not met) or any(
            is_red(g, self._heard(g), self.expect) for g in self.steps
        )
        kept = {k: v for k, v in self.head.items() if k not in ("sources", "absent")}
        verdict = {
            "disposition": reached,
            "attributed_to": self._attributed_to(),
            "met": met,
            "red": red,
            "partial": len(complete) < len(self.steps) or self.facts["fast"],
        }
        entry = strict_json(kept | verdict | self.facts | {"gates": gates, "ladder": ladder})
        # An id is a file's name, and a disclaimer asserts nothing.
        limits = [
            each if is_disclaimer(each) else under_the_ceiling(each) for each in kept["not_claimed"]
        ]
        return under_the_ceiling(entry) | {"id": kept["id"], "not_claimed": limits}

    def _attributed_to(self) -> str | None:
        """The model, unless there is a system around it: then only as gate 2 has found."""
        found = (c for c in self._heard(Gate.BOUNDARY) if c["kind"] == "attribution")
        default = None if self.head["system"] else "model"
        return next((check["details"].get("attributed_to") for check in found), default)

    def _heard(self, gate: Step) -> list[Json]:
        sources = [source for source in self.head["sources"][gate] if source in self.reported]
        heard = [check for source in sources for check in self.reported[source]]
        return heard + self.absent(gate) if sources else []

    def absent(self, gate: Step) -> list[Json]:
        advice = "define it at the top level of the claim's test module"
        return [
            Finding("own", Status.UNKNOWN, "pytest did not collect it", name, advice).to_record()
            for name in self.head["absent"].get(gate, ())
        ]

    def _ladder(self, evidence: Sequence[Json]) -> Json:
        """Surrogates are shown and never counted: noise with a memory beats them too."""
        untried = [each.to_record() for each in missing_rungs(Ladder())]
        ladder: Json = {"status": Status.UNKNOWN, "kind": "measured", "checks": untried}
        if Beyond.LADDER in self.steps:
            ladder = self._gate(Beyond.LADDER)
        shown = (surrogate_rung(check, self.head["alpha"]) for check in evidence)
        return ladder | {"checks": [*(f.to_record() for f in shown if f), *ladder["checks"]]}

    def _gate(self, gate: Step) -> Json:
        checks = [
            check
            for source in self.head["sources"][gate]
            for check in self.reported.get(source, self._stand_ins(gate, source, "not run"))
        ] + self.absent(gate)
        return {
            "status": combine(check["status"] for check in checks),
            "kind": "measured" if gate in (*MEASURED_GATES, *Beyond) else "declared",
            "checks": checks,
        }

    def _stand_ins(self, gate: Step, source: str, reason: str, crashed: bool = False) -> list[Json]:
        kinds = [("own", source.rpartition("::")[2])]
        if source == self.head["sources"][gate][0]:
            planned = self.head["predicts"] if gate is Gate.INTERVENTION else []
            kinds = [(each["kind"], each["title"]) for each in planned] or [("gate", "")]
        return [
            Finding(kind, Status.UNKNOWN, reason, title, crashed=crashed).to_record()
            for kind, title in kinds
        ]
