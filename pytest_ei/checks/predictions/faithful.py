"""Whether the circuit alone does what the whole model does, and random circuits do not."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_ei.checks.predictions.base import Change
from pytest_ei.checks.predictions.on_circuits import OnCircuit
from pytest_ei.checks.predictions.recovery import Recovery
from pytest_ei.frozen import Share
from pytest_ei.spec.claims.checks import PREDICTIONS
from pytest_ei.stats import Design

if TYPE_CHECKING:
    from pytest_ei.runtime.interventions.effects import Trial
    from pytest_ei.runtime.setup import Setup


@PREDICTIONS.add
class Faithful(OnCircuit, Recovery):
    kind = "faithful"
    floor = "an empty circuit"

    keeps: Share

    def intervene(self, setup: Setup) -> Trial:
        from pytest_ei.runtime import metrics
        from pytest_ei.runtime.interventions import controls, effects, isolation

        alone = isolation.Isolation(setup, self.with_)

        def random_circuits() -> controls.Controls:
            pool, draws = alone.random_like(alone.pieces)
            return controls.Controls(pool, (controls.Control(alone.only(each)) for each in draws))

        engine = metrics.engine_for(setup, setup.prompts)
        conditions = alone.only([]), alone.only(alone.pieces)
        return effects.Comparison(setup, engine, conditions, random_circuits)

    def expected(self, setup: Setup, trial: Trial, design: Design) -> Change:
        return self.recovered(setup, trial, design, self.keeps, capped=True)
