"""Under xdist, a claim's gates go to one worker, which then shares its clean passes among them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from xdist.scheduler import LoadScheduling

from pytest_ei.plugin.claim_files import is_suite_file
from pytest_ei.verdict import STEPS

_GATE_NAMES = frozenset(map(str, STEPS))


def group_claims(distributor: Any, ids: Sequence[str]) -> None:
    """Take over from xdist's default scheduler, if the first worker to report found a claim."""
    default = distributor.sched
    if type(default) is LoadScheduling and not default.node2collection and any(map(_owner, ids)):
        distributor.sched = ByClaim(distributor.config, distributor.log)
        for node in default.nodes:
            distributor.sched.add_node(node)


def _owner(test_id: str) -> str | None:
    """The claim of a gate, or the suite of a label."""
    owner, _, name = test_id.rpartition("::")
    return owner if is_suite_file(owner) or name in _GATE_NAMES else None


class ByClaim(LoadScheduling):
    """xdist's schedulers for groups know a test by its id, and run only one of two that share it.

    Its default one, which this extends, knows a test by its place in the collection.
    """

    collection: list[str] | None

    def schedule(self) -> None:
        if self.collection is None:
            if not self._check_nodes_have_same_collection():
                return
            self.collection = ids = next(iter(self.node2collection.values()))
            firsts: dict[str | int, int] = {}
            self.groups = [firsts.setdefault(_owner(id_) or n, n) for n, id_ in enumerate(ids)]
            self.pending = sorted(range(len(ids)), key=self.groups.__getitem__)
            for node in self._ready_nodes():
                self._send_group(node)
        for node in self._ready_nodes():
            self.check_schedule(node)

    def check_schedule(self, node: Any, duration: float = 0) -> None:
        if node not in self._ready_nodes():
            return
        # A worker starts a test only when it knows the next, or that there is none.
        while self.pending and len(self.node2pending[node]) < 2:
            self._send_group(node)
        if not self.pending:
            node.shutdown()

    def _ready_nodes(self) -> list[Any]:
        return [n for n in self.nodes if n in self.node2collection and not n.shutting_down]

    def _send_group(self, node: Any) -> None:
        group = takewhile(lambda n: self.groups[n] == self.groups[self.pending[0]], self.pending)
        self._send_tests(node, len(list(group)))
