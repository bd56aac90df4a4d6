"""Ablate what one node sends along one edge, and leave all its other routes as they were."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from pytest_ei.checks.predictions.base import SignedPrediction
from pytest_ei.spec.claims.checks import PREDICTIONS, Ablation
from pytest_ei.spec.claims.edge import LOGITS, EdgeLike

if TYPE_CHECKING:
    from pytest_ei.runtime.interventions.effects import Trial
    from pytest_ei.runtime.setup import Setup


@PREDICTIONS.add
class Path(SignedPrediction):
    """Its controls are other senders, of the same size, along the same route."""

    kind = "path"
    positional = "edge"

    edge: EdgeLike
    with_: Annotated[Ablation, Field(alias="with")] = "resample"

    @property
    def title(self) -> str:
        return f"path {self.edge}"

    @property
    def uses_counterfactual(self) -> bool:
        return self.with_ != "zero"

    @property
    def edits_the_target(self) -> bool:
        return False

    def what_it_edits(self, setup: Setup) -> dict[str, Any]:
        edge, sender = self.edge, setup.target.node(self.edge.sender)
        receiver = None if edge.receiver == LOGITS else setup.target.node(edge.receiver).label
        at = setup.at or sender.at
        return {"target": sender.label, "at": at, "receiver": receiver, "inputs": edge.inputs}

    def intervene(self, setup: Setup) -> Trial:
        from pytest_ei.runtime import metrics, moves
        from pytest_ei.runtime.interventions import effects, paths

        senders, receivers = setup.node(self.edge.sender), None
        if self.edge.receiver != LOGITS:
            receivers = setup.node(self.edge.receiver)
        sent = moves.ablation(senders, self.with_)
        route = paths.Route(senders, sent, receivers, self.edge.inputs)
        return effects.Effect(senders, metrics.engine_for(senders, senders.prompts), sent, route)
