"""Whether the circuit needs each of its nodes, more than it would a random node like it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pytest_ei import stats
from pytest_ei.checks.predictions.on_circuits import MOST_SHOWN, NodeStudy, Piece, RunAlone, split
from pytest_ei.frozen import Share
from pytest_ei.spec.claims.checks import PREDICTIONS
from pytest_ei.stats.design import Floats
from pytest_ei.stats.phrases import among, percent
from pytest_ei.verdict import Finding, Status, combine

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


@PREDICTIONS.add
class Minimal(RunAlone):
    """Taking out any one node or edge must move the metric, either way, by `each` of the whole."""

    kind = "minimal"

    each: Share

    def run(self, setup: Setup) -> Finding:
        from pytest_ei.runtime.interventions.graphs import GraphIsolation

        study = NodeStudy(setup, self.with_, by_edge=True)
        alone, nodes, noun = study.alone, study.nodes, "edge" if study.graph else "node"
        rests = [alone.only(split(alone.pieces, node)[1]) for node in nodes]
        circuit, *without = study.values([alone.only(alone.pieces), *rests])
        signed = {node: study.share(circuit - x) for node, x in zip(nodes, without, strict=True)}
        shares = {node: share.times(1 if share.value > 0 else -1) for node, share in signed.items()}
        # The direction is read off the data, so each side gets half of alpha.
        levels = stats.Levels(setup.levels.alpha / 2, setup.levels.checks * len(nodes))
        status = combine(
            stats.exceeds(s, self.each, levels, noise=study.noise) for s in shares.values()
        )
        weakest = min(nodes, key=lambda node: shares[node].value)
        text = (
            f"the least needed {noun}, {weakest}, moves {percent(shares[weakest], setup.levels)} "
            f"of the behaviour; predicted {100 * self.each:g}% or more"
        )
        for node, rest in sorted(
            zip(nodes, without, strict=True), key=lambda x: shares[x[0]].value
        ):
            # Controls cannot refute, and a graph has too many edges to rank them for nothing.
            if status is Status.FAIL or (study.graph and status is not Status.PASS):
                break
            if self.controls and not any(x.has_peers for x in split(alone.pieces, node)[0]):
                continue
            rank, pool = self._rank(study, node, rest, shares[node].value)
            status = combine([status, rank.status])
            is_brief = study.graph and len(nodes) > MOST_SHOWN
            if not is_brief or node == weakest or rank.status is not Status.PASS:
                text += f"; for {node}, {among(rank, f'random {noun}s as strong')} ({pool})"
        if status is Status.PASS and isinstance(alone, GraphIsolation):
            alone.require_reading(self.each)
        return study.finding(status, text, weakest, shares, self.each)

    def _rank(
        self, study: NodeStudy, node: str, rest: Floats, observed: float
    ) -> tuple[stats.Rank, str]:
        """Against random heads, or edges, put into the circuit in the node's place."""
        own, others = split(study.alone.pieces, node)

        def share_moved(pieces: Sequence[Piece]) -> float:
            (values,) = study.values([study.alone.only([*others, *pieces])])
            return abs(study.share(values - rest).value)

        return study.rank(self, own, share_moved, observed)
