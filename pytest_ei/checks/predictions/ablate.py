"""Remove the target, and see what the metric does."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from pytest_ei.checks.predictions.base import SignedPrediction
from pytest_ei.errors import Unknown
from pytest_ei.spec.claims.checks import PREDICTIONS, Ablation
from pytest_ei.spec.claims.metric import metric_of
from pytest_ei.stats.phrases import number
from pytest_ei.verdict import Finding

if TYPE_CHECKING:
    from pytest_ei.runtime.interventions.effects import Effect
    from pytest_ei.runtime.setup import Setup

# An effect under this share of the direct one is explained, by components over the second share.
_SHORTFALL = 0.75
_WORTH_NAMING = 0.05


@PREDICTIONS.add
class Ablate(SignedPrediction):
    kind = "ablate"
    positional = "with"

    with_: Annotated[Ablation, Field(alias="with")] = "mean"

    @property
    def title(self) -> str:
        return f"ablate ({self.with_})"

    @property
    def uses_counterfactual(self) -> bool:
        return self.with_ != "zero"

    def intervene(self, setup: Setup) -> Effect:
        from pytest_ei.runtime import metrics, moves

        return metrics.effect_of(setup, setup.prompts, moves.ablation(setup, self.with_))

    def run(self, setup: Setup) -> Finding:
        effect = self.intervene(setup)
        finding = self.judge(setup, effect)
        has_direct_effect = metric_of(setup.measure).has_direct_effect
        if not has_direct_effect or finding.estimate is None or not effect.moved:
            return finding
        try:
            return self._explained(finding, finding.estimate, setup, effect)
        except Unknown:  # the direct effect is not defined here
            return finding
        except Exception as error:  # the measurement stands without its explanation
            note = (
                f"the direct effect could not be measured ({type(error).__name__}: {error!s:.200})"
            )
            return replace(finding, notes=[*finding.notes, note])

    def _explained(self, finding: Finding, total: float, setup: Setup, effect: Effect) -> Finding:
        """Name what made up for the target, if removing it did less than its direct effect."""
        from pytest_ei.runtime.interventions.attribution import Attribution

        attribution, design = Attribution(setup, effect.interventions), setup.design
        direct = float(design.unit_means(attribution.of_interventions()).mean())
        bar = self.drops or self.rises or self.within or 0
        if not abs(direct) > bar / 2 or total / direct >= _SHORTFALL:
            return finding
        means = {name: design.unit_means(x).mean() for name, x in attribution.responses().items()}
        opposed = [name for name in means if -means[name] / direct > _WORTH_NAMING]
        largest = {
            name: means[name] for name in sorted(opposed, key=lambda n: means[n] / direct)[:3]
        }
        if not largest:
            return finding
        names = ", ".join(f"{name} ({number(x, signed=True)})" for name, x in largest.items())
        note = f"the target's direct effect, {number(-direct)}, is made up by {names}"
        details = {**finding.details, "direct_effect": -direct, "compensation": largest}
        return replace(finding, notes=[*finding.notes, note], details=details)
