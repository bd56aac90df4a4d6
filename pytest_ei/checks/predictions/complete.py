"""Whether the circuit still matches the model when the same node is taken out of both."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pytest_ei import stats
from pytest_ei.checks.predictions.on_circuits import NodeStudy, Piece, RunAlone, split
from pytest_ei.frozen import Share
from pytest_ei.spec.claims.checks import PREDICTIONS
from pytest_ei.stats.design import MIN_ITEMS_TO_STAY, Floats
from pytest_ei.stats.phrases import among, percent
from pytest_ei.verdict import Finding, Status, combine

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup

_NOTHING = "no node"


@PREDICTIONS.add
class Complete(RunAlone):
    """`gap` bounds their mean absolute difference. A backup outside the circuit opens a gap."""

    kind = "complete"

    gap: Share

    @property
    def predicts_change(self) -> bool:
        return False

    def run(self, setup: Setup) -> Finding:
        study = NodeStudy(setup, self.with_)
        alone, names = study.alone, [_NOTHING, *study.nodes]

        def gaps(pieces: Sequence[Piece], node: str) -> Floats:
            removed, kept = split(pieces, node)
            circuit, model = study.values([alone.only(kept), alone.without(removed)])
            return np.abs(circuit - model)

        shares = {name: study.share(gaps(alone.pieces, name)) for name in names}
        levels = replace(setup.levels, checks=setup.levels.checks * len(names))
        status = combine(
            stats.stays_under(s, self.gap, levels, noise=study.noise) for s in shares.values()
        )
        worst = max(names, key=lambda name: shares[name].value)
        removed = f"its edges from {worst}" if study.graph and worst != _NOTHING else worst
        text = (
            f"with {removed} removed, circuit and model differ by {percent(shares[worst], levels)} "
            f"of the behaviour; predicted {100 * self.gap:g}% or less"
        )
        if status is not Status.FAIL and study.design.n_items < MIN_ITEMS_TO_STAY:
            status, text = Status.UNKNOWN, f"{text}, which needs {MIN_ITEMS_TO_STAY} items"
        elif status is not Status.FAIL:

            def completeness(pieces: Sequence[Piece]) -> float:
                """A random circuit is tried at two removals only, which can but flatter it."""
                return -max(study.share(gaps(pieces, node)).value for node in {_NOTHING, worst})

            rank, pool = study.rank(self, alone.pieces, completeness, -shares[worst].value)
            status = combine([status, rank.status])
            text += f"; {among(rank, 'random circuits as complete')} ({pool})"
        return study.finding(status, text, worst, shares, self.gap)
