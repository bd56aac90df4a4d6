"""The smallest part of a group that keeps a share of its effect, confirmed on held-out items."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from pydantic import PositiveInt

from pytest_ei import stats
from pytest_ei.checks.predictions.on_groups import OnGroup, best_of
from pytest_ei.errors import Unknown
from pytest_ei.frozen import Share
from pytest_ei.runtime.discovery.pinned import on_pinned
from pytest_ei.spec.claims.checks import PREDICTIONS
from pytest_ei.stats.phrases import percent
from pytest_ei.verdict import Finding, Status

if TYPE_CHECKING:
    from pytest_ei.runtime.interventions.members import Members
    from pytest_ei.runtime.setup import Setup

_PRUNED = 3


@PREDICTIONS.add
class Subset(OnGroup):
    kind = "subset"

    keeps: Share
    at_most: PositiveInt  # members

    def run(self, setup: Setup) -> Finding:
        from pytest_ei.runtime.discovery import grouping
        from pytest_ei.runtime.interventions import members

        discovery = grouping.sampled(on_pinned(setup).on_resampled_discovery())
        search = members.Members.of_target(on_pinned(setup), discovery)
        subsets, held_out = self._candidates(search), setup.on_held_out()
        design, group = held_out.design, members.Members.of_target(setup, held_out)
        design.require_enough()
        whole, *parts = group.changes([search.latents, *subsets])
        shares, effect = [stats.ratio(x, whole, design) for x in parts], design.unit_means(whole)
        # Either candidate may pass, so they share alpha.
        levels = replace(setup.levels, alpha=setup.levels.alpha / len(subsets))
        is_bounded = np.isfinite(shares[0].interval(setup.levels.alpha)).all()
        if not is_bounded or abs(effect.mean()) <= group.noise:
            raise Unknown("the group has no clear effect to take a share of", "add items")
        noise = 2 * group.noise / abs(effect.mean())
        statuses = [stats.exceeds(share, self.keeps, levels, noise=noise) for share in shares]
        status = best_of(statuses)
        shown = -1 if status is Status.FAIL else statuses.index(status)
        subset, kept = subsets[shown], shares[shown]
        text = (
            f"{len(subset)} of {len(search.latents)} members keep {percent(kept, setup.levels)} on "
            f"held-out items; predicted {100 * self.keeps:g}% or more from {self.at_most} or fewer"
        )
        note = f"latents {' '.join(map(str, sorted(subset)))}, found in {search.passes} passes"
        details = {"bar": self.keeps, "subset": sorted(subset), "passes": search.passes}
        return self.finding(held_out, status, text, kept, [note], **details)

    def _candidates(self, group: Members) -> list[list[int]]:
        """Ranks by gradients, bisects the ranking, then tries the last few one at a time.

        That may cut too fine for other items, so the best `at_most` are a candidate too.
        """
        (whole,), setup = group.changes([group.latents]), group.setup
        order = np.argsort(-np.sign(whole.mean()) * group.attributions(), kind="stable")
        ranked = [group.latents[index] for index in order[: self.at_most]]

        def is_enough(subset: list[int]) -> bool:
            kept = stats.ratio(group.changes([subset])[0], whole, setup.design)
            return kept.interval(setup.levels.alpha)[0] > self.keeps

        last = bisect_left(range(1, len(ranked)), True, key=lambda n: is_enough(ranked[:n]))
        subset = ranked[: last + 1]
        # The very last is needed, or the bisection would have stopped before it.
        for latent in subset[-2::-1][:_PRUNED]:
            if is_enough(rest := [each for each in subset if each != latent]):
                subset = rest
        return [subset] if subset == ranked else [subset, ranked]
