"""What the target itself writes towards the answer and away from the foil."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from pytest_ei.checks.evidence.base import Evidence, Measurement
from pytest_ei.spec.claims.checks import EVIDENCE, Ablation
from pytest_ei.spec.data.items import Items

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


@EVIDENCE.add
class DirectEffect(Evidence):
    """Counted from zero, the mean or the counterfactual's activation, as `with` says."""

    kind = "direct_effect"
    family = "logit attribution"
    quantity = "logit difference"

    with_: Annotated[Ablation, Field(alias="with")] = "zero"
    favours: Literal["answer", "foil"] = "answer"

    @property
    def title(self) -> str:
        return f"direct effect for the {self.favours}"

    @property
    def needed_columns(self) -> tuple[str, ...]:
        return (*super().needed_columns, "answer", "foil")

    def sides(self, items: Items) -> list[tuple[Hashable, Hashable]]:
        order = ("answer", "foil") if self.favours == "answer" else ("foil", "answer")
        towards, against = (items.identities(["prompt", column]) for column in order)
        return list(zip(towards, against, strict=True))

    def measure(self, setup: Setup) -> Measurement:
        from pytest_ei.runtime import moves
        from pytest_ei.runtime.interventions import attribution

        ablation = moves.ablation(setup, self.with_)
        removed = attribution.Attribution(setup, ablation).of_interventions()
        values = -removed if self.favours == "answer" else removed
        return replace(Measurement.of(setup, values, setup.design), readings=values)
