"""One shard's run: keeps its share of the tests, and stamps its record."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator, Sequence
from importlib.metadata import version
from typing import Any

import pytest

from pytest_ei.distributed.plan import Member, assign, make_plan
from pytest_ei.distributed.task import THREAD_BUDGET, thread_limits
from pytest_ei.distributed.versions import version_of
from pytest_ei.plugin.handover import Split, hand_over
from pytest_ei.plugin.judging import Judging
from pytest_ei.plugin.suites import selected_labels
from pytest_ei.record.entries import ShardStamp
from pytest_ei.record.redaction import Redactor
from pytest_ei.record.shards import SHARD_VERSION, plan_hash
from pytest_ei.spec.labels.baseline import baseline_path


class Sharding:
    """The plugin of a run with `--ei-shard`. The recorder asks it for the record's stamp."""

    def __init__(self, config: pytest.Config) -> None:
        if config.getoption("lf", False) or config.getoption("stepwise", False):
            raise pytest.UsageError(
                "--ei-shard cannot go with --lf or --sw: each machine would split different tests"
            )
        self.config = config
        self.index, self.count = map(int, config.option.ei_shard.split("/"))
        self.split: Split | None = None  # known once collection ends
        self.ended: set[str] = set()
        self.failed: set[str] = set()
        self.finished, self.exit = False, int(pytest.ExitCode.INTERRUPTED)

    @property
    def recorder(self) -> Any:
        """None in an xdist worker."""
        return self.config.pluginmanager.get_plugin("ei-recorder")

    def pytest_sessionstart(self) -> None:
        """A shard that is killed must not leave an earlier run's record to be merged."""
        self._write()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        if budget := os.environ.get(THREAD_BUDGET):
            local = [spec for spec in specs if spec.popen]
            for spec in local:
                spec.env = thread_limits(max(1, int(budget) // len(local))) | spec.env

    def _write(self) -> None:
        if self.recorder and self.recorder.file and not self.config.option.collectonly:
            self.recorder.write(self.recorder.so_far())

    # Outermost, so as to split what is left after every other selection.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, Any]:
        result = yield
        members = list(_members(self.config, items))
        shards = assign([i.nodeid for i in items], (each.tests for each in members), self.count)
        settings = {
            "pytest-ei": version("pytest-ei"),
            "--ei-fast": self.config.getoption("ei_fast"),
            "--ei-update": self.config.getoption("ei_update"),
        }
        if overriding := self.config.pluginmanager.get_plugin("ei-overriding"):
            settings |= overriding.settings
        self.config.hook.pytest_deselected(
            items=[item for item in items if shards[item.nodeid] != self.index]
        )
        items[:] = [item for item in items if shards[item.nodeid] == self.index]
        split: Split = {
            "plan": make_plan(members, shards, self.count, settings),
            "own": len({item.nodeid for item in items}),
            "all": len(shards),
        }
        self.hear(split)
        hand_over(self.config, {"split": split})
        return result

    def hear(self, split: Split) -> None:
        if self.split is None:
            self.split = split
            self._write()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when not in ("setup", "call"):  # a teardown, or the death of its worker
            self.ended.add(report.nodeid)
        if report.failed and not hasattr(report, "ei") and not hasattr(report, "ei_label"):
            self.failed.add(report.nodeid)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, Any]:
        self._conclude(session)
        result = yield
        if session.exitstatus != self.exit:  # another plugin has failed the run
            self.exit = int(session.exitstatus)
            self._write()
        return result

    def _conclude(self, session: pytest.Session) -> None:
        self.exit = int(session.exitstatus)
        if not (self.recorder and self.split):
            return
        if self.exit == pytest.ExitCode.NO_TESTS_COLLECTED and self.split["all"]:
            self.exit = session.exitstatus = pytest.ExitCode.OK
        most = self.config.getoption("maxfail")
        # A serial run would stop in the same way, and to run the shard again would not help.
        stopped = self.recorder.errors or (most and session.testsfailed >= most)
        broke = self.exit in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)
        complete = len(self.ended) >= self.split["own"] or bool(stopped and self.exit)
        self.finished = complete and not broke and not self.recorder.interrupted

    def stamp(self) -> ShardStamp:
        plan = self.split["plan"] if self.split else None
        return {
            "version": SHARD_VERSION,
            "index": self.index,
            "count": self.count,
            "finished": self.finished,
            "exit": int(self.exit),
            "failed": Redactor().json(sorted(self.failed)),
            "plan_hash": plan_hash(plan),
            "plan": plan,
        }

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.split:
            terminalreporter.line(
                f"shard {self.index}/{self.count} holds {self.split['own']} of "
                f"{self.split['all']} tests; `ei merge` joins the shards' --ei-json records"
            )


def _members(config: pytest.Config, items: Sequence[pytest.Item]) -> Iterator[Member]:
    judging, selected = Judging.of(config), {item.nodeid for item in items}
    for node, located in judging.claims.items():
        header = judging.header(node)
        tests = [test for each in header["tests"].values() for test in each if test in selected]
        if tests:
            stated = version_of(located.claim, located.paths, located.file)
            yield Member(located.id, stated, tests, header=header)
    for file, labels in selected_labels(items).items():
        labels.sort(key=lambda item: item.nodeid)
        # Under --ei-update, one shard may rewrite it before another starts.
        baseline = None if config.getoption("ei_update") else baseline_path(file.path)
        stated = version_of(file.suite, file.paths, file.path, baseline)
        tests = [item.nodeid for item in labels]
        yield Member(file.nodeid, stated, tests, labels=[item.record for item in labels])
