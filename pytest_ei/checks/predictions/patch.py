"""Put the target's activation into the counterfactual, and see how much behaviour comes back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from pydantic import PositiveFloat, model_validator

from pytest_ei.checks.predictions.base import Change
from pytest_ei.checks.predictions.recovery import Recovery
from pytest_ei.spec.claims.checks import PREDICTIONS
from pytest_ei.stats import Design

if TYPE_CHECKING:
    from pytest_ei.runtime.interventions.effects import Trial
    from pytest_ei.runtime.setup import Setup


@PREDICTIONS.add
class Patch(Recovery):
    kind = "patch"
    verb, floor = "restores", "their counterfactuals"

    restores: PositiveFloat | None = None

    @model_validator(mode="after")
    def _one_prediction(self) -> Self:
        if (self.restores is None) == (self.within is None):
            raise ValueError("give exactly one of `restores` and `within`")
        if self.restores and self.restores >= 5:
            raise ValueError(f"`restores` is a fraction: write {self.restores / 100:g}")
        return self

    @property
    def uses_counterfactual(self) -> bool:
        return True

    @property
    def edits_the_target(self) -> bool:
        return True

    @property
    def needed_columns(self) -> tuple[str, ...]:
        return ("counterfactual",)

    def intervene(self, setup: Setup) -> Trial:
        from pytest_ei.runtime import metrics, moves

        patches = moves.interchange(setup, into_counterfactual=True)
        return metrics.effect_of(setup, setup.counterfactuals, patches)

    def expected(self, setup: Setup, trial: Trial, design: Design) -> Change:
        assert self.restores is not None
        return self.recovered(setup, trial, design, self.restores, capped=False)
