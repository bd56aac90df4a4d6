"""A fitted direction's placebos: the same fit to labels that mean nothing, and the same edit.

Random directions are easy to beat. A placebo has all that fitting gives a direction, but for the
meaning of the labels.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch

from pytest_ei.errors import Unknown
from pytest_ei.runtime import discovery, fitting
from pytest_ei.runtime.controls import Control, Controls
from pytest_ei.runtime.effects import Effect, Trial
from pytest_ei.runtime.parts import Span
from pytest_ei.runtime.passes import Condition
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.data import Data
from pytest_ei.spec.targets import Fit
from pytest_ei.stats import classify
from pytest_ei.stats.design import Floats, finite

# A shuffle may leave the classes with no difference. After so many of those, there is no placebo.
_MOST_TRIES = 2000


@dataclass(frozen=True)
class Placebos:
    effect: Effect
    rule: Fit
    span: Span

    @classmethod
    def of(cls, trial: Trial) -> Placebos | None:
        rule, setup = trial.setup.target.fit_to_labels, trial.setup
        if rule is None or setup.readable_only or not isinstance(trial, Effect):
            return None
        (move,) = trial.moves
        return cls(trial, rule, move.part) if isinstance(move.part, Span) else None

    def shuffled(self) -> Controls:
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
        as_fitted = setup.study.setup.using(target=setup.target, fitting_seed=setup.fitting_seed)
        return discovery.resampled_discovery(as_fitted)

    def _shuffled_fits(self) -> Iterator[Floats]:
        on, rule = self._discovery(), self.rule
        classes = fitting.classes(on, self.span.site, rule)
        shuffles = classify.shuffles(classes.labels, classes.units, np.random.default_rng(on.seed))

        def fits() -> Iterator[Floats]:
            for labels in itertools.islice(shuffles, _MOST_TRIES):
                # With few groups, a shuffle can be the real division into classes.
                if len(set(zip(labels, classes.labels, strict=True))) > len(set(labels)):
                    with suppress(Unknown):
                        yield fitting.between_classes(classes.activations, labels, rule)

        return fits()

    def _edit(self, vectors: Floats) -> Condition:
        """As long as the real direction, so that a steering dose is the same for both."""
        (move,), real = self.effect.moves, self.span.vectors
        placebo = torch.tensor(vectors, dtype=real.dtype, device=real.device)
        span = replace(self.span, vectors=placebo * (real.norm() / placebo.norm()))
        (made,) = (
            move.recipe(self.effect.setup, [span]) if move.recipe else [replace(move, part=span)]
        )
        return [made.edit()]
