"""JUnit XML has no outcome for unknown, so each entry says it in its message and a property."""

from __future__ import annotations

from typing import Any

import pytest

_UNKNOWN = "unknown: "


class Statuses:
    """The plugin that amends each report before pytest's own JUnit writer reads it."""

    def __init__(self, *, fast: bool) -> None:
        self.fast = fast
        self.heard: dict[str, str] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        is_passing_label = hasattr(report, "ei_label") and report.passed
        if status := getattr(report, "ei_status", "pass" if is_passing_label else None):
            self.heard[report.nodeid] = status
        if status == "unknown":
            _say_unknown(report)
        # pytest takes an entry's properties from its last report.
        if report.when == "teardown" and (status := self.heard.pop(report.nodeid, None)):
            report.user_properties = [*report.user_properties, ("ei_status", status)]
            if self.fast:
                report.user_properties.append(("ei_fast", "true"))


def _say_unknown(report: pytest.TestReport) -> None:
    told: Any = report.longrepr
    if isinstance(told, tuple):
        report.longrepr = (told[0], told[1], _UNKNOWN + told[2].removeprefix(_UNKNOWN))
    elif crash := getattr(told, "reprcrash", None):
        crash.message = _UNKNOWN + crash.message
    else:
        report.longrepr = _UNKNOWN + str(told).removeprefix(_UNKNOWN)
