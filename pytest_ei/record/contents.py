"""Finds the parts of a record, for every view of it."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_ei.record.checks import CheckEntry
from pytest_ei.record.entries import Amendment, ClaimEntry, GateEntry, LabelEntry, Record
from pytest_ei.verdict import MEASURED_GATES, RUNGS, Beyond, Gate, Step

DECLARED_GATES = frozenset(Gate) - frozenset(MEASURED_GATES)
WORST_FIRST = ("fail", "unknown", "pass")


def steps(claim: ClaimEntry) -> dict[Step, GateEntry]:
    """The seven gates, and the ladder where the record has one."""
    found: dict[Step, GateEntry] = {gate: claim["gates"][gate] for gate in Gate}
    if "ladder" in claim:
        found[Beyond.LADDER] = claim["ladder"]
    return found


def checks_of(claim: ClaimEntry, *gates: Gate) -> list[CheckEntry]:
    return [check for gate in gates for check in claim["gates"][gate]["checks"]]


def tried(step: GateEntry | None) -> list[CheckEntry]:
    """A step's checks, less those that stand for a missing rung of the ladder."""
    return [check for check in step["checks"] if check["reason"] != "not tried"] if step else []


def missing_rungs(claim: ClaimEntry) -> list[str]:
    climbed = {check["kind"] for check in tried(claim.get("ladder"))}
    return [rung for rung in RUNGS if rung not in climbed]


def amendments(claim: ClaimEntry) -> list[Amendment]:
    return claim["registration"]["amendments"] if claim["registration"] else []


def by_setting_and_prediction(repeats: Sequence[CheckEntry]) -> dict[tuple[str, int], CheckEntry]:
    return {(c["details"]["setting"], c["details"]["prediction"]): c for c in repeats}


def suites(record: Record) -> dict[str, list[LabelEntry]]:
    members: dict[str, list[LabelEntry]] = {}
    for label in record["labels"]:
        members.setdefault(label["suite"], []).append(label)
    return members
