"""Whether how active a group is foretells what removing it does."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from pytest_ei import stats
from pytest_ei.checks.predictions.on_groups import OnGroup, grouping_of
from pytest_ei.errors import Unknown
from pytest_ei.frozen import Share
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.claims.checks import PREDICTIONS
from pytest_ei.stats import resampling
from pytest_ei.stats.design import MIN_GROUPS, Floats
from pytest_ei.stats.phrases import with_interval
from pytest_ei.verdict import Finding, combine


@PREDICTIONS.add
class Loudness(OnGroup):
    """The correlation is over `related`, or else within `unrelated` of zero on both sides."""

    kind = "loudness"

    per: Literal["passage", "group"] = "passage"
    related: Share | None = None
    unrelated: Share | None = None

    @model_validator(mode="after")
    def _one_prediction(self) -> Self:
        if (self.related is None) == (self.unrelated is None):
            raise ValueError("give exactly one of `related` and `unrelated`")
        return self

    @property
    def title(self) -> str:
        return f"loudness per {self.per}"

    def run(self, setup: Setup) -> Finding:
        from pytest_ei.runtime.discovery import grouping
        from pytest_ei.runtime.interventions import members

        design, own, levels = setup.design, members.Members.of_target(setup), setup.levels
        design.require_enough()
        groups = [own.latents]
        if self.per == "group":
            groups = grouping_of(setup).groups(Setup.of(setup.study))
            own = members.Members(
                setup, grouping.coder_of(setup), [i for group in groups for i in group]
            )
        means = np.abs(grouping.activity(setup, own.part.coder).means)
        loud = np.stack([means[:, group].sum(axis=1) for group in groups])
        changes = own.changes(groups)
        if np.abs(changes).mean() <= own.noise:
            raise Unknown("the effect is within rounding noise", "use items on which it matters")

        def correlation(sizes: Floats) -> stats.Estimate:
            if self.per == "group":
                return _between_groups(loud, sizes, setup)
            if not (loud.std() and sizes.std() > own.noise):
                raise Unknown("its activity or effect is the same on every item", "vary the items")
            return resampling.correlation(loud, sizes, design)

        estimate = correlation(changes * np.sign(changes.mean(axis=1, keepdims=True)))
        if self.related:
            status, bar = stats.exceeds(estimate, self.related, levels), f"{self.related:g} or more"
        else:
            assert self.unrelated is not None
            # Effects that grow with activity would cancel if their signs differed between items.
            both = estimate, correlation(np.abs(changes))
            sides = [each.times(sign) for each in both for sign in (1, -1)]
            shared = replace(levels, checks=levels.checks * len(both))
            status = combine(stats.stays_under(side, self.unrelated, shared) for side in sides)
            estimate = max(both, key=lambda each: abs(each.value))
            bar = f"within {self.unrelated:g} of zero"
        text = f"correlation {with_interval(estimate, levels, signed=True)}; predicted {bar}"
        side = self.related or math.copysign(self.unrelated or 0, estimate.value)
        return self.finding(setup, status, text, estimate, [], bar=side)


def _between_groups(loud: Floats, sizes: Floats, setup: Setup) -> stats.Estimate:
    weights = setup.design.row_weights()
    if len(loud) < MIN_GROUPS or not ((loud @ weights).std() and (sizes @ weights).std()):
        raise Unknown(
            f"{len(loud)} groups; {MIN_GROUPS} that differ are needed", "raise the target's `k`"
        )
    return resampling.correlation_of_means(loud, sizes, setup.design, seed=setup.seed)
