"""One claim's findings, gathered as they arrive, and the verdict that they allow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypedDict

from pytest_ei.record.checks import CheckEntry, check_entries
from pytest_ei.record.contents import DECLARED_GATES, missing_rungs
from pytest_ei.record.entries import (
    ClaimEntry,
    GateEntry,
    ModelEntry,
    Owner,
    Pin,
    RegistrationEntry,
    StatedClaim,
)
from pytest_ei.verdict import (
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
from pytest_ei.wording.terms import is_disclaimer, under_the_ceiling


class Header(TypedDict):
    """What is known of a claim before anything runs. It travels between processes as JSON."""

    claim: StatedClaim
    tests: dict[Step, list[str]]  # those that must report to each gate, the gate's own first
    uncollected: dict[Step, list[str]]  # the author's checks for which pytest made no test
    untried_rungs: list[CheckEntry]  # what the ladder shows if the claim has none


class Facts(TypedDict, total=False):
    """What a gate finds out about the claim as a whole, beside its checks."""

    model: ModelEntry
    models: list[Pin]
    registration: RegistrationEntry
    not_tried: list[str]
    fast: bool
    attributed_to: Owner
    surrogates: list[CheckEntry]  # shown with the ladder, and never counted


class ClaimRecord:
    """Gathers what a claim's tests report, in any order and from any worker, into its entry.

    The plugin's recorder keeps one for each claim, and `ei.run` makes one. Every gate starts as
    unknown, so a test that never reports cannot leave the claim green.
    """

    def __init__(self, header: Header) -> None:
        self.header, self.stated, self.tests = header, header["claim"], header["tests"]
        self.expect = Disposition(self.stated["expect"])
        self.steps = [step for step in STEPS if step in self.tests]
        self.reported: dict[str, list[CheckEntry]] = {}  # by test
        self.facts: Facts = {}

    def add(self, test: str, checks: Sequence[CheckEntry], facts: Facts) -> None:
        self.reported.setdefault(test, []).extend(checks)
        self.facts |= facts

    def lose(self, test: str, reason: str) -> None:
        """Count a test that ended without reporting as a crash."""
        for step in self.steps:
            if test in self.tests[step]:
                self.reported[test] = self._stand_ins(step, test, reason, crashed=True)

    def entry(self) -> ClaimEntry:
        facts, ladder = self.facts, self._ladder()
        gates = {gate: self._gate(gate) for gate in Gate}
        statuses: dict[Step, Status] = {gate: gates[gate]["status"] for gate in Gate}
        reached = disposition({**statuses, Beyond.LADDER: ladder["status"]})
        met = meets(reached, self.expect, registered=_is_registered(facts.get("registration")))
        complete = {step for step in self.steps if set(self.tests[step]) <= set(self.reported)}
        # With some gates left out, the exit code covers what the others can settle.
        settled = len(complete) == len(self.steps) or (
            self.expect is Disposition.REFUTED
            and (reached is Disposition.REFUTED or complete >= set(REFUTING_GATES))
        )
        ruled_out = any(is_red(step, self._heard(step), self.expect) for step in self.steps)
        entry: ClaimEntry = {
            **self.stated,
            "disposition": reached,
            # Inside a system, the property is the model's only if gate 2 has found so.
            "attributed_to": facts.get("attributed_to") if self.stated["system"] else "model",
            "met": met,
            "red": (settled and not met) or ruled_out,
            "partial": len(complete) < len(self.steps) or facts.get("fast", False),
            "model": facts.get("model"),
            "models": facts.get("models", []),
            "registration": facts.get("registration"),
            "not_tried": facts.get("not_tried", []),
            "fast": facts.get("fast", False),
            "gates": gates,
            "ladder": ladder,
            "may_be_said": "",
        }
        return _without_refused_terms(entry)

    def uncollected(self, step: Step) -> list[CheckEntry]:
        advice = "define it at the top level of the claim's test module"
        return check_entries(
            Finding("own", Status.UNKNOWN, "pytest did not collect it", name, advice)
            for name in self.header["uncollected"].get(step, ())
        )

    def _heard(self, step: Step) -> list[CheckEntry]:
        tests = [test for test in self.tests[step] if test in self.reported]
        heard = [check for test in tests for check in self.reported[test]]
        return heard + self.uncollected(step) if tests else []

    def _ladder(self) -> GateEntry:
        rungs = self.header["untried_rungs"]
        ladder: GateEntry = {"status": Status.UNKNOWN, "kind": "measured", "checks": rungs}
        if Beyond.LADDER in self.steps:
            ladder = self._gate(Beyond.LADDER)
        return {**ladder, "checks": [*self.facts.get("surrogates", ()), *ladder["checks"]]}

    def _gate(self, step: Step) -> GateEntry:
        checks = [
            check
            for test in self.tests[step]
            for check in self.reported.get(test, self._stand_ins(step, test, "not run"))
        ] + self.uncollected(step)
        return {
            "status": combine(check["status"] for check in checks),
            "kind": "declared" if step in DECLARED_GATES else "measured",
            "checks": checks,
        }

    def _stand_ins(
        self, step: Step, test: str, reason: str, *, crashed: bool = False
    ) -> list[CheckEntry]:
        if test != self.tests[step][0]:
            names = [("own", test.rpartition("::")[2])]
        elif step is Gate.INTERVENTION and self.stated["predicts"]:
            names = [(each["kind"], each["title"]) for each in self.stated["predicts"]]
        else:
            names = [("gate", "")]
        return check_entries(
            Finding(kind, Status.UNKNOWN, reason, title, crashed=crashed) for kind, title in names
        )


def is_red(step: Step, checks: Sequence[CheckEntry], expect: Disposition) -> bool:
    """Whether these findings alone fail the run."""
    return any(c["crashed"] or rules_out(step, Status(c["status"]), expect) for c in checks)


def contradictions(claim: ClaimEntry) -> Iterator[str]:
    """Where a stored verdict does not follow from its checks, as in a record that was edited."""
    statuses: dict[Step, Status] = {}
    for gate in Gate:
        stored = claim["gates"][gate]
        statuses[gate] = combine(check["status"] for check in stored["checks"])
        if statuses[gate] != stored["status"]:
            yield f"{gate} is given as {stored['status']}, and its checks give {statuses[gate]}"
    if not missing_rungs(claim):
        rungs = (check for check in claim["ladder"]["checks"] if check["kind"] != "surrogates")
        statuses[Beyond.LADDER] = combine(rung["status"] for rung in rungs)
    if (reached := disposition(statuses)) != claim["disposition"]:
        yield f"it is given as {claim['disposition']}, and its gates give {reached}"
    if statuses[Gate.INTERVENTION] is Status.PASS and not _is_registered(claim["registration"]):
        yield "intervention passes, and the claim is not registered"


def _is_registered(registration: RegistrationEntry | None) -> bool:
    return registration is not None and registration["status"] == "registered"


def _without_refused_terms(entry: ClaimEntry) -> ClaimEntry:
    # An id is a file's name, and a disclaimer asserts nothing, so these stay as they are.
    limits = [e if is_disclaimer(e) else under_the_ceiling(e) for e in entry["not_claimed"]]
    return under_the_ceiling(strict_json(entry)) | {"id": entry["id"], "not_claimed": limits}
