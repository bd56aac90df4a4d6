"""Finds the parts of a record, for every view of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_ei.verdict import MEASURED_GATES, RUNGS, STEPS, Gate, Step

Json = Mapping[str, Any]

DECLARED_GATES = frozenset(Gate) - frozenset(MEASURED_GATES)
# What reading `details` raises if a kind from another package uses a key for something else.
MISSHAPEN = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
WORST_FIRST = ("fail", "unknown", "pass")


def steps(claim: Json) -> dict[Step, Json]:
    """The seven gates, and the ladder where the record has one."""
    judged = {**claim["gates"], "ladder": claim.get("ladder")}
    return {step: judged[step] for step in STEPS if judged.get(step)}


def tried(judged: Json | None) -> list[Json]:
    """A step's checks, less those that stand for a missing rung of the ladder."""
    return [check for check in (judged or {}).get("checks", ()) if check["reason"] != "not tried"]


def missing_rungs(claim: Json) -> list[str]:
    climbed = {check["kind"] for check in tried(claim.get("ladder"))}
    return [rung for rung in RUNGS if rung not in climbed]


def judged(check: Json) -> Json:
    """The estimate and interval on which the status rests."""
    return check["details"].get("absolute", check)


def status_of(check: Json) -> str:
    """A crash is recorded as unknown, and shown as an error."""
    return "error" if check["crashed"] else check["status"]


def by_setting_and_prediction(repeats: Sequence[Json]) -> dict[tuple[str, int], Json]:
    return {(c["details"]["setting"], c["details"]["prediction"]): c for c in repeats}


def suites(record: Json) -> dict[str, list[Json]]:
    members: dict[str, list[Json]] = {}
    for label in record["labels"]:
        members.setdefault(label["suite"], []).append(label)
    return members
