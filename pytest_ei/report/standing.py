"""What became of each claim and suite at each checkpoint: it held, weakened or broke."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from pytest_ei.record.checks import CheckEntry, false_alarms_of, judged
from pytest_ei.record.claims import is_red
from pytest_ei.record.contents import checks_of, steps, suites, tried
from pytest_ei.record.entries import ClaimEntry, LabelEntry, ModelEntry, Record
from pytest_ei.report import labels
from pytest_ei.report.diff import named_checks
from pytest_ei.report.shifts import more_false_alarms, shift_between
from pytest_ei.report.words import claim_name, describe, outcome
from pytest_ei.verdict import REFUTING_GATES, Disposition, Gate, Status, Step

# On the same items even a slight change is more than noise, so it must also be of some size.
_LEAST_LOSS = 0.1


class Standing(StrEnum):
    HELD = "held"
    WEAKENED = "weakened"
    BROKE = "broke"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Cell:
    """One claim or suite at one checkpoint."""

    standing: Standing
    why: str = ""
    red: bool = False
    estimate: float | None = None
    interval: Sequence[float | None] | None = None


@dataclass(frozen=True)
class Line:
    """One claim or suite, with the quantity that is followed across the checkpoints."""

    name: str
    quantity: str
    bar: float | None
    is_share: bool
    cells: list[Cell]


_NOT_RUN = Cell(Standing.UNKNOWN, "it was not run", red=True)


def lines(records: Sequence[Record]) -> list[Line]:
    """Each record is set against the first that has the claim or suite."""
    claims = [{claim["id"]: claim for claim in record["claims"]} for record in records]
    by_suite = list(map(suites, records))
    return [
        *(_claim_line([each.get(name) for each in claims]) for name in _names(claims)),
        *(_suite_line(name, [each.get(name) for each in by_suite]) for name in _names(by_suite)),
    ]


def judged_models(record: Record) -> list[ModelEntry]:
    scopes = filter(None, map(labels.scope_of, suites(record).values()))
    models = [claim["model"] for claim in record["claims"]] + [each["model"] for each in scopes]
    return list(filter(None, models))


def _names[T](each_run: Sequence[dict[str, T]]) -> list[str]:
    return sorted(set[str]().union(*each_run))


def _claim_line(runs: Sequence[ClaimEntry | None]) -> Line:
    first = next(filter(None, runs))
    measured = [
        (gate, name, check)
        for gate in (Gate.INTERVENTION, Gate.EVIDENCE)
        for name, check in named_checks(first["gates"][gate]).items()
        if judged(check)["estimate"] is not None
    ]
    cells = [_claim_cell(first, each) if each else _NOT_RUN for each in runs]
    if not measured:
        return Line(claim_name(first), "nothing measured", None, False, cells)

    def harm(gate: Gate, name: tuple[str, str, int], was: CheckEntry) -> int:
        later = [named_checks(run["gates"][gate]).get(name) for run in runs if run]
        if was["status"] != Status.PASS:
            return 0
        if any(now and now["status"] == Status.FAIL for now in later):
            return 2
        alpha, count = first["alpha"], len(measured)
        return any(now and (_is_weaker(now) or _loss(was, now, alpha, count)) for now in later)

    # A steady effect beside "broke" would mislead, so the one that fared worst is shown.
    gate, name, main = max(measured, key=lambda each: harm(*each))
    later = [named_checks(run["gates"][gate]).get(name) if run else None for run in runs]
    alarms = false_alarms_of(main) if any(x and more_false_alarms(main, x) for x in later) else None
    for index, check in enumerate(later):
        if check and (found := false_alarms_of(check) if alarms else judged(check)):
            cells[index] = replace(
                cells[index], estimate=found["estimate"], interval=found["interval"]
            )
    title, details = main["title"] or main["kind"], main["details"]
    if alarms:
        return Line(claim_name(first), f"{title}, false alarms", alarms["bar"], False, cells)
    bar = details.get("bar", details.get("within"))
    bar = bar if isinstance(bar, int | float) else None
    return Line(claim_name(first), title, bar, "means" in details, cells)


def _claim_cell(old: ClaimEntry, new: ClaimEntry) -> Cell:
    standing, why = _standing(old, new)
    return Cell(standing, why, new["red"])


def _standing(old: ClaimEntry, new: ClaimEntry) -> tuple[Standing, str]:
    checks = [(step, check) for step, each in steps(new).items() for check in tried(each)]
    if crash := next((check for _, check in checks if check["crashed"]), None):
        return Standing.UNKNOWN, crash["reason"]
    if new["partial"]:
        return Standing.UNKNOWN, outcome(new)
    expect = Disposition(new["expect"])
    if expect is Disposition.REFUTED:
        return _of_a_refutation(new)
    needed = [check for step, check in checks if is_red(step, [check], expect)]
    if failed := next((check for check in needed if check["status"] == Status.FAIL), None):
        return Standing.BROKE, describe(failed)[0]
    kept = list(_once_passed(old, new))
    if lost := next((now for _, _, now in kept if _is_weaker(now)), None):
        return Standing.WEAKENED, describe(lost)[0]
    if new["red"]:
        return Standing.UNKNOWN, describe(needed[0])[0] if needed else outcome(new)
    if gone := next((now for _, _, now in kept if now["status"] != Status.PASS), None):
        return Standing.UNKNOWN, describe(gone)[0]
    own = [(was, now) for step, was, now in kept if step in REFUTING_GATES]
    for was, now in own:
        if loss := _loss(was, now, new["alpha"], len(own)):
            return Standing.WEAKENED, loss
    return Standing.HELD, ""


def _of_a_refutation(new: ClaimEntry) -> tuple[Standing, str]:
    """A guarded negative result holds for as long as the claim stays refuted."""
    if not new["red"]:
        return Standing.HELD, ""
    is_overturned = all(c["status"] == Status.PASS for c in checks_of(new, *REFUTING_GATES))
    return Standing.BROKE if is_overturned else Standing.UNKNOWN, outcome(new)


def _once_passed(old: ClaimEntry, new: ClaimEntry) -> Iterator[tuple[Step, CheckEntry, CheckEntry]]:
    for step, before in steps(old).items():
        now = named_checks(steps(new).get(step))
        for name, check in named_checks(before).items():
            if check["status"] == Status.PASS and name in now and name[0] != "surrogates":
                yield step, check, now[name]


def _is_weaker(check: CheckEntry) -> bool:
    """It was measured, and no longer passes."""
    is_measured = judged(check)["estimate"] is not None
    return check["status"] == Status.FAIL or (check["status"] == Status.UNKNOWN and is_measured)


def _loss(old: CheckEntry, new: CheckEntry, alpha: float, checks: int) -> str | None:
    """Only an effect that must exceed its bar can shrink."""
    if more_false_alarms(old, new):
        return f"it has more false alarms: {describe(new)[0]}"
    before, bar = old["estimate"], old["details"].get("bar")
    if before is None or not isinstance(bar, int | float) or abs(before) <= abs(bar):
        return None
    shift = shift_between(old, new, alpha, checks)
    if shift and shift.is_more_than_noise and -shift.value / before > _LEAST_LOSS:
        return f"{describe(new)[0]}; {shift}"
    return None


def _suite_line(name: str, runs: Sequence[Sequence[LabelEntry] | None]) -> Line:
    passed = {label["id"] for label in next(filter(None, runs)) if label["status"] == Status.PASS}
    cells = [_suite_cell(passed, each) if each else _NOT_RUN for each in runs]
    return Line(name, "labels that pass", None, True, cells)


def _suite_cell(passed: set[str], own: Sequence[LabelEntry]) -> Cell:
    red, counts = any(label["red"] for label in own), "; ".join(labels.counts(own))
    if labels.scope_of(own) is None and red and not any(label["change"] for label in own):
        return Cell(Standing.UNKNOWN, own[0]["reason"], red)
    now = {label["id"] for label in own if label["status"] == Status.PASS}
    if any(label["status"] == Status.FAIL for label in own):
        standing = Standing.BROKE
    elif red or labels.is_partial(own) or any(map(labels.was_recorded, own)):
        standing = Standing.UNKNOWN
    else:
        standing = Standing.HELD if passed <= now else Standing.WEAKENED
    return Cell(standing, "" if standing is Standing.HELD else counts, red, len(now) / len(own))
