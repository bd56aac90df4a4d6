"""Finds claims and kinds for the `ei` command, with pytest's own collection."""

from __future__ import annotations

import io
import os
import shlex
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

from pytest_ei.errors import ClaimError
from pytest_ei.files.paths import Paths
from pytest_ei.plugin.claim_files import is_claim_file, is_suite_file
from pytest_ei.plugin.judging import Judging
from pytest_ei.spec.claims.located import Located

_WHAT_CLAIMS_ARE = "they are *.claim.yaml files, or ei.Claim objects at the top level of test_*.py"


def find_claims(paths: Sequence[str]) -> list[Located]:
    search = _Search(paths)
    _run_pytest(["--collect-only", "-qqq", "--", *search.arguments], search)
    if not search.found and search.suites:
        raise ClaimError(
            f"no claims in {', '.join(paths)}, only label suites, which are not registered or "
            f"validated; record one with `pytest {shlex.quote(search.suites[0])} --ei-update`, "
            "then run that without --ei-update to compare"
        )
    if not search.found:
        raise ClaimError(f"no claims in {', '.join(paths)}: {_WHAT_CLAIMS_ARE}")
    return search.found


def add_project_kinds() -> None:
    """Configure pytest and no more, so that plugins and conftest.py add their kinds."""
    _run_pytest(["--markers"], _Search([]))


def _run_pytest(arguments: list[str], search: _Search) -> None:
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
        code = pytest.main(arguments, plugins=[search])
    if search.interrupted:
        raise KeyboardInterrupt
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        faults = "\n".join(search.faults) or output.getvalue()
        raise ClaimError(f"the claims could not be collected\n{faults}".strip())


class _Search:
    """pytest takes no path that holds a bracket, so such a path is reached from a folder above."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.found: list[Located] = []
        self.suites: list[str] = []
        self.faults: list[str] = []
        self.interrupted = False
        self.wanted = [
            (_existing(file), name) for file, _, name in (p.partition("::") for p in paths)
        ]
        self.arguments = [
            _without_brackets(path) if "[" in path.partition("::")[0] else path for path in paths
        ]
        self.is_widened = self.arguments != list(paths)

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        related = (
            collection_path.is_relative_to(path) or path.is_relative_to(collection_path)
            for path, _ in self.wanted
        )
        return None if any(related) else True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.faults.append(report.longreprtext)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest ends on an error of collection by raising a subclass.
        self.interrupted = excinfo.type is KeyboardInterrupt

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        judging = Judging.of(session.config)
        self.found = [judging.claims[node] for node in judging.selected]
        files = dict.fromkeys(item.path for item in session.items)
        self.suites = [os.path.relpath(file) for file in files if is_suite_file(file.name)]
        if self.is_widened:
            self.found = list(filter(self._was_asked_for, self.found))

    def _was_asked_for(self, located: Located) -> bool:
        names = [name for path, name in self.wanted if path == located.file]
        return not names or "" in names or located.name in names


def _existing(name: str) -> Path:
    path = Path(os.path.abspath(name))
    if not path.is_dir():
        Paths(Path.cwd(), Path.cwd()).find(name)
        if not (is_claim_file(name) or is_suite_file(name) or name.casefold().endswith(".py")):
            raise ClaimError(f"no claims in {name}: {_WHAT_CLAIMS_ARE}")
    return path


def _without_brackets(path: str) -> str:
    return os.path.dirname(path.partition("[")[0]) or "."
