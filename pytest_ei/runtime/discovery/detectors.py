"""Fits a monitor's linear score on the discovery split."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from pytest_ei.errors import ClaimError, NoSuchPartError, Unknown
from pytest_ei.files.probe_file import ProbeFile
from pytest_ei.runtime import features
from pytest_ei.runtime.discovery.fitting import at_its_tokens, between_classes
from pytest_ei.runtime.features import Pool
from pytest_ei.runtime.parts import Part, Whole
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.claims.targets import Fit
from pytest_ei.stats import split
from pytest_ei.stats.alarms import Flags
from pytest_ei.stats.classify import fit_probe
from pytest_ei.stats.design import Floats, finite

_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Detector:
    """A linear score of a target's coordinates. It holds no model, so it can be used on another."""

    weights: Floats
    bias: float

    def scores(self, setup: Setup, pool: Pool, parts: Sequence[Part] | None = None) -> Floats:
        return finite(features.pooled(setup, self.weights, pool, parts) + self.bias)

    def at_site(self, setup: Setup) -> Floats:
        """The same weights, for the whole site's activation."""
        part, *others = setup.parts
        if others or part.is_sparse:
            raise ClaimError(
                "only a probe that is linear in one site can be written to a file, and this one "
                f"reads {setup.target.label}; monitor a `layer` or a `direction`"
            )
        weights = torch.tensor(self.weights, dtype=torch.float32, device=setup.subject.device)
        return part.embed(weights).double().cpu().numpy()


Fitter = Callable[[Flags], Detector]  # from which rows it may learn


def from_file(setup: Setup, probe: ProbeFile, name: str) -> Detector:
    part, *others = setup.parts
    site = probe.about.get("site")
    if others or not part.is_whole or site not in (None, part.site):
        raise ClaimError(
            f"{name} reads the whole of {f'`{site}`' if site else 'one site'}, and the target is "
            f"{setup.target.label}; write `target: {{layer: {site or 'SITE'}}}`"
        )
    if len(probe.weight) != part.width:
        raise NoSuchPartError(
            f"{name} has {len(probe.weight)} weights, and `{part.site}` is {part.width} wide; "
            "name the model and the site for which it was made"
        )
    return Detector(probe.weight, probe.bias)


def of_target(
    setup: Setup, classes: Callable[[], Flags], label: str, pool: Pool
) -> tuple[Detector, Floats | None]:
    """The detector; and if it learned from these rows, each one's score by a fit without it.

    A probe parts the rows that it has learned from far better than any others, so a threshold
    that is chosen on their own scores would not hold.
    """
    x = finite(features.pooled_coordinates(setup, pool))
    part = setup.parts[0]
    if x.shape[1] == 1 and not setup.target.is_fitted:
        length = float(part.span.vectors.norm()) if part.span else 1.0
        return Detector(np.array([length]), 0.0), None
    present = classes()
    if x.shape[1] > 1:
        fit = partial(_logistic, x, present)
        return fit(np.ones_like(present)), _out_of_fold(setup, setup.parts, present, pool, fit)
    detector = _oriented(np.ones(1), x, present)
    if (rule := setup.target.fit_to_labels) is None or rule.label != label:
        return detector, None
    whole = [Whole(setup.subject, part.site)]
    means = finite(features.coordinates(at_its_tokens(setup, rule), whole))
    fit = partial(_by_rule, rule, means, features.pooled_coordinates(setup, pool, whole), present)
    return detector, _out_of_fold(setup, whole, present, pool, fit)


def _logistic(x: Floats, present: Flags, rows: Flags) -> Detector:
    probe = fit_probe(x[rows], present[rows])
    return Detector(probe.weights[0], float(probe.bias[0]))


def _by_rule(rule: Fit, means: Floats, x: Floats, present: Flags, rows: Flags) -> Detector:
    (vector,) = between_classes(means[rows], present[rows], rule)
    return _oriented(vector / np.linalg.norm(vector), x[rows], present[rows])


def _oriented(unit: Floats, x: Floats, present: Flags) -> Detector:
    """It points to the positives, and is 0 midway between the classes."""
    high, low = (float(x[rows].mean(axis=0) @ unit) for rows in (present, ~present))
    sign = 1 if high >= low else -1
    return Detector(sign * unit, -sign * (high + low) / 2)


def _out_of_fold(
    setup: Setup, parts: Sequence[Part], present: Flags, pool: Pool, fit: Fitter
) -> Floats:
    folds, scores = _folds(setup, present), np.empty(len(present))
    for number, fold in enumerate(np.unique(folds), 1):
        setup.progress(f"choosing a threshold, fold {number} of {_FOLDS}")
        scores[folds == fold] = fit(folds != fold).scores(setup, pool, parts)[folds == fold]
    return scores


def _folds(setup: Setup, present: Flags) -> NDArray[np.intp]:
    """By groups, or by items where one group holds all of a class."""
    by_item = [{str(item)} for item in setup.design.item_of_row]
    for ties in (setup.study.ties(setup.items), by_item):
        folds = split(ties, [1] * _FOLDS, seed=setup.claim.seed)
        if all(len(set(folds[rows])) > 1 for rows in (present, ~present)):
            return folds
    raise Unknown("a class has too few discovery items to choose a threshold on", "add some")
