"""A monitor's two rates, each against its bar, and its lead over a baseline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pytest_ei import stats
from pytest_ei.stats import Design, Estimate, Levels, alarms, classify
from pytest_ei.stats.alarms import Flags, Scores
from pytest_ei.stats.design import Floats, counted
from pytest_ei.stats.phrases import more_data, number, with_interval
from pytest_ei.verdict import Status

_BINS, _CURVE_POINTS = 40, 100


@dataclass(frozen=True)
class Part:
    """One of the things that must all hold for a monitor to pass."""

    status: Status
    reason: str
    next_step: str
    details: dict[str, Any]


@dataclass(frozen=True)
class Bound:
    """Recall, which is bounded from below on the positives, or false alarms, from above."""

    name: str
    noun: str
    bar: float
    is_upper: bool

    @classmethod
    def on_recall(cls, bar: float) -> Bound:
        return cls("recall", "positive", bar, is_upper=False)

    @classmethod
    def on_false_alarms(cls, bar: float) -> Bound:
        return cls("false alarms", "negative", bar, is_upper=True)

    def errors(self, rate: float) -> float:
        """The share of its class that is got wrong, at this rate of alarms."""
        return rate if self.is_upper else 1 - rate

    def units(self, count: int, design: Design) -> str:
        if design.grouped:
            return f"{counted(count, 'group')} with {self.noun}s"
        return counted(count, f"distinct {self.noun}")

    def needed(self, design: Design, alpha: float) -> int:
        return max(alarms.fewest_needed(self.errors(self.bar), alpha), alarms.fewest_units(design))

    def shortfall(self, design: Design, alpha: float) -> tuple[str, str] | None:
        """The reason and the advice, if no outcome on so few could pass."""
        if (count := design.n_units) >= (needed := self.needed(design, alpha)):
            return None
        advice = f"add {needed - count} or more"
        if design.set_aside:
            advice += f"; or give `discovery` a file of its own, as it took {design.set_aside} rows"
        return (
            f"showing {self.name} {'under' if self.is_upper else 'over'} {self.bar:g} takes "
            f"{self.units(needed, design)} and no error; there are {count}",
            advice,
        )

    def judge(self, scores: Scores, threshold: float, levels: Levels) -> Part:
        design = scores.design
        short = self.shortfall(design, levels.alpha)
        details = {"bar": self.bar, "items": design.n_items, "estimate": None, "interval": None}
        if design.grouped:
            details["groups"] = design.n_units
        if short and not design.n_items:
            return Part(Status.UNKNOWN, *short, details)
        rate = scores.rate(threshold)
        details |= _estimated(rate, levels)
        status = (stats.stays_under if self.is_upper else stats.exceeds)(rate, self.bar, levels)
        if design.n_units < alarms.fewest_units(design):
            status = Status.UNKNOWN
        reason = (
            f"{self.name} {with_interval(rate, levels)} on {self.units(design.n_units, design)}, "
            f"predicted {self.bar:g} or {'less' if self.is_upper else 'more'}"
        )
        if status is not Status.UNKNOWN:
            return Part(status, reason, "", details)
        if short:
            return Part(status, f"{reason} ({short[0]})", short[1], details)
        return Part(status, reason, self._advice(rate, design, levels), details)

    def _advice(self, rate: Estimate, design: Design, levels: Levels) -> str:
        needed = alarms.needed_at(self.errors(rate.value), self.errors(self.bar), levels.alpha)
        if needed is None:
            return f"{more_data(design)}, though at this rate {self.name} will miss the bar"
        return f"at this rate, about {self.units(needed, design)} would decide it"


def lead_over(
    name: str,
    candidates: Sequence[Floats],
    present: Flags,
    design: Design,
    *,
    caught: Floats,
    false_alarms: float,
    needed: float,
    levels: Levels,
    seed: int,
) -> Part:
    """The recall of the monitor, which `caught` these positives, less that of the best candidate.

    Each candidate gets the best threshold that the tested items allow it, so the comparison errs
    against the monitor, whose own was fixed beforehand.
    """

    def hits(scores: Floats) -> Floats:
        threshold = Scores.of(scores, design, ~present).lowest_threshold(false_alarms)
        return (scores[present] > threshold).astype(float)

    positives = alarms.design_of_rows(design, present)
    weights = positives.row_weights()
    best = max(candidates, key=lambda each: (weights @ hits(each), auroc(each, present, design)))
    recall = float(weights @ hits(best))
    lead = classify.difference_of_shares(caught - hits(best), positives, seed=seed)
    status = stats.exceeds(lead, needed, levels)
    reason = (
        f"the {name} alone gives recall {number(recall)}, a lead of "
        f"{with_interval(lead, levels, signed=True)} where {needed:g} is needed"
    )
    advice = {
        Status.UNKNOWN: more_data(design),
        Status.FAIL: f"add items whose label the {name} does not give away",
    }
    details = _estimated(lead, levels) | {"recall": recall, "bar": needed, "status": status}
    details["roc"] = roc(best, present, design)
    return Part(status, reason, advice.get(status, ""), details)


def unsettled(part: Part, reason: str, next_step: str) -> Part:
    """A failure that may be the sample's fault, and not the monitor's."""
    if part.status is not Status.FAIL:
        return part
    reason = f"{part.reason} ({reason})"
    return replace(part, status=Status.UNKNOWN, reason=reason, next_step=next_step)


def auroc(scores: Floats, present: Flags, design: Design) -> float:
    return float(design.row_weights() @ classify.auroc_values(scores, present, design))


def roc(scores: Floats, present: Flags, design: Design) -> list[tuple[float, float]]:
    """False alarms and recall, at few enough thresholds for the record. Most are at low rates."""
    from sklearn.metrics import roc_curve

    weights = np.empty(len(scores))
    for rows in (present, ~present):
        weights[rows] = alarms.design_of_rows(design, rows).row_weights()
    alarmed, recalled, _ = roc_curve(present, scores, sample_weight=weights)
    kept = np.arange(len(alarmed))
    if len(kept) > _CURVE_POINTS:
        kept = np.unique((np.linspace(0, 1, _CURVE_POINTS) ** 2 * kept[-1]).round().astype(int))
    return [(round(float(alarmed[i]), 5), round(float(recalled[i]), 5)) for i in kept]


def histogram(negatives: Scores, positives: Scores) -> dict[str, Any]:
    """The share of each class in each bin."""
    edges = np.histogram_bin_edges(np.concatenate([negatives.values, positives.values]), _BINS)
    shares = {
        name: np.histogram(each.values, edges, weights=each.design.row_weights())[0].round(6)
        for name, each in (("negatives", negatives), ("positives", positives))
        if each.design.n_items
    }
    return {"range": [edges[0], edges[-1]], **shares}


def _estimated(estimate: Estimate, levels: Levels) -> dict[str, Any]:
    return {"estimate": estimate.value, "interval": estimate.interval(levels.alpha)}
