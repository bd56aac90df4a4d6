"""Rates of an alarm that sounds above a threshold: exact bounds, and where to put the threshold."""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pytest_ei.stats.decisions import share_at_most
from pytest_ei.stats.design import MIN_GROUPS, MIN_ITEMS, Design, Floats
from pytest_ei.stats.intervals import Estimate

Flags = NDArray[np.bool_]

_MOST_TO_ADVISE = 10**7


@dataclass(frozen=True)
class Scores:
    """The scores of the rows of one class, with their design."""

    values: Floats
    design: Design

    @classmethod
    def of(cls, scores: Floats, design: Design, rows: Flags) -> Scores:
        return cls(scores[rows], design_of_rows(design, rows))

    def above(self, threshold: float) -> Floats:
        return (self.values > threshold).astype(float)

    def rate(self, threshold: float) -> Estimate:
        return exact_share(self.above(threshold), self.design)

    def lowest_threshold(self, rate: float) -> float:
        """The lowest that no more than this share of these scores lie above."""
        order = np.argsort(-self.values)
        shares = np.cumsum(self.design.row_weights()[order])
        allowed = int(np.searchsorted(shares, rate + 1e-12, side="right"))
        return float(self.values[order[min(allowed, len(order) - 1)]])


def design_of_rows(design: Design, rows: Flags) -> Design:
    units = design.unit_of_row[rows].tolist() if design.grouped and rows.any() else None
    kept = Design(design.item_of_row[rows].tolist(), units, design.set_aside)
    kept.grouped = design.grouped
    return kept


def exact_share(flags: Floats, design: Design) -> Estimate:
    """The mean of the units' rates, with Clopper and Pearson's bounds.

    A group is one trial, however many items it has: no number of quiet items from ten templates
    rules out an eleventh on which the alarm always sounds.
    """
    total, count = design.n_units, float(design.unit_means(flags).sum())
    return Estimate(
        count / total,
        lambda alpha: (
            1 - share_at_most(total - count, total, alpha),
            share_at_most(count, total, alpha),
        ),
    )


def fewest_units(design: Design) -> int:
    return MIN_GROUPS if design.grouped else MIN_ITEMS


def fewest_needed(rate: float, alpha: float) -> int:
    """How many it takes to bound a rate of errors under `rate`, if none of them errs."""
    return math.floor(math.log(alpha) / math.log1p(-rate)) + 1


def needed_at(seen: float, rate: float, alpha: float) -> int | None:
    """The same, if the share `seen` of them errs."""
    counts = range(1, _MOST_TO_ADVISE)
    place = bisect_left(counts, True, key=lambda n: share_at_most(seen * n, n, alpha) < rate)
    return counts[place] if place < len(counts) else None


def errors_allowed(total: int, rate: float, alpha: float) -> int:
    """The most errors in `total` that still bound their rate under `rate`; -1 if even none do."""
    return bisect_left(range(total), True, key=lambda k: share_at_most(k, total, alpha) >= rate) - 1


def threshold_range(
    negatives: Scores, positives: Scores, recall: float, false_alarms: float, alpha: float
) -> tuple[float, float]:
    """The lowest threshold at which these scores bound false alarms, and the highest for recall.

    A class that is too small for its bound is allowed no error.
    """

    def edge(scores: Scores, rate: float) -> float:
        total = scores.design.n_units
        return scores.lowest_threshold(max(errors_allowed(total, rate, alpha), 0) / total)

    mirrored = Scores(-positives.values, positives.design)
    return edge(negatives, false_alarms), -edge(mirrored, 1 - recall)


def with_room(lowest: float, highest: float) -> float:
    """Midway, so that both bounds have room. If there is none, the false alarms come first."""
    return max(lowest, (lowest + highest) / 2)
