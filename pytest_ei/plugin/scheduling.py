"""Under xdist, a claim's gates go to one worker, which then shares its clean passes among them."""

from __future__ import annotations

from typing import Any

from xdist.scheduler import LoadScopeScheduling

from pytest_ei.plugin.filenames import is_suite_file
from pytest_ei.verdict import STEPS

_GATE_NAMES = frozenset(map(str, STEPS))


class ByClaim(LoadScopeScheduling):
    def _split_scope(self, nodeid: str) -> str:
        claim, _, name = nodeid.rpartition("::")
        return claim if is_suite_file(claim) or name in _GATE_NAMES else nodeid

    def remove_node(self, node: Any) -> str | None:
        """Count the test that killed a worker as done, or it would kill the next one too."""
        units = self.assigned_work[node].values()
        pending = [(unit, test) for unit in units for test, done in unit.items() if not done]
        for unit, test in pending[:1]:
            unit[test] = True
        super().remove_node(node)
        return pending[0][1] if pending else None
