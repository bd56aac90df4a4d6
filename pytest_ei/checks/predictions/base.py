"""How a measured intervention is judged against what was predicted of it."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from pytest_ei import stats
from pytest_ei.checks.predictions import texts
from pytest_ei.checks.predictions.controls import against_controls
from pytest_ei.errors import Unknown
from pytest_ei.spec.claims.checks import PredictionSpec
from pytest_ei.spec.claims.metric import metric_of
from pytest_ei.stats import Design, Estimate
from pytest_ei.stats.decisions import share_at_most
from pytest_ei.stats.design import MIN_ITEMS_TO_STAY, Floats
from pytest_ei.stats.intervals import Method
from pytest_ei.stats.phrases import counts, more_data, number, with_interval
from pytest_ei.targets.base import as_target
from pytest_ei.verdict import Finding, Status, combine

if TYPE_CHECKING:
    from pytest_ei.runtime.interventions.effects import Trial
    from pytest_ei.runtime.setup import Setup

# Rounding that is under this share of the bar cannot matter to the verdict.
_NEGLIGIBLE = 0.01
_NEGLIGIBLE_BESIDE_THE_MEAN = 0.1


@dataclass(frozen=True)
class Change:
    """A predicted change: `scale` times the mean change in the metric must exceed `bar`."""

    estimate: Estimate  # as it is reported
    sign: int
    bar: float
    scale: float
    text: str
    ceiling: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class EditFinding(Finding):
    """What a predicted change came to, with what gate 5 must know to follow it up."""

    # Whether some of the target is a direction that the next linear map never reads.
    has_unread_part: bool = False


class Prediction(PredictionSpec):
    """An edit that gate 5 sets against a bar and against controls.

    A kind says what is done, in `intervene`, and what change is `expected`.
    """

    interval: Method = "t"

    @abstractmethod
    def intervene(self, setup: Setup) -> Trial: ...

    @abstractmethod
    def expected(self, setup: Setup, trial: Trial, design: Design) -> Change: ...

    def run(self, setup: Setup) -> Finding:
        return self.judge(setup, self.intervene(setup))

    def require_enough(self, design: Design) -> None:
        design.require_enough()
        if self.within is not None and design.n_items < MIN_ITEMS_TO_STAY:
            raise Unknown(
                f"showing no change takes {MIN_ITEMS_TO_STAY} distinct prompts; "
                f"there are {design.n_items}",
                f"add {MIN_ITEMS_TO_STAY - design.n_items} or more",
            )

    def mean(self, values: Floats, setup: Setup, design: Design) -> Estimate:
        estimate = stats.mean(values, design, method=self.interval, seed=setup.claim.seed)
        if metric_of(setup.measure).is_generated:
            return texts.allowing_for_unseen(estimate, values, design)
        return estimate

    def judge(self, setup: Setup, trial: Trial) -> Finding:
        from pytest_ei.runtime.interventions.breakdown import text_change
        from pytest_ei.runtime.interventions.unembedding import readout_cosine

        design, written = setup.design, text_change(trial)
        with np.errstate(invalid="ignore"):
            changes = trial.values - trial.baseline
        has_unread_part = any(part.readable for part in trial.setup.parts)
        details: dict[str, Any] = counts(design) | {
            "metric": metric_of(setup.measure).name,
            "data": setup.items.name,
            "rows": [row.number for row in setup.items.rows],
            "not_finite": int((~np.isfinite(changes)).sum()),
            "has_unread_part": has_unread_part,
        }
        notes = []
        if len(setup.prompts) != len(setup.items):
            notes.append(f"long passages were cut into {len(setup.prompts)} windows in all")
        if (target := as_target(setup.target)).reports_what_it_found:
            details["found"] = names = [name for part in setup.parts for name in part.names]
            notes.append(target.note_on_found(names))
        cosine = None if setup.is_repeat else readout_cosine(trial.setup.parts, trial.engine)
        if cosine is not None:
            details["readout_cosine"] = cosine
            read = "its nearest token" if written else "answer against foil"
            notes.append(f"its cosine with the readout of {read} is {cosine:.2f}")
        notes += {part.span.origin for part in trial.setup.parts if part.span} - {""}
        if trial.engine.slowed:
            notes.append(f"on this model and length the engine {trial.engine.slowed}")
        finding: Finding = EditFinding(
            self.kind,
            Status.UNKNOWN,
            "",
            notes=notes,
            baseline=trial.baseline.tolist(),
            values=trial.values.tolist(),
            details=details,
            has_unread_part=has_unread_part,
        )
        try:
            if written:
                finding = texts.with_texts(finding, trial, written)
                texts.require_scored(written)
            change = self.expected(setup, trial, design) if self.within is None else None
            estimate = change.estimate if change else self.mean(changes, setup, design)
            interval = estimate.interval(setup.levels.alpha)
            finding = replace(finding, estimate=estimate.value, interval=interval)
            if written and change:
                finding = with_wrong_way(finding, change.scale * changes, design, trial.noise)
            design.require_enough()
            if trial.comes_too_late:
                raise _no_path(setup)
            # If only the unread part of a direction varies, the read part has failed its test.
            if not (trial.moved or setup.readable_only):
                raise Unknown(
                    "the edit did not change the target's activation",
                    "use items, positions or a kind of edit that move it",
                )
            if change:
                return self._changes(finding, setup, trial, change)
            return self._stays(finding, setup, trial, design, changes)
        except Unknown as unknown:
            return replace(finding, reason=unknown.reason, next_step=unknown.next_step)

    def _changes(self, finding: Finding, setup: Setup, trial: Trial, change: Change) -> Finding:
        from pytest_ei.runtime.interventions.breakdown import text_change

        noise, observed = trial.noise * abs(change.scale), change.sign * change.estimate.value
        _require_resolved(abs(observed), noise, change.bar, setup)
        status = stats.exceeds(
            change.estimate.times(change.sign), change.bar, setup.levels, noise=noise
        )
        if change.ceiling is not None:
            under = stats.stays_under(change.estimate, change.ceiling, setup.levels, noise=noise)
            status = combine([status, under])
        finding = _with(finding, bar=change.sign * change.bar, noise=noise, **change.details)
        finding = finding if change.ceiling is None else _with(finding, ceiling=change.ceiling)
        if status is Status.FAIL:
            return replace(finding, status=status, reason=change.text)
        if (written := text_change(trial)) and written.broken.any():
            trial = written.without_credit_for_breakdown(trial, change.scale)
            earned = self.expected(setup, trial, setup.design).estimate
            if (
                stats.exceeds(earned.times(change.sign), change.bar, setup.levels)
                is not Status.PASS
            ):
                rest = with_interval(earned, setup.levels, signed=True)
                unknown = texts.broke_down(written, f"{change.text}; by the intact texts, {rest}")
                return replace(finding, reason=unknown.reason, next_step=unknown.next_step)
        if not self.controls:
            raise Unknown(f"{change.text}; no controls were run", "remove `controls: 0`")
        advice = more_data(setup.design) if status is Status.UNKNOWN else ""
        size = replace(finding, status=status, reason=change.text, next_step=advice)
        return against_controls(size, setup, trial, self, change.scale)

    def _stays(
        self, finding: Finding, setup: Setup, trial: Trial, design: Design, changes: Floats
    ) -> Finding:
        from pytest_ei.runtime.interventions.breakdown import text_change

        assert self.within is not None
        if not trial.reached:
            raise _no_path(setup)
        # A judge may well score every text as it did before.
        if not ((written := text_change(trial)) or changes.any()):
            raise Unknown("the model's output moved and the metric did not", "check the metric")
        status, size = stats.equivalent(
            changes,
            self.within,
            setup.levels,
            design,
            noise=trial.noise,
            method=self.interval,
            seed=setup.claim.seed,
        )
        if written:
            size = texts.allowing_for_unseen(size, changes, design).clipped(0, np.inf)
            if status is Status.PASS:
                status = stats.stays_under(size, self.within, setup.levels)
            if status is Status.PASS and written.broken.mean() > texts.MOST_BROKEN:
                raise texts.broke_down(written, "the score stays")
        _require_resolved(size.value, trial.noise, self.within, setup)
        moved = _moved_beyond(self.within, changes, design, setup.levels.alpha)
        text = (
            f"mean absolute change on these items {with_interval(size, setup.levels)}; "
            f"predicted within {self.within:g}"
        )
        note = (
            f"{moved['count']} of {moved['of']} {moved['noun']} moved by more than that, so at "
            f"most {math.ceil(100 * moved['at_most'])}% of such {moved['noun']} do; "
            "no sample shows by how much"
        )
        advice = more_data(design) if status is Status.UNKNOWN else ""
        if advice and design.n_items < MIN_ITEMS_TO_STAY:
            text += f", which {design.n_items} items cannot show"
            advice = (
                f"add {MIN_ITEMS_TO_STAY - design.n_items} items: {MIN_ITEMS_TO_STAY} are needed"
            )
        if status is Status.PASS and not self.controls:
            status, advice = Status.UNKNOWN, "remove `controls: 0`, under which no check passes"
        absolute = {"estimate": size.value, "interval": size.interval(setup.levels.alpha)}
        finding = _with(finding, within=self.within, absolute=absolute, noise=trial.noise)
        finding = replace(_with(finding, moved=moved), notes=[*finding.notes, note])
        return replace(finding, status=status, reason=text, next_step=advice)


class SignedPrediction(Prediction):
    """Predicts that the metric `drops` or `rises` by at least so much, or stays `within` it."""

    drops: PositiveFloat | None = None
    rises: PositiveFloat | None = None

    @model_validator(mode="after")
    def _one_prediction(self) -> Self:
        if [self.drops, self.rises, self.within].count(None) != 2:
            raise ValueError("give exactly one of `drops`, `rises` and `within`")
        return self

    @property
    def edits_the_target(self) -> bool:
        return True

    @property
    def sign(self) -> int:
        return -1 if self.drops else 1

    def expected(self, setup: Setup, trial: Trial, design: Design) -> Change:
        with np.errstate(invalid="ignore"):
            estimate = self.mean(trial.values - trial.baseline, setup, design)
        bar, word = self.drops or self.rises or 0, "drop" if self.drops else "rise"
        shown = with_interval(estimate, setup.levels, signed=True)
        text = f"{shown}; predicted a {word} of {bar:g} or more"
        return Change(estimate, self.sign, bar, self.sign, text)


def with_wrong_way(finding: Finding, gains: Floats, design: Design, noise: float) -> Finding:
    """A mean can hide items that go the other way. `gains` are positive as predicted."""
    by_item = design.item_means(gains)
    least = max(noise, _NEGLIGIBLE_BESIDE_THE_MEAN * abs(by_item.mean()))
    count, total = int((by_item < -least).sum()), len(by_item)
    note = f"{count} of {total} items ({count / total:.0%}) moved the wrong way"
    finding = _with(finding, wrong_way={"count": count, "of": total})
    return replace(finding, notes=[*finding.notes, note])


def _moved_beyond(margin: float, changes: Floats, design: Design, alpha: float) -> dict[str, Any]:
    """No sample bounds a mean against rare large changes, but it does bound how many there are."""
    count = int((design.unit_means(np.abs(changes) > margin) > 0).sum())
    return {
        "count": count,
        "of": design.n_units,
        "noun": "groups" if design.grouped else "items",
        "at_most": share_at_most(count, design.n_units, alpha),
    }


def _with(finding: Finding, **details: Any) -> Finding:
    return replace(finding, details={**finding.details, **details})


def _no_path(setup: Setup) -> Unknown:
    reason = f"an edit at `{setup.where}` has no path to what the metric reads"
    return Unknown(reason, "edit earlier tokens or an earlier layer")


def _require_resolved(size: float, noise: float, bar: float, setup: Setup) -> None:
    if not (size > noise or noise < _NEGLIGIBLE * bar):
        dtype = setup.study.model.dtype
        raise Unknown(
            f"the effect, {number(size)}, is within the rounding noise of {dtype}, {number(noise)}",
            "predict a larger effect" if dtype == "float32" else "set `dtype: float32`",
        )
