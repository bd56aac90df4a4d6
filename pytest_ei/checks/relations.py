"""Measures what a signature says arises with the target, and what does not."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pytest_ei import stats
from pytest_ei.errors import Unknown
from pytest_ei.spec.claims.signature import Associate, Exclusion
from pytest_ei.stats import Design, classify, resampling
from pytest_ei.stats.design import Floats, finite
from pytest_ei.stats.phrases import finding_on, with_interval
from pytest_ei.verdict import Finding, combine

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup

_LEAST_ACTIVE = 10
# The percentiles whose midpoint parts active from not. A tie goes inwards.
_ENDS = 0.05 + 1e-9, 0.95 - 1e-9


def associate(setup: Setup, other: Associate) -> Finding:
    from pytest_ei.runtime import features, moves

    theirs, design, levels = _beside(setup, other), setup.design, setup.levels
    design.require_enough()
    own, their = _episodes(setup), _episodes(theirs)
    together = resampling.correlation(own, their, design)
    kind = "resample" if setup.items.has("counterfactual") else "mean"
    edits = [each.edit() for each in moves.ablation(setup, kind)]
    own_change, their_change = (
        features.activity_under(each, edits) - features.activity_under(each, ())
        for each in (setup, theirs)
    )
    if not np.abs(own_change).max() > 1e-4 * own.std():
        raise Unknown("ablation did not change the target's activity", "use items that move it")
    follows = _in_deviations(np.sign(own_change) * their_change, their, design, setup.seed)
    status = combine(
        [
            stats.exceeds(together, other.correlation, levels),
            stats.exceeds(follows, other.moves, levels),
        ]
    )
    text = (
        f"correlation {with_interval(together, levels)}, predicted {other.correlation:g} or more; "
        f"under ablation it follows by {with_interval(follows, levels)} standard deviations, "
        f"predicted {other.moves:g} or more"
    )
    moved = {"estimate": follows.value, "interval": follows.interval(levels.alpha)}
    details = {"bar": other.correlation, "moves": moved}
    return finding_on("", status, text, together, design, levels, details)


def exclusion(setup: Setup, other: Exclusion) -> Finding:
    design = setup.design
    design.require_enough()
    activities = [_episodes(each) for each in (setup, _beside(setup, other))]
    weights = design.row_weights()
    own, their = (_active(each, weights[None])[0] for each in activities)
    episodes = [sum(design.item_means(side).sum() for side in each) for each in (own, their)]
    if min(episodes) < _LEAST_ACTIVE:
        raise Unknown(
            f"one of the two is active in only {min(episodes):.0f} episodes",
            f"add items until each is active in {_LEAST_ACTIVE}",
        )

    def share(counts: Floats) -> Floats:
        """On other items, what counts as active would differ too."""
        drawn = counts[:, design.unit_of_row] * weights
        own, their = (_active(each, drawn) for each in activities)
        return np.vecdot((own & their).sum(axis=1), drawn) / np.vecdot(own.sum(axis=1), drawn)

    both = stats.ratio((own & their).sum(axis=0), own.sum(axis=0), design)
    both = both.no_narrower_than(classify.wilson(both.value, episodes[0]))
    redrawn = resampling.bootstrap(share, design, np.random.default_rng(setup.seed))
    both = both.no_narrower_than(redrawn).clipped(0, 1)
    text = (
        f"active in {with_interval(both, setup.levels)} of the target's episodes; "
        f"predicted {other.at_most:g} or less"
    )
    status = stats.stays_under(both, other.at_most, setup.levels)
    return finding_on("", status, text, both, design, setup.levels, {"bar": other.at_most})


def _beside(setup: Setup, other: Associate | Exclusion) -> Setup:
    theirs = setup.using(target=other.target)
    if len(theirs.items) < len(setup.items):
        raise Unknown("it is fitted on some of the claim's items", "add a `discovery` file")
    for part in theirs.parts:
        for own in setup.parts:
            shares_tokens = theirs.places(part).own == setup.places(own).own
            if shares_tokens and own.overlaps(part):
                raise Unknown("it is part of the target itself", "name another component")
    return theirs.using(given_items=setup.items)


def _episodes(setup: Setup) -> Floats:
    """Activity as [sides, rows]: on the prompts, and on the counterfactuals if there are any."""
    sides = [False, True] if setup.items.has("counterfactual") else [False]
    activity = finite([setup.activity(counterfactual=side) for side in sides])
    if not activity.std() > 1e-6 * np.abs(activity).max():
        raise Unknown("one of the two has the same activity in every episode", "vary the items")
    return activity


def _in_deviations(changes: Floats, activity: Floats, design: Design, seed: int) -> stats.Estimate:
    """The mean change, in standard deviations of an activity whose spread is estimated too."""
    weights = design.row_weights()
    centred = activity - activity.mean(axis=0) @ weights
    squares = (centred**2).mean(axis=0)
    found = resampling.jackknife(
        lambda change, mean, square: change / np.sqrt(square - mean**2),
        [changes, centred.mean(axis=0), squares],
        design,
    )
    # A large episode raises both the change and the spread, and so hides from the jackknife.
    plain = stats.mean(changes / np.sqrt(squares @ weights), design, seed=seed)
    return found.no_narrower_than(plain.interval)


def _active(activity: Floats, weights: Floats) -> np.ndarray:
    """[draws, sides, rows], for each weighting of the rows in [draws, rows]."""
    order = np.argsort(activity, axis=None)
    below = np.tile(weights, len(activity))[:, order].cumsum(axis=1)
    low, high = (
        activity.ravel()[order[(below > share * below[:, -1:]).argmax(axis=1)]] for share in _ENDS
    )
    return activity > ((low + high) / 2)[:, None, None]
