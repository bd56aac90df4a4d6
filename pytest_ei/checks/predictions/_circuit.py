"""What the checks that run a circuit alone have in common."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from pytest_ei.spec.claims.checks import Ablation, WithoutMargin


class OnCircuit(WithoutMargin):
    """`with` is what replaces all that lies outside the circuit."""

    with_: Annotated[Ablation, Field(alias="with")] = "mean"

    @property
    def title(self) -> str:
        return f"{self.kind} ({self.with_})"

    @property
    def uses_counterfactual(self) -> bool:
        return self.with_ != "zero"
