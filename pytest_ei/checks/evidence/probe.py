"""Whether a label can be read from the target, and could not be from an untrained model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from pytest_ei import stats
from pytest_ei.checks.evidence.base import Evidence, Measurement
from pytest_ei.checks.evidence.untrained import with_lead
from pytest_ei.errors import Unknown
from pytest_ei.frozen import Share, Text
from pytest_ei.spec.claims.checks import EVIDENCE
from pytest_ei.spec.data.items import Items
from pytest_ei.spec.models.model import Model
from pytest_ei.stats import classify
from pytest_ei.stats.classify import Labels
from pytest_ei.stats.design import MIN_ITEMS, Floats
from pytest_ei.verdict import Finding, Status, combine

if TYPE_CHECKING:
    from pytest_ei.runtime.discovery.untrained import Untrained
    from pytest_ei.runtime.parts import Units
    from pytest_ei.runtime.setup import Setup

_SHUFFLES = 999


@EVIDENCE.add
class Probe(Evidence):
    """Trained on the discovery split, and scored by balanced accuracy on the rest."""

    kind = "probe"
    family = "probe"
    quantity = "accuracy"
    is_share = True

    label: Text = "label"
    accuracy: Share | None = None
    over_untrained: PositiveFloat = 0.1
    untrained_copies: PositiveInt = 3

    @property
    def title(self) -> str:
        return f"probe for {self.label}"

    @property
    def floor(self) -> float | None:
        return self.accuracy or self.at_least

    @property
    def has_negatives(self) -> bool:
        return True

    @property
    def holds_out(self) -> bool:
        return True

    @property
    def needed_columns(self) -> tuple[str, ...]:
        return (self.label,)

    def untrained_needed(self, model: Model) -> bool:
        return self.at_most is None

    def mirrors(self, items: Items, rival: Self, their_items: Items) -> bool:
        """A probe reads the same classes equally well under any names."""
        if not (items.has(self.label) and their_items.has(rival.label)):
            return False
        if items.identities(["prompt"]) != their_items.identities(["prompt"]):
            return False
        own = [row.category(self.label) for row in items.rows]
        theirs = [row.category(rival.label) for row in their_items.rows]
        is_renamed = len(set(zip(own, theirs, strict=True))) == len(set(own)) == len(set(theirs))
        return is_renamed and own != theirs

    def measure(self, setup: Setup) -> Measurement:
        return self._scored(setup, self._predictions(setup))

    def alone(self, setup: Setup) -> Finding:
        return super().run(setup)

    def run(self, setup: Setup) -> Finding:
        from pytest_ei.runtime import features
        from pytest_ei.runtime.discovery.untrained import untrained_copies

        predicted = self._predictions(setup)
        measured = self._scored(setup, predicted)
        finding = self.judge(setup, measured)
        if self.at_most is not None or finding.status is Status.FAIL:
            return finding
        labels = features.labels(setup.on_held_out(), self.label)
        observed, shuffles = classify.shuffled_accuracies(
            predicted, labels, measured.design, seed=setup.claim.seed
        )
        rank = stats.rank_among(observed, shuffles, _SHUFFLES, setup.levels)
        shuffled = f"{rank.as_strong} of {len(rank.null)} label shuffles as accurate"
        finding = replace(
            finding,
            status=combine([finding.status, rank.status]),
            reason=f"{finding.reason}; {shuffled}",
            details={**finding.details, "p": rank.p},
        )
        copies = [
            self._scored(setup, self._predictions(setup, copy))
            for copy in untrained_copies(setup, self.untrained_copies, self._most_telling)
        ]
        return with_lead(
            finding, measured.values, copies, setup, needed=self.over_untrained, is_share=True
        )

    def _most_telling(self, site: Setup, copy: Untrained, part: Units) -> Sequence[int]:
        """The units whose variance lies most between the classes."""
        from pytest_ei.runtime import features

        x, labels = copy.coordinates(site), features.labels(site, self.label)
        between = np.var([x[labels == each].mean(axis=0) for each in np.unique(labels)], axis=0)
        shares = (between / np.maximum(x.var(axis=0), 1e-300)).reshape(-1, part.size)
        return np.argsort(-shares.sum(axis=1))[: len(part.units)].tolist()

    def _predictions(self, setup: Setup, untrained: Untrained | None = None) -> Labels:
        from pytest_ei.runtime import features
        from pytest_ei.runtime.discovery.pinned import on_pinned

        fitted_on = on_pinned(setup) if untrained is None else setup
        splits = fitted_on.on_discovery(), setup.on_held_out()
        known, tested = (features.labels(each, self.label) for each in splits)
        if unseen := sorted(set(tested) - set(known)):
            raise Unknown(f"no discovery item has the label `{unseen[0]}`", "add some")
        splits[1].design.require_enough()
        # A probe that has had too little to learn from is weak in any model, trained or not.
        if (count := splits[0].design.n_items) < MIN_ITEMS:
            raise Unknown(
                f"a probe learns from {count} distinct discovery items; {MIN_ITEMS} are needed",
                f"add {MIN_ITEMS - count} or more, or give `discovery` a file of its own",
            )
        setup.progress("training a probe")
        train: Floats
        if untrained is None:
            train, test = map(features.coordinates, splits)
        else:
            train, test = (untrained.coordinates(each) for each in splits)
        return classify.fit_probe(train, known).predict(test)

    def _scored(self, setup: Setup, predicted: Labels) -> Measurement:
        from pytest_ei.runtime import features

        tested = setup.on_held_out()
        labels, design = features.labels(tested, self.label), tested.design
        values = classify.class_balanced((predicted == labels).astype(float), labels, design)
        items = classify.effective_items(labels, design)
        estimate = classify.share(values, design, items=items, seed=setup.claim.seed)
        return replace(
            Measurement.of(tested, values, design, estimate), chance=1 / len(set(labels))
        )
