"""Whether the target works as an alarm: its recall, at a bounded rate of false alarms."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import model_validator

from pytest_ei.checks.evidence import baselines, classes, rates
from pytest_ei.checks.evidence.base import Evidence, Measurement
from pytest_ei.checks.evidence.baselines import Baseline
from pytest_ei.checks.evidence.rates import Bound, Part
from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.files.probe_file import ProbeFile, read_probe
from pytest_ei.frozen import AnyCase, OneOrMore, Share, Text
from pytest_ei.runtime import splits
from pytest_ei.spec.claims.checks import EVIDENCE, Rival
from pytest_ei.spec.data.items import Items
from pytest_ei.stats import Design, Levels, alarms
from pytest_ei.stats.alarms import Flags, Scores
from pytest_ei.stats.design import MIN_ITEMS, Floats
from pytest_ei.stats.phrases import counts
from pytest_ei.verdict import Finding, combine

if TYPE_CHECKING:
    from pytest_ei.runtime.discovery.detectors import Detector
    from pytest_ei.runtime.features import Pool
    from pytest_ei.runtime.setup import Setup
    from pytest_ei.runtime.study import Study

_FEWEST_OF_A_CLASS = MIN_ITEMS // 2


@dataclass(frozen=True)
class Alarm:
    """All that is fixed before a tested item is seen. It sounds above its threshold."""

    detector: Detector
    pool: Pool
    threshold: float
    # If the threshold was chosen: for each bound that had a say, the discovery items of its class.
    chosen_on: dict[Bound, Design] | None = None


@EVIDENCE.add
class Monitor(Evidence):
    """A target with one coordinate is its own score. On any other, a probe is fitted or read."""

    kind = "monitor"
    family = "probe"
    quantity = "recall"
    is_share = True

    recall: Share | None = None
    false_alarms: Share | None = None
    label: Text = "label"
    present: Text | None = None  # by default 1, in a column of 0 and 1
    pool: Annotated[Literal["last", "mean", "max"], AnyCase] | None = None
    threshold: float | None = None
    probe: Path | None = None
    baselines: Annotated[tuple[Baseline, ...], OneOrMore] = ("text", "length")
    over_baselines: Share = 0.05

    @model_validator(mode="before")
    @classmethod
    def _its_own_bars(cls, keys: Any) -> Any:
        if keys.get("at_least") or keys.get("at_most") or keys.get("cases") == "negative":
            raise ValueError(
                "a monitor's bars are `recall` and `false_alarms`, and its negative cases are the "
                "rows whose label is 0"
            )
        return keys

    @property
    def title(self) -> str:
        return f"monitor for {self.label}"

    @property
    def floor(self) -> float | None:
        return self.recall

    @property
    def missing_key(self) -> str | None:
        return next((key for key in ("recall", "false_alarms") if not getattr(self, key)), None)

    @property
    def has_negatives(self) -> bool:
        return True

    @property
    def holds_out(self) -> bool:
        return True

    @property
    def is_an_alarm(self) -> bool:
        return True

    @property
    def needed_columns(self) -> tuple[str, ...]:
        return (self.label,)

    @property
    def built_in_rivals(self) -> tuple[str, ...]:
        return tuple(f"the {name} alone" for name in self.baselines)

    @property
    def _bounds(self) -> tuple[Bound, Bound]:
        assert self.recall is not None
        assert self.false_alarms is not None
        return Bound.on_recall(self.recall), Bound.on_false_alarms(self.false_alarms)

    def sides(self, items: Items) -> list[tuple[Hashable, Hashable]]:
        return classes.sides(items, self.label, self.present)

    def in_another_model(self) -> Self:
        return self.but(threshold=None, probe=None)

    def as_rival(self, rival: Rival) -> Self:
        """A probe's file and a threshold belong to the claim's own target, tokens and classes."""
        assert rival.measure is not None
        if rival.target or rival.measure.model_fields_set - {"data"}:
            return Evidence.as_rival(self.in_another_model(), rival)
        return super().as_rival(rival)

    def require_enough(self, design: Any) -> None:
        """Each class has a number of its own, which `require_sample` gives."""

    def require_sample(self, items: Items, design: Design, alpha: float) -> None:
        for bound, own in reversed(self._by_class(items, design).items()):
            if short := bound.shortfall(own, alpha):
                raise Unknown(*short)

    def what_its_sample_allows(self, items: Items, design: Design, alpha: float) -> str:
        allowed = (
            f"{max(alarms.errors_allowed(own.n_units, bound.errors(bound.bar), alpha), 0)} "
            f"of {bound.units(own.n_units, own)}"
            for bound, own in self._by_class(items, design).items()
        )
        return f"it passes with errors on at most {' and '.join(allowed)}"

    def require_runnable(self, study: Study) -> None:
        file, target = self._file(study), study.claim.target
        at = self.at or (target.node(self.node) if self.node else target).windows[0]
        self._pool(at, study.items(self.data), file)
        if self.baselines or self._given_threshold(file) is None:
            self._classes_to_learn(splits.set_aside(study, Items.ties))

    def measure(self, setup: Setup) -> Measurement:
        alarm, tested = self.alarm(setup), setup.on_held_out()
        present = self._present(tested.items)
        if not present.any():
            raise Unknown(f"{tested.items.name} has no positives", "add some")
        positives = Scores.of(alarm.detector.scores(tested, alarm.pool), tested.design, present)
        prompts = tuple(tested.items.only(present).identities(["prompt"]))
        caught, recall = positives.above(alarm.threshold), positives.rate(alarm.threshold)
        return Measurement(caught, positives.design, recall, prompts)

    def alone(self, setup: Setup) -> Finding:
        return self.but(baselines=()).run(setup)

    def run(self, setup: Setup) -> Finding:
        alarm, tested = self.alarm(setup), setup.on_held_out()
        present, design = self._present(tested.items), tested.design
        scores = alarm.detector.scores(tested, alarm.pool)
        sides = [Scores.of(scores, design, rows) for rows in (present, ~present)]
        # Either bound, or any baseline, can fail it.
        levels = Levels(setup.levels.alpha, setup.levels.checks * (2 + len(self.baselines)))
        # On new weights it is the deployed threshold that is judged, however it was chosen.
        deployed = alarm if setup.study.pinned is setup.study else replace(alarm, chosen_on=None)
        recall, false_alarms = (
            _fair_to_the_threshold(
                bound.judge(side, alarm.threshold, levels), bound, deployed, levels
            )
            for bound, side in zip(self._bounds, sides, strict=True)
        )
        caught = sides[0].above(alarm.threshold)
        leads, notes = self._leads(setup, present, caught, levels)
        parts = [recall, false_alarms, *leads.values()]
        status = combine(part.status for part in parts)
        steps = (p.next_step for p in (false_alarms, *parts) if p.status is status and p.next_step)
        found: dict[str, Any] = {
            "threshold": alarm.threshold,
            "chosen": alarm.chosen_on is not None,
            "pool": alarm.pool,
            "recall": recall.details,
            "false_alarms": false_alarms.details,
            "baselines": {name: lead.details for name, lead in leads.items()},
            "scores": rates.histogram(sides[1], sides[0]),
        }
        if present.any() and not present.all():
            found["auroc"] = rates.auroc(scores, present, design)
            found["roc"] = rates.roc(scores, present, design)
        details = {
            "family": self.family,
            "bar": self.recall,
            "rows": [row.number for row in tested.items.rows],
            "by_unit": sides[0].design.unit_means(caught) if present.any() else [],
            "monitor": found,
        }
        return Finding(
            self.kind,
            status,
            "; ".join(part.reason for part in parts),
            next_step=next(steps, ""),
            notes=[_how_fixed(alarm), *notes],
            estimate=recall.details["estimate"],
            interval=recall.details["interval"],
            values=scores.tolist(),
            details=counts(design) | details,
        )

    def alarm(self, setup: Setup) -> Alarm:
        """The same for any tested items, and for any weights that stand in for the pinned ones."""
        from pytest_ei.runtime.discovery.pinned import on_pinned

        pinned = on_pinned(setup)
        keys = self.but(data=None, cases="typical", baselines=())
        key = "alarm", keys, setup.target, setup.at, setup.bos, setup.fitting_seed, setup.basis
        return pinned.study.once((*key, setup.off), partial(self._fit, pinned))

    def exported(self, setup: Setup) -> ProbeFile:
        alarm, tested = self.alarm(setup), setup.on_held_out()
        setup = setup.on_resampled_discovery()
        weight, (part,) = alarm.detector.at_site(setup), setup.parts
        if alarm.pool != "last" and any(map(_has_huge_tokens, (setup, tested))):
            raise ClaimError(
                f"at `{part.site}` some tokens have a huge norm, and the test left them out of the "
                "pool; the exported probe would not, and could sound on every text. Monitor "
                "another layer, or tokens that do not include those"
            )
        about = {"site": str(part.site), "at": setup.places(part).at, "pool": alarm.pool}
        about |= {"model": setup.subject.name, "bos": str(setup.uses_bos).lower()}
        return ProbeFile(weight, alarm.detector.bias, alarm.threshold, about)

    def _fit(self, setup: Setup) -> Alarm:
        from pytest_ei.runtime.discovery import detectors

        file, discovery = self._file(setup.study), setup.on_resampled_discovery()
        pool = self._pool(discovery.places(discovery.parts[0]).at, discovery.items, file)
        threshold = self._given_threshold(file)
        if file:
            bos = str(setup.uses_bos).lower()
            if self.threshold is None and file.about.get("bos", bos) != bos:
                raise ClaimError(
                    f"the threshold in {self.probe} is for `bos: {file.about['bos']}`; set that on "
                    "the model, or give a `threshold`"
                )
            detector, scores = detectors.from_file(discovery, file, str(self.probe)), None
        else:
            setup.progress("fitting the monitor")
            learn = partial(self._classes_to_learn, discovery.items)
            detector, scores = detectors.of_target(discovery, learn, self.label, pool)
        if threshold is not None:
            return Alarm(detector, pool, threshold)
        present = self._classes_to_learn(discovery.items)
        scores = detector.scores(discovery, pool) if scores is None else scores
        positives, negatives = (Scores.of(scores, discovery.design, r) for r in (present, ~present))
        recall, false_alarms = self._bounds
        lowest, highest = alarms.threshold_range(
            negatives, positives, recall.bar, false_alarms.bar, setup.claim.alpha
        )
        chosen_on = {false_alarms: negatives.design}
        if highest > lowest:  # else the positives had no say
            chosen_on[recall] = positives.design
        return Alarm(detector, pool, alarms.with_room(lowest, highest), chosen_on)

    def _leads(
        self, setup: Setup, present: Flags, caught: Floats, levels: Levels
    ) -> tuple[dict[str, Part], list[str]]:
        """By baseline, and notes. With too few tested items, no baseline has a sound threshold."""
        tested, leads, notes = setup.on_held_out(), dict[str, Part](), list[str]()
        by_class = self._by_class(tested.items, tested.design).items()
        if not self.baselines or any(bound.shortfall(own, levels.alpha) for bound, own in by_class):
            return {}, []
        discovery = setup.on_resampled_discovery()
        known = self._classes_to_learn(discovery.items)
        for name in self.baselines:
            setup.progress(f"fitting a classifier to the {name} alone")
            if not (candidates := baselines.scores(name, discovery, known, tested)):
                notes.append("not compared with the text: give the stored arrays' rows a `text`")
                continue
            leads[name] = rates.lead_over(
                name,
                candidates,
                present,
                tested.design,
                caught=caught,
                false_alarms=self._bounds[1].bar,
                needed=self.over_baselines,
                levels=levels,
                seed=setup.claim.seed,
            )
        return leads, notes

    def _file(self, study: Study) -> ProbeFile | None:
        return read_probe(study.paths.find(self.probe), str(self.probe)) if self.probe else None

    def _given_threshold(self, file: ProbeFile | None) -> float | None:
        return file.threshold if file and self.threshold is None else self.threshold

    def _pool(self, at: str, items: Items, file: ProbeFile | None) -> Pool:
        about = file.about if file else {}
        # Nothing is generated for a monitor, so a response is only the prompt's last token.
        is_one_token = at == "last" or (at == "response" and not items.has(at))
        if is_one_token and self.pool in ("mean", "max"):
            raise ClaimError(
                f"`pool: {self.pool}` is over the target's tokens, and `at: {at}` reads only "
                "the last; give the target `at: all`, or a role such as `at: assistant`"
            )
        usual = "last" if is_one_token else "mean"
        pool = self.but(pool=self.pool or about.get("pool", usual)).pool
        assert pool is not None
        if self.threshold is None:
            for key, used in (("at", at), ("pool", pool)):
                if about.get(key, used) != used:
                    raise ClaimError(
                        f"the threshold in {self.probe} is for `{key}: {about[key]}`, and the "
                        f"claim has `{key}: {used}`; change that, or give a `threshold`"
                    )
        return pool

    def _present(self, items: Items) -> Flags:
        if not items.has(self.label):
            advice = "add it, or name yours under `columns`"
            raise Unknown(f"{items.name} has no `{self.label}`", advice)
        return np.array(classes.marks(items, self.label, self.present, any_needed=False))

    def _by_class(self, items: Items, design: Design) -> dict[Bound, Design]:
        present = self._present(items)
        sides = zip(self._bounds, (present, ~present), strict=True)
        return {bound: alarms.design_of_rows(design, rows) for bound, rows in sides}

    def _classes_to_learn(self, items: Items) -> Flags:
        present, prompts = self._present(items), np.array(items.identities(["prompt"]))
        if self.present:
            classes.marks(items, self.label, self.present)  # a misspelt class is bad input
        for noun, rows in (("positives", present), ("negatives", ~present)):
            if (count := len(set(prompts[rows]))) < _FEWEST_OF_A_CLASS:
                raise Unknown(
                    f"the discovery items hold {count} distinct {noun}; "
                    f"{_FEWEST_OF_A_CLASS} are needed to learn from",
                    f"add {_FEWEST_OF_A_CLASS - count} or more",
                )
        return present


def _has_huge_tokens(setup: Setup) -> bool:
    (seen,), (part,) = setup.sites_of(setup.parts), setup.parts
    return int(seen.ordinary.sum()) < sum(map(len, setup.places(part).own))


def _fair_to_the_threshold(part: Part, bound: Bound, alarm: Alarm, levels: Levels) -> Part:
    """A threshold that was placed on too few items may miss a bound that a better one meets."""
    design = (alarm.chosen_on or {}).get(bound)
    if design is None or design.n_units >= (needed := bound.needed(design, levels.alpha)):
        return part
    reason = f"the threshold was chosen on {bound.units(design.n_units, design)}"
    return rates.unsettled(part, reason, f"give `discovery` {needed} or more, or a `threshold`")


def _how_fixed(alarm: Alarm) -> str:
    how = "given" if alarm.chosen_on is None else "chosen on the discovery items"
    score = "score" if alarm.pool == "last" else f"{alarm.pool} score"
    return f"it sounds where the {score} is above {alarm.threshold:.4g}, as {how}"
