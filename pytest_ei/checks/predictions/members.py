"""A group's effect beside its best single member's, and beside the sum of them all."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import PositiveFloat

from pytest_ei import stats
from pytest_ei.checks.predictions.on_groups import OnGroup
from pytest_ei.spec.claims.checks import PREDICTIONS
from pytest_ei.stats.design import Floats
from pytest_ei.stats.phrases import number, with_interval
from pytest_ei.verdict import Finding, Status, combine

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


@PREDICTIONS.add
class Members(OnGroup):
    """Above the `sum` is synergy, or members that stand in for each other; below it, overlap."""

    kind = "members"
    positional = "shows"

    shows: Literal["above_best", "above_sum", "below_sum"]
    by: PositiveFloat

    @property
    def title(self) -> str:
        return f"members ({self.shows.replace('_', ' ')})"

    def run(self, setup: Setup) -> Finding:
        from pytest_ei.runtime.interventions import members

        design, group = setup.design, members.Members.of_target(setup)
        design.require_enough()
        changes = group.changes([group.latents, *([each] for each in group.latents)])
        means = np.array([design.unit_means(each).mean() for each in changes])
        whole, singles, total = changes[0], changes[1:], changes[1:].sum(axis=0)
        larger, smaller = {
            "above_best": (whole, list(singles)),
            "above_sum": (whole, [total]),
            "below_sum": (total, [whole]),
        }[self.shows]

        def size(change: Floats) -> Floats:
            """An effect counts by its size, whichever way it goes."""
            return change if design.unit_means(change).mean() > 0 else -change

        def mean(values: Floats) -> stats.Estimate:
            return stats.mean(values, design, seed=setup.seed)

        leads = [mean(size(larger) - size(each)) for each in smaller]
        levels = replace(setup.levels, checks=setup.levels.checks * len(leads))
        noise = group.noise * (2 if self.shows == "above_best" else len(changes))
        status = combine(stats.exceeds(lead, self.by, levels, noise=noise) for lead in leads)
        # The direction is read off the data, so it must be clear with half of alpha on each side.
        if status is Status.PASS and mean(size(larger)).interval(levels.alpha / 2)[0] <= 0:
            status = Status.UNKNOWN
        best, synergy = int(np.abs(means[1:]).argmax()), mean(size(whole) - size(total))
        lead = min(leads, key=lambda each: each.value)
        text = (
            f"the group {number(means[0], signed=True)}, "
            f"its best member {number(means[1 + best], signed=True)}, "
            f"their sum {number(means[1:].sum(), signed=True)}: "
            f"a margin of {with_interval(lead, levels)}; "
            f"predicted {self.by:g} or more"
        )
        note = (
            f"the group exceeds the sum of its {len(singles)} members by "
            f"{with_interval(synergy, levels, signed=True)}"
        )
        alone = dict(zip(group.latents, means[1:], strict=True))
        details = {"bar": self.by, "group": means[0], "members": alone}
        return self.finding(setup, status, text, lead, [note], **details)
