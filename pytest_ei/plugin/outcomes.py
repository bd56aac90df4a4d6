"""Between pytest's outcomes and findings, in both directions."""

from __future__ import annotations

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pytest

from pytest_ei.files.imports import is_users_file
from pytest_ei.gates.guard import from_error, guarded
from pytest_ei.plugin.assertion_watch import AssertionWatch, is_asserter
from pytest_ei.plugin.own_numbers import OwnNumber, collecting
from pytest_ei.record.checks import CheckEntry, traceback_of
from pytest_ei.record.redaction import Redactor
from pytest_ei.report.words import describe
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.stats import Levels
from pytest_ei.verdict import Finding, Status, combine


class OwnRun:
    """One call of the author's own check: what it asserted and measured, and what that shows."""

    def __init__(self, name: str, claims: Sequence[Claim]) -> None:
        self._name, self._claims = name, claims
        self._watch = AssertionWatch()
        self._numbers: list[OwnNumber] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        with collecting(self._numbers), self._watch:
            yield

    def findings(self, error: BaseException | None) -> list[Finding]:
        # Any one check can refute a claim, so all of them share one chance of error.
        checks = max(
            len((*c.evidence, *c.rivals, *c.predicts, *c.own_checks)) for c in self._claims
        )
        levels = Levels(min(c.alpha for c in self._claims), checks + len(self._numbers) - 1)
        seed = self._claims[0].seed
        found = [
            guarded("own", f"{self._name}, {each.quantity}", partial(each.finding, levels, seed))
            for each in self._numbers
        ]
        if error is not None:
            return [*found, error_finding(self._name, error)]
        return found or [self._without_numbers()]

    def _without_numbers(self) -> Finding:
        if self._watch.saw_assertion:
            return Finding("own", Status.PASS, "holds", self._name)
        reason = "it ran to its end without asserting anything that could be false"
        advice = "add an `assert` that is reached, or report a number with `ei.measured`"
        if self._watch.was_displaced:
            reason = "a debugger took over before it was seen to assert anything"
            advice = "run it without stopping in the debugger"
        return Finding("own", Status.UNKNOWN, reason, self._name, advice)


def error_finding(name: str, error: BaseException) -> Finding:
    """What it means that the author's own check ended with this exception."""
    message = str(error).strip().partition("\n")[0]
    if isinstance(error, pytest.skip.Exception | pytest.xfail.Exception):
        return Finding("own", Status.UNKNOWN, f"skipped: {message}", name)
    if isinstance(error, AssertionError | pytest.fail.Exception) and _is_the_authors(error):
        return Finding("own", Status.FAIL, message or "an assertion failed", name)
    return replace(from_error("own", error), title=name)


def _is_the_authors(error: BaseException) -> bool:
    """Libraries report misuse with `assert` too, and that is a crash, not a refutation."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    callers = [f for f in frames if not is_asserter(f)]
    return bool(callers) and is_users_file(callers[-1].f_code.co_filename)


def report_checks(
    report: pytest.TestReport, item: pytest.Item, checks: list[CheckEntry], *, red: bool
) -> None:
    shown = [check for check in checks if check["status"] != "pass"]
    lines = [f"{c['status']}: " + "\n  ".join(describe(c)) for c in shown]
    lines += [trace for check in shown if (trace := traceback_of(check))]
    set_outcome(
        report, item, combine(check["status"] for check in checks), "\n".join(lines), red=red
    )


def set_outcome(
    report: pytest.TestReport, item: pytest.Item, status: Status, text: str, *, red: bool
) -> None:
    report.ei_status = str(status)  # type: ignore[attr-defined]
    vars(report).pop("wasxfail", None)
    if status is Status.PASS:
        return
    redactor = Redactor()
    text = redactor.text(text)
    if red:
        if not report.failed:
            report.longrepr = text
        elif (clean := redactor.text(report.longreprtext)) != report.longreprtext:
            report.longrepr = f"{text}\n\n{clean}"
        report.outcome = "failed"
    else:
        report.outcome, report.longrepr = "skipped", (str(item.path), 1, text)
        if status is Status.FAIL:
            report.wasxfail = text
