"""An xdist worker leaves word of what it collected, in case it never reaches its end.

The recorder imports this before pytest loads it as a plugin. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pytest

HANDOVER = "collected.json"


def pytest_configure(config: pytest.Config) -> None:
    if hasattr(config, "workerinput"):
        config.pluginmanager.register(Handover(), "ei-handover")


class Handover:
    # By order of registration this runs after the collectors' hooks, and before xdist's.
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config: Any = session.config
        if output := {k: v for k, v in config.workeroutput.items() if k.partition("_")[0] == "ei"}:
            from pytest_ei.files.paths import write_whole

            write_whole(Path(config.workerinput["ei_shared"], HANDOVER), json.dumps(output))
