"""Every group of a clustering against its matched controls, corrected by the max statistic."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import PositiveFloat

from pytest_ei import stats
from pytest_ei.checks.predictions.controls import ranked, strengths
from pytest_ei.checks.predictions.on_groups import OnGroup, best_of, grouping_of
from pytest_ei.errors import Unknown
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.claims.checks import PREDICTIONS
from pytest_ei.stats.design import finite
from pytest_ei.stats.phrases import number, with_interval
from pytest_ei.verdict import Finding, Status, combine

_PASSAGES_SHOWN = 2


@PREDICTIONS.add
class Groups(OnGroup):
    """Predicts that removing at least one of them `rises` the metric, beyond its controls."""

    kind = "groups"

    rises: PositiveFloat

    def run(self, setup: Setup) -> Finding:
        setup.design.require_enough()
        if not self.controls:
            raise Unknown("no controls were run", "remove `controls: 0`")
        groups = grouping_of(setup).groups(Setup.of(setup.study))
        tried = [self._tried(setup, group) for group in groups]
        # Each group is scaled by its own controls, itself among them, to stay exchangeable.
        draws = min(len(each["controls"]) for each in tried)
        table = finite([[each["estimate"].value, *each["controls"][:draws]] for each in tried]).T
        scaled = (table - table.mean(axis=0)) / np.maximum(table.std(axis=0), 1e-12)
        adjusted = stats.max_statistic(scaled[0], scaled[1:])
        levels = stats.Levels(setup.levels.alpha / len(groups), setup.levels.checks)
        for each, p in zip(tried, adjusted, strict=True):
            estimate, noise = each["estimate"], each["noise"]
            size = stats.exceeds(estimate, self.rises, levels, noise=noise)
            corrected = Status.PASS if p <= setup.levels.alpha else Status.UNKNOWN
            status = combine([size, each["rank"], corrected]) if each["moved"] else Status.UNKNOWN
            each |= {"p": p, "status": status}
        statuses = [each["status"] for each in tried]
        text = (
            f"{statuses.count(Status.PASS)} of {len(groups)} groups raise the metric by "
            f"{self.rises:g} and beat their controls"
        )
        notes = [
            f"{len(each['latents'])} latents, {each['status']}: "
            f"{with_interval(each['estimate'], setup.levels, signed=True)} against "
            f"{number(float(np.mean(each['controls'])), signed=True)}, p = {each['p']:.2g}; "
            f"as in {each['passages'][0]!r:.60}"
            for each in tried
        ]
        largest = max((each["estimate"] for each in tried), key=lambda each: each.value)
        recorded = [
            each
            | {
                "estimate": each["estimate"].value,
                "interval": each["estimate"].interval(setup.levels.alpha),
            }
            for each in tried
        ]
        return self.finding(
            setup, best_of(statuses), text, largest, notes, bar=self.rises, by_group=recorded
        )

    def _tried(self, setup: Setup, group: list[int]) -> dict[str, Any]:
        from pytest_ei import analysis
        from pytest_ei.runtime import metrics, moves
        from pytest_ei.runtime.discovery import grouping
        from pytest_ei.runtime.interventions import breakdown, effects

        target = grouping_of(setup).of_latents(group, setup.where)
        here, design = replace(setup, target=target, given_items=setup.items), setup.design
        engine = metrics.engine_for(here, here.prompts)
        effect: effects.Trial = effects.Effect(here, engine, moves.ablation(here, "zero"))
        if written := breakdown.text_change(effect):
            effect = written.without_credit_for_breakdown(effect, 1)
        estimate = stats.mean(effect.values - effect.baseline, design, seed=setup.seed)
        null = list(strengths(effect, effect.controls(), self.controls, 1)) if effect.moved else []
        rank = ranked(estimate.value, null, self.controls, setup.levels, effect.noise)
        means = grouping.activity(setup, grouping.coder_of(setup)).means[:, group]
        top = np.argsort(-np.abs(means).sum(axis=1), kind="stable")[:_PASSAGES_SHOWN]
        shares = []
        with suppress(Unknown):
            shares = analysis.spectrum(means, design).shares
        return {
            "latents": group,
            "estimate": estimate,
            "controls": null or [0.0] * self.controls,
            "rank": rank.status,
            "noise": effect.noise,
            "moved": effect.moved,
            "loudness": np.abs(means).sum(axis=1).mean(),
            "spectrum": shares,
            "passages": [setup.items.rows[row]["prompt"] for row in top],
        }
