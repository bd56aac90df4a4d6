"""How much of a fine-tune's change is undone when latents take their base model's values."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from pytest_ei.checks.predictions.base import Change
from pytest_ei.checks.predictions.on_groups import grouping_of
from pytest_ei.checks.predictions.recovery import Recovery
from pytest_ei.errors import Unknown
from pytest_ei.frozen import Share
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.claims.checks import PREDICTIONS, WithoutMargin
from pytest_ei.spec.claims.metric import metric_of
from pytest_ei.stats import Design
from pytest_ei.verdict import Finding

if TYPE_CHECKING:
    from pytest_ei.runtime.interventions.effects import Trial


@PREDICTIONS.add
class Carries(WithoutMargin, Recovery):
    kind = "carries"
    verb, floor = "carries", "the fine-tuned one"
    positional = "share"

    share: Share

    def goal(self, setup: Setup) -> Setup:
        from pytest_ei.runtime.discovery.grouping import in_base

        if (base := grouping_of(setup).base) is None:
            raise Unknown("there is no model to compare with", "add `base` to the target")
        if metric_of(setup.measure).is_divergence:
            raise Unknown("each model's `kl` is from itself", "use another metric")
        return in_base(setup, base)

    def intervene(self, setup: Setup) -> Trial:
        from pytest_ei.runtime import metrics, moves
        from pytest_ei.runtime.interventions import effects

        base, (part,) = self.goal(setup), setup.parts
        at = setup.places(part).edited
        (donor,) = base.examples.tables(base.prompts, [(part.site, at)])
        patch = moves.Intervention.towards(part, at, donor)
        return effects.Effect(setup, metrics.engine_for(setup, setup.prompts), [patch])

    def expected(self, setup: Setup, trial: Trial, design: Design) -> Change:
        return self.recovered(setup, trial, design, self.share, capped=False)

    def run(self, setup: Setup) -> Finding:
        finding, grouping = super().run(setup), grouping_of(setup)
        if finding.estimate is None:
            return finding
        found = {}
        for name, latents in grouping.classes(Setup.of(setup.study)).items():
            found[name] = {"latents": len(latents), "carries": 0.0}
            if latents:
                own = grouping.of_latents(latents, setup.where)
                here = replace(setup, target=own, given_items=setup.items)
                change = self.expected(here, self.intervene(here), here.design)
                found[name]["carries"] = change.estimate.value
        note = ", ".join(
            f"{x['latents']} {name} latents carry {x['carries']:.0%}" for name, x in found.items()
        )
        return replace(
            finding, notes=[*finding.notes, note], details={**finding.details, "classes": found}
        )
