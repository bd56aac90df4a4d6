"""Between pytest's outcomes and findings, in both directions."""

from __future__ import annotations

import traceback
from dataclasses import replace

import pytest

from pytest_ei.gates.guard import from_error
from pytest_ei.gates.record import Json
from pytest_ei.report.redaction import Redactor
from pytest_ei.report.words import describe
from pytest_ei.spec.code_digest import is_users_file
from pytest_ei.verdict import Finding, Status, combine

_ASSERTERS = ("_pytest.", "contextlib", "numpy.testing", "pandas._", "torch.testing", "unittest")


def own_finding(name: str, error: BaseException | None) -> Finding:
    """What the end of the author's own check means."""
    if error is None:
        return Finding("own", Status.PASS, "holds", name)
    message = str(error).strip().partition("\n")[0]
    if isinstance(error, pytest.skip.Exception | pytest.xfail.Exception):
        return Finding("own", Status.UNKNOWN, f"skipped: {message}", name)
    if isinstance(error, AssertionError | pytest.fail.Exception) and _is_the_authors(error):
        return Finding("own", Status.FAIL, message or "an assertion failed", name)
    return replace(from_error("own", error), title=name)


def _is_the_authors(error: BaseException) -> bool:
    """Libraries report misuse with `assert` too, and that is a crash, not a refutation."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    callers = [f for f in frames if not f.f_globals.get("__name__", "").startswith(_ASSERTERS)]
    return bool(callers) and is_users_file(callers[-1].f_code.co_filename)


def report_checks(
    report: pytest.TestReport, item: pytest.Item, checks: list[Json], *, red: bool
) -> None:
    shown = [check for check in checks if check["status"] != "pass"]
    lines = [f"{c['status']}: " + "\n  ".join(describe(c)) for c in shown]
    lines += [c["details"]["traceback"] for c in shown if "traceback" in c["details"]]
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
