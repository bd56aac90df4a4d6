"""Runs claims for the `ei` command, in a pytest session of its own."""

from __future__ import annotations

from collections.abc import Sequence

import pytest

from pytest_ei.errors import ClaimError


def run_pytest(paths: Sequence[str], arguments: Sequence[str]) -> int:
    """The report says all that a failed gate's traceback would, so those are left out."""

    class ShowUnreadable:
        def pytest_collectreport(self, report: pytest.CollectReport) -> None:
            if report.failed:
                print(report.longreprtext)

    code = pytest.main(
        ["-q", "--tb=no", "-rN", *arguments, "--", *paths], plugins=[ShowUnreadable()]
    )
    if code == pytest.ExitCode.NO_TESTS_COLLECTED:
        raise ClaimError(f"no claims or label suites in {', '.join(paths)}")
    return int(code)
