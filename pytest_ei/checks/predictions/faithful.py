"""Whether the circuit alone does what the whole model does, and random circuits do not."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_ei.checks.predictions.base import Change
from pytest_ei.checks.predictions.graph_profile import with_edges, with_profile
from pytest_ei.checks.predictions.on_circuits import RunAlone
from pytest_ei.checks.predictions.recovery import Recovery
from pytest_ei.frozen import Share
from pytest_ei.spec.claims.checks import PREDICTIONS
from pytest_ei.stats import Design
from pytest_ei.targets.base import as_target
from pytest_ei.verdict import Finding, Status

if TYPE_CHECKING:
    from pytest_ei.runtime.interventions.effects import Trial
    from pytest_ei.runtime.setup import Setup


@PREDICTIONS.add
class Faithful(RunAlone, Recovery):
    kind = "faithful"
    floor = "an empty circuit"

    keeps: Share

    def run(self, setup: Setup) -> Finding:
        from pytest_ei.runtime.interventions.graphs import GraphTrial

        finding = self.judge(setup, trial := self.intervene(setup))
        if not isinstance(trial, GraphTrial):
            return finding
        if finding.status is Status.PASS:
            trial.alone.require_reading(self.keeps)
        if setup.is_repeat:
            return finding
        finding = with_edges(finding, trial.alone.graph)
        return finding if finding.estimate is None else with_profile(finding, trial, self.with_)

    def intervene(self, setup: Setup) -> Trial:
        from pytest_ei.runtime import metrics
        from pytest_ei.runtime.interventions import controls, effects, graphs, isolation

        if graph := as_target(setup.target).graph_in(setup):
            engine = metrics.engine_for(setup, setup.prompts)
            return graphs.GraphTrial(setup, graph, engine, self.with_)
        alone = isolation.Isolation(setup, self.with_)

        def random_circuits() -> controls.Controls:
            pool, draws = alone.random_like(alone.pieces)
            return controls.Controls(pool, (controls.Control(alone.only(each)) for each in draws))

        engine = metrics.engine_for(setup, setup.prompts)
        conditions = alone.only([]), alone.only(alone.pieces)
        return effects.Comparison(setup, engine, conditions, random_circuits)

    def expected(self, setup: Setup, trial: Trial, design: Design) -> Change:
        return self.recovered(setup, trial, design, self.keeps, capped=True)
