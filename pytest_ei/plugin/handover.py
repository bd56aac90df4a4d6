"""Takes what was collected to the recorder, which under xdist is in another process."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import pytest

if TYPE_CHECKING:
    from pytest_ei.record.claims import Header
    from pytest_ei.record.entries import LabelEntry, Plan
    from pytest_ei.record.runs import Ledger

HANDOVER = "collected.json"


class Split(TypedDict):
    """How the tests were dealt out among shards."""

    plan: Plan
    own: int  # how many tests are this shard's
    all: int


class Collected(TypedDict, total=False):
    """What a run is going to judge. Whatever of it never reports stays unknown."""

    claims: dict[str, Header]  # by their collector's node id
    labels: list[LabelEntry]
    ledger: Ledger
    split: Split


def hand_over(config: pytest.Config, collected: Collected) -> None:
    plugins = config.pluginmanager
    receiver: Any = plugins.get_plugin("ei-recorder") or plugins.get_plugin("ei-handover")
    if not config.option.collectonly:
        receiver.expect(collected)


class Handover:
    """Stands for the recorder in an xdist worker, while that collects.

    It leaves what it heard in a file, in case the worker never reaches its end, and in the
    worker's output, which is all that comes back from another machine.
    """

    def __init__(self) -> None:
        self.collected: Collected = {}

    def expect(self, collected: Collected) -> None:
        self.collected |= collected

    # By order of registration this runs after the collectors' hooks, and before xdist's.
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self.collected:
            from pytest_ei.files.writing import write_whole

            config: Any = session.config
            config.workeroutput["ei"] = text = json.dumps(self.collected)
            write_whole(Path(config.workerinput["ei_shared"], HANDOVER), text)
