"""A direction's placebos: directions that mean nothing, each edited as the real one is.

Controls borrow the target's own change, item by item. A placebo makes its own, as a direction that
was found by chance would: by the same fit to shuffled labels, or for a given one, by a draw.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pytest_ei.errors import Unknown
from pytest_ei.runtime.discovery import fitting
from pytest_ei.runtime.engine.passes import Condition
from pytest_ei.runtime.interventions.controls import Control, Controls
from pytest_ei.runtime.interventions.effects import Effect, Trial
from pytest_ei.runtime.moves import Intervention
from pytest_ei.runtime.parts import Span
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.claims.targets import Fit
from pytest_ei.spec.data.declared import Data
from pytest_ei.stats import classify
from pytest_ei.stats.design import Floats, finite

# A shuffle may leave the classes with no difference. After so many of those, there is no placebo.
_MOST_TRIES = 2000


def placebos_of(trial: Trial) -> FittedPlacebos | DrawnPlacebos | None:
    setup = trial.setup
    if not (setup.target.has_placebos and isinstance(trial, Effect)) or setup.readable_only:
        return None
    if (span := trial.interventions[0].part.span) is None:
        return None
    if rule := setup.target.fit_to_labels:
        return FittedPlacebos(trial, span, rule)
    if trial.is_divergence_from_itself:  # any edit raises it, so controls are at no disadvantage
        return None
    (clean,) = trial.templates_of(trial.interventions)
    varies_elsewhere = torch.linalg.matrix_rank(clean.spread) > len(span.vectors)
    return DrawnPlacebos(trial, span) if varies_elsewhere else None


def _moved(effect: Effect, real: Span, vectors: Tensor) -> Intervention:
    """As long as the real direction, so that a steering dose is the same for both."""
    (intervention,) = effect.interventions
    span = replace(real, vectors=vectors * (real.vectors.norm() / vectors.norm()))
    if intervention.recipe:
        return intervention.recipe(effect.setup, [span])[0]
    return replace(intervention, part=span)


@dataclass(frozen=True)
class DrawnPlacebos:
    effect: Effect
    span: Span

    def controls(self) -> Controls:
        (clean,), span = self.effect.templates_of(self.effect.interventions), self.span
        rng, whole = np.random.default_rng([self.effect.setup.seed, 1]), clean.size(span)

        def draws() -> Iterator[Control]:
            for _ in range(_MOST_TRIES):
                placebo = _moved(self.effect, span, clean.drawn_like(span, len(span.vectors), rng))
                size = float(replace(clean, intervention=placebo).size(placebo.part) / whole)
                if size > 0:
                    yield Control([placebo.edit()], size)

        return Controls("the same edit of random directions", draws())

    def unrelated(self) -> dict[str, Floats]:
        return {}


@dataclass(frozen=True)
class FittedPlacebos:
    effect: Effect
    span: Span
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
            classes = fitting.classes(on, self.span.site, rule)
            vectors = fitting.between_classes(classes.activations, classes.labels, rule)
            found[name] = finite(self.effect.values_under([self._edit(vectors)])[0])
        return found

    def _discovery(self) -> Setup:
        setup = self.effect.setup
        as_fitted = Setup.of(setup.study.pinned).using(
            target=setup.target, fitting_seed=setup.fitting_seed
        )
        return as_fitted.on_resampled_discovery()

    def _shuffled_fits(self) -> Iterator[Floats]:
        on, rule = self._discovery(), self.rule
        classes = fitting.classes(on, self.span.site, rule)
        shuffles = classify.shuffles(classes.labels, classes.units, np.random.default_rng(on.seed))
        # By chance a shuffle keeps some of the real difference between the classes. Where that
        # outweighs all else, each placebo would be the real direction again.
        within_classes = classes.activations.copy()
        for label in np.unique(classes.labels):
            rows = classes.labels == label
            within_classes[rows] -= within_classes[rows].mean(axis=0)

        def fits() -> Iterator[Floats]:
            for labels in itertools.islice(shuffles, _MOST_TRIES):
                with suppress(Unknown):
                    yield fitting.between_classes(within_classes, labels, rule)

        return fits()

    def _edit(self, vectors: Floats) -> Condition:
        return [_moved(self.effect, self.span, self.span.vectors.new_tensor(vectors)).edit()]
