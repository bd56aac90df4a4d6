"""Statuses, findings, and the cap that gates put on a claim."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from itertools import takewhile
from typing import Any


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNKNOWN = "unknown"


class Gate(StrEnum):
    SOURCE = "source"
    BOUNDARY = "boundary"
    OPERATIONALISATION = "operationalisation"
    EVIDENCE = "evidence"
    INTERVENTION = "intervention"
    INVARIANCE = "invariance"
    FIREWALL = "firewall"


class Beyond(StrEnum):
    """What is judged after the gates."""

    LADDER = "ladder"


Step = Gate | Beyond
STEPS: tuple[Step, ...] = (*Gate, *Beyond)


class Disposition(StrEnum):
    DRAFT = "draft"
    HYPOTHESIS = "hypothesis"
    CORRELATE = "correlate"
    CAUSAL = "causal"
    INVARIANT = "invariant"
    VALIDATED = "validated"
    GENERAL = "general"
    REFUTED = "refuted"


RECORD_SCHEMA = 1
MUST_BE_ABSENT = ("untrained", "mimic")
RUNGS = (*MUST_BE_ABSENT, "checkpoint", "architecture")
MEASURED_GATES = (Gate.EVIDENCE, Gate.INTERVENTION, Gate.INVARIANCE)
REFUTING_GATES = (Gate.EVIDENCE, Gate.INTERVENTION)

# How many leading steps each disposition needs. The eighth step is the null ladder.
_STEPS_NEEDED = {
    Disposition.DRAFT: 0,
    Disposition.HYPOTHESIS: 3,
    Disposition.CORRELATE: 4,
    Disposition.CAUSAL: 5,
    Disposition.INVARIANT: 6,
    Disposition.VALIDATED: 7,
    Disposition.GENERAL: 8,
}


@dataclass(frozen=True)
class Finding:
    """What one check found. Checks make it, gates gather it, and the record stores these fields.

    `details` is for reports. What a gate must know of a finding is a field of a subclass, and is
    not recorded. `crashed` marks bad input or an exception, which is always red.
    """

    kind: str
    status: Status
    reason: str
    title: str = ""
    next_step: str = ""
    notes: Sequence[str] = ()
    estimate: float | None = None
    interval: Sequence[float] | None = None
    baseline: Sequence[float] | None = None
    values: Sequence[float] | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    crashed: bool = False

    def __post_init__(self) -> None:
        status = Status(self.status)
        # The last guard, for checks from other packages too: no verdict rests on a NaN.
        rows = [row for part in (self.baseline, self.values) if part is not None for row in part]
        numbers = rows if self.estimate is None else [self.estimate, *rows]
        if status is not Status.UNKNOWN and not all(map(math.isfinite, numbers)):
            status = Status.UNKNOWN
            object.__setattr__(self, "reason", f"non-finite evidence: {self.reason}")
        object.__setattr__(self, "status", Status.UNKNOWN if self.crashed else status)

    def to_record(self) -> dict[str, Any]:
        entry = strict_json({each.name: getattr(self, each.name) for each in fields(Finding)})
        # Generated texts stand beside the rows' values, which a check cannot put there itself.
        if "generation" in entry["details"] and "texts" in entry["details"]:
            entry["texts"] = entry["details"].pop("texts")
        return entry


def missing(kind: str, reason: str, next_step: str) -> Finding:
    """Evidence that the claim needs and does not have."""
    return Finding(kind, Status.UNKNOWN, reason, next_step=next_step)


def strict_json(value: Any) -> Any:
    """Plain Python data, with null in place of each non-finite number."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): strict_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)


def combine(statuses: Iterable[str]) -> Status:
    """Fail if any fails; pass only if there are some and all pass."""
    seen = set(map(Status, statuses))
    if Status.FAIL in seen:
        return Status.FAIL
    return Status.PASS if seen == {Status.PASS} else Status.UNKNOWN


def opposite(status: Status) -> Status:
    """The status of the claim that it is not so."""
    return {Status.PASS: Status.FAIL, Status.FAIL: Status.PASS}.get(status, Status.UNKNOWN)


def disposition(gates: Mapping[Step, Status]) -> Disposition:
    """The most that may be claimed. A gate that is left out is unknown."""
    if any(gates.get(gate) == Status.FAIL for gate in REFUTING_GATES):
        return Disposition.REFUTED
    passed = len(list(takewhile(lambda gate: gates.get(gate) == Status.PASS, STEPS)))
    return [level for level, needed in _STEPS_NEEDED.items() if needed <= passed][-1]


def at_least(reached: Disposition, expect: Disposition) -> bool:
    """Whether `reached` is `expect` or better. `refuted` compares only with itself."""
    if Disposition.REFUTED in (reached, expect):
        return reached == expect
    return _STEPS_NEEDED[reached] >= _STEPS_NEEDED[expect]


def meets(reached: Disposition, expect: Disposition, *, registered: bool) -> bool:
    return at_least(reached, expect) and (registered or expect != Disposition.REFUTED)


def rules_out(gate: Step, status: Status, expect: Disposition) -> bool:
    """Whether this one result already puts `expect` out of reach."""
    if expect == Disposition.REFUTED or status == Status.PASS:
        return False
    refutes = status == Status.FAIL and gate in REFUTING_GATES
    return refutes or STEPS.index(gate) < _STEPS_NEEDED[expect]
