"""Writes the views of the record that a run was asked for."""

from __future__ import annotations

import os
import shlex
import sys
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from pytest_ei.errors import ClaimError
from pytest_ei.plugin.recorder import path_option
from pytest_ei.record.entries import Record
from pytest_ei.record.runs import make_record
from pytest_ei.report import destinations
from pytest_ei.report.markdown import summary
from pytest_ei.report.provenance import Provenance


class Outputs:
    """The plugin behind `--ei-html`, `--ei-markdown` and `--ei-runs`.

    It refuses a place that cannot be written before the run begins. What draws HTML is imported
    only when it is needed, as matplotlib is slow to load.
    """

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.html = path_option(config, "--ei-html")
        self.markdown = path_option(config, "--ei-markdown")
        self.runs = path_option(config, "--ei-runs")
        self.record: Record | None = None
        self.written: list[str] = []
        self.faults: list[str] = []
        if self.html:
            destinations.check_file("--ei-html", self.html, destinations.HTML)
        if self.markdown:
            destinations.check_file("--ei-markdown", self.markdown, destinations.MARKDOWN)
        if self.runs:
            destinations.check_folder("--ei-runs", self.runs)
            folder, own = config.invocation_params.dir, path_option(config, "--ei-json")
            self.provenance = Provenance(
                _command(config), folder, config.rootpath, [own] if own else []
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        """A run that is killed must not leave an earlier run's report to be published."""
        if not (self.html and self.html.is_file()):
            return
        from pytest_ei.report import html

        page = html.render(make_record(errors=["the run did not finish"]))
        try:
            destinations.write_html("--ei-html", self.html, page)
        except ClaimError as error:
            raise pytest.UsageError(str(error)) from None

    def pytest_ei_record(self, record: Record) -> None:
        self.record = record
        for write in (self._write_markdown, self._write_html, self._write_run):
            try:
                write(record)
            except ClaimError as error:
                self.faults.append(str(error))

    @cached_property
    def _page(self) -> str:
        from pytest_ei.report import html

        assert self.record is not None
        return html.render(self.record)

    def _write_markdown(self, record: Record) -> None:
        if self.markdown:
            destinations.append_markdown("--ei-markdown", self.markdown, summary(record))

    def _write_html(self, _record: Record) -> None:
        if self.html:
            destinations.write_html("--ei-html", self.html, self._page)
            self.written.append(f"HTML report: {self.html}")

    def _write_run(self, record: Record) -> None:
        from pytest_ei.report import run_folder

        if self.runs:
            with destinations.writing("--ei-runs", self.runs):
                folder = run_folder.write(self.runs, record, self._page, self.provenance)
            self.written.append(f"run folder: {folder}")

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.record is None:
            # No claim was met. An earlier run's green report must not stand in for this one.
            recorder: Any = self.config.pluginmanager.get_plugin("ei-recorder")
            self.pytest_ei_record(recorder.so_far())
        if self.faults:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for line in self.written:
            terminalreporter.write_line(line)

    def pytest_unconfigure(self) -> None:
        """Said last, under the count of tests that passed."""
        for fault in self.faults:
            print(f"ERROR: {fault}", file=sys.stderr)


def _command(config: pytest.Config) -> list[str]:
    # `python -m pytest` differs from `pytest`: it puts the folder on the import path.
    program = ["python", "-m"] if Path(sys.argv[0]).name == "__main__.py" else []
    added = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    return [*program, "pytest", *added, *config.invocation_params.args]
