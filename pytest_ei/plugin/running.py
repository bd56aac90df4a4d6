"""Runs claims for the `ei` command, in a pytest session of its own."""

from __future__ import annotations

from collections.abc import Sequence

import pytest

from pytest_ei.errors import ClaimError


class _OtherFaults:
    """Shows what went wrong outside claims and labels, of which the report says nothing."""

    def pytest_collectreport(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        if report.failed and not hasattr(report, "ei_status"):
            print(f"\n{report.nodeid}: {report.longreprtext}")

    pytest_runtest_logreport = pytest_collectreport


def run_pytest(paths: Sequence[str], arguments: Sequence[str]) -> int:
    """The report says all that a failed gate's traceback would, so those are left out."""
    code = pytest.main(["-q", "--tb=no", "-rN", *arguments, "--", *paths], plugins=[_OtherFaults()])
    if code == pytest.ExitCode.NO_TESTS_COLLECTED:
        raise ClaimError(f"no claims or label suites in {', '.join(paths)}")
    return int(code)
