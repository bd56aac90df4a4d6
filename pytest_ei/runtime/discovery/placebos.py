"""A direction's placebos: directions that mean nothing, each edited as the real one is.

Controls borrow the target's own change, item by item. A placebo makes its own, as a direction that
was found by chance would: by the same fit to shuffled labels, or for a given one, by a draw.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from pytest_ei.errors import Unknown
from pytest_ei.runtime.discovery import fitting
from pytest_ei.runtime.engine.passes import Condition
from pytest_ei.runtime.interventions.controls import Control, Controls, LookAlikes
from pytest_ei.runtime.interventions.effects import Effect, Trial
from pytest_ei.runtime.moves import Intervention
from pytest_ei.runtime.parts import Span
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.claims.metric import metric_of
from pytest_ei.spec.claims.targets import Fit
from pytest_ei.spec.data.declared import Data
from pytest_ei.spec.site import Site
from pytest_ei.stats import classify
from pytest_ei.stats.design import Floats, finite

# A shuffle may leave the classes with no difference. After so many of those, there is no placebo.
_MOST_TRIES = 2000


def placebos_of(trial: Trial) -> FittedPlacebos | DrawnPlacebos | None:
    setup = trial.setup
    if not (setup.target.has_placebos and isinstance(trial, Effect)) or setup.readable_only:
        return None
    if not all(each.part.span for each in trial.interventions):
        return None
    if rule := setup.target.fit_to_labels:
        return FittedPlacebos(trial, rule)
    if trial.is_divergence_from_itself:  # any edit raises it, so controls are at no disadvantage
        return None
    onward = trial.interventions[0].onward
    # The controls of an added vector are its placebos already, and generating them twice is slow.
    if metric_of(setup.measure).is_generated and onward and onward.is_constant:
        return None
    like = LookAlikes(trial.templates_of(trial.interventions))
    varies_elsewhere = torch.linalg.matrix_rank(like.spreads[-1]) > len(like.spans[0].vectors)
    return DrawnPlacebos(trial, like) if varies_elsewhere else None


def _spans(effect: Effect) -> list[Span]:
    return [cast(Span, each.part) for each in effect.interventions]


def _moved(effect: Effect, directions: Sequence[Tensor]) -> list[Intervention]:
    """One for each layer. As long as the real direction, so that a dose is the same for both."""
    spans = [
        replace(real, vectors=vectors * (real.vectors.norm() / vectors.norm()))
        for real, vectors in zip(_spans(effect), directions, strict=True)
    ]
    if recipe := effect.interventions[0].recipe:
        return recipe(effect.setup, spans)
    return [
        replace(each, part=span) for each, span in zip(effect.interventions, spans, strict=True)
    ]


@dataclass(frozen=True)
class DrawnPlacebos:
    effect: Effect
    like: LookAlikes

    def controls(self) -> Controls:
        rng = np.random.default_rng([self.effect.setup.seed, 1])
        whole = self._size(self.effect.interventions)

        def draws() -> Iterator[Control]:
            for _ in range(_MOST_TRIES):
                placebo = _moved(self.effect, self.like.drawn(rng))
                if (size := float(self._size(placebo) / whole)) > 0:
                    yield Control([each.edit() for each in placebo], size)

        return Controls("the same edit of random directions", draws())

    def _size(self, made: Sequence[Intervention]) -> Tensor:
        pairs = zip(self.like.templates, made, strict=True)
        sizes = [replace(clean, intervention=each).size(each.part) for clean, each in pairs]
        return torch.stack(sizes).sum()

    def unrelated(self) -> dict[str, Floats]:
        return {}


@dataclass(frozen=True)
class FittedPlacebos:
    effect: Effect
    rule: Fit

    def controls(self) -> Controls:
        setup = self.effect.setup
        # The predictions and repeats that test one fit share its placebos.
        key = "placebos", setup.target, setup.fitting_seed
        fits = setup.study.once(key, lambda: list(itertools.tee(self._shuffled_fits(), 1)))
        fits[0], own = itertools.tee(fits[0])
        return Controls("the same fit to shuffled labels", (Control(self._edit(v)) for v in own))

    def unrelated(self) -> dict[str, Floats]:
        """The metric per row, under the placebo of each contrast that the author names."""
        found = {}
        for contrast in self.rule.placebos:
            on, rule = self._discovery(), self.rule.but(placebos=())
            if isinstance(contrast, Data):
                on = on.using(given_items=on.study.items(contrast))
                name, rule = contrast.name, rule.but(label="label")
            else:
                name, rule = f"`{contrast}`", rule.but(label=contrast)
            by_site = fitting.classes(on, self._sites, rule)
            vectors = [
                fitting.between_classes(x, by_site.labels, rule) for x in by_site.activations
            ]
            found[name] = finite(self.effect.values_under([self._edit(vectors)])[0])
        return found

    @property
    def _sites(self) -> list[Site]:
        """Where the rule is applied."""
        spans = _spans(self.effect)
        if (layering := spans[0].layering) and layering.is_shared:
            return [layering.site]
        return [span.site for span in spans]

    def _discovery(self) -> Setup:
        setup = self.effect.setup
        as_fitted = Setup.of(setup.study.pinned).using(
            target=setup.target, fitting_seed=setup.fitting_seed
        )
        return as_fitted.on_resampled_discovery()

    def _shuffled_fits(self) -> Iterator[list[Floats]]:
        on, rule = self._discovery(), self.rule
        classes = fitting.classes(on, self._sites, rule)
        shuffles = classify.shuffles(classes.labels, classes.units, np.random.default_rng(on.seed))
        # By chance a shuffle keeps some of the real difference between the classes. Where that
        # outweighs all else, each placebo would be the real direction again.
        within_classes = [x.copy() for x in classes.activations]
        for x, label in itertools.product(within_classes, np.unique(classes.labels)):
            rows = classes.labels == label
            x[rows] -= x[rows].mean(axis=0)

        def fits() -> Iterator[list[Floats]]:
            for labels in itertools.islice(shuffles, _MOST_TRIES):
                with suppress(Unknown):
                    yield [fitting.between_classes(x, labels, rule) for x in within_classes]

        return fits()

    def _edit(self, by_site: Sequence[Floats]) -> Condition:
        pairs = zip(_spans(self.effect), itertools.cycle(by_site))
        directions = [span.vectors.new_tensor(vectors) for span, vectors in pairs]
        return [each.edit() for each in _moved(self.effect, directions)]
