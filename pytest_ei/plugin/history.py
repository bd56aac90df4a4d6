"""What a pytest run adds to the history of claims. It does nothing where there are none."""

from __future__ import annotations

import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_ei.plugin.handover import hand_over

if TYPE_CHECKING:
    from pytest_ei.spec.claims.located import Located


class History:
    """Reads the lock files for the record, and notes which claims were run, and with what."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.with_locks: set[Path] = set()
        self.unwatched: dict[int, Located] = {}  # by the id of their claim
        self.collected: dict[int, Located] = {}
        self.watches = ExitStack()
        config.add_cleanup(self.watches.close)

    def pytest_collect_file(self, file_path: Path) -> None:
        if file_path.name == "ei.lock":
            self.with_locks.add(file_path.parent)

    # First, so that a worker hands it over with what else it has collected.
    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self) -> None:
        judging: Any = self.config.pluginmanager.get_plugin("ei-judging")
        claims: list[Located] = list(judging.claims.values()) if judging else []
        if self.config.option.collectonly or not (claims or self.with_locks):
            return
        self._send_ledger({located.paths.folder for located in claims} | self._asked_for())
        self.collected = {id(located.claim): located for located in claims}
        self.unwatched = dict(self.collected)
        # Any test may call a module's functions. Those that YAML names are loaded only if needed.
        for located in claims:
            if located.name:
                self._watch(located)

    def pytest_runtest_call(self, item: pytest.Item) -> None:
        if not self.collected:
            return
        from pytest_ei.plugin.judging import LINKS
        from pytest_ei.registration.earlier_runs import note_run
        from pytest_ei.verdict import MEASURED_GATES

        for link in item.stash.get(LINKS, []):
            if located := self.collected.get(id(link.claim)):
                if link.own and link.gate in MEASURED_GATES:
                    note_run(located)
                self._watch(located)

    def _watch(self, located: Located) -> None:
        from pytest_ei.registration.fingerprint import running

        if self.unwatched.pop(id(located.claim), None):
            self.watches.enter_context(running(located))

    def _asked_for(self) -> set[Path]:
        """A folder may have lost all its claims. pytest also lists those above the paths given."""
        here = self.config.invocation_params.dir
        paths = {Path(os.path.abspath(here / each)) for each in self.config.args}
        return {each for each in self.with_locks if paths & {each, *each.parents}}

    def _send_ledger(self, folders: set[Path]) -> None:
        from pytest_ei.registration.ledger import read_ledger

        hand_over(self.config, {"ledger": read_ledger(folders, self.config.rootpath)})
