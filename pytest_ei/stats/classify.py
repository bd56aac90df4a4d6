"""How well scores and probes separate classes, as per-row values that average to the result."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_ei.stats.design import Design, Floats, finite
from pytest_ei.stats.intervals import Estimate, Interval, mean

Labels = NDArray[Any]


@dataclass(frozen=True)
class Probe:
    """A linear classifier, as `fit_probe` makes it."""

    classes: Labels
    weights: Floats  # [classes, features], or one row that points to the second of two classes
    bias: Floats

    def predict(self, features: Floats) -> Labels:
        scores = finite(features) @ self.weights.T + self.bias
        chosen = (scores[:, 0] > 0).astype(int) if len(self.weights) == 1 else scores.argmax(axis=1)
        return self.classes[chosen]


def fit_probe(features: Floats, labels: Labels) -> Probe:
    """Class-balanced logistic regression, with its weights in the features' own units."""
    from sklearn.linear_model import LogisticRegression

    centre = finite(features).mean(axis=0)
    # One scale for all features keeps the probe the same under a rotation of the basis.
    scale = float(np.sqrt(features.var(axis=0).mean())) or 1.0
    fitted = LogisticRegression(class_weight="balanced", max_iter=2000)
    fitted.fit((features - centre) / scale, labels)
    weights = fitted.coef_ / scale
    return Probe(fitted.classes_, weights, fitted.intercept_ - weights @ centre)


def placements(scores: Floats, others: Floats, weights: Floats) -> Floats:
    """For each score, the weighted share of `others` below it, with ties as half."""
    order = np.argsort(finite(others))
    below = np.concatenate([[0], np.cumsum(weights[order])]) / weights.sum()
    left, right = (
        np.searchsorted(others[order], finite(scores), side) for side in ("left", "right")
    )
    return (below[left] + below[right]) / 2


def class_balanced(values: Floats, labels: Labels, design: Design, *, influence: int = 1) -> Floats:
    """Per-row values whose mean, and its error, are those of the average of the class means.

    `influence` is 2 for placements, where each class's mean is the whole of the estimate.
    """
    weights = design.row_weights()
    classes = np.unique(labels, return_inverse=True)[1]
    shares = np.bincount(classes, weights)
    means = np.bincount(classes, weights * values) / shares
    return means.mean() + influence * (values - means[classes]) / (shares[classes] * len(shares))


def share(values: Floats, design: Design, *, items: float, seed: int = 0) -> Estimate:
    """A mean in [0, 1], no surer than Wilson's interval: a perfect score has no variance."""
    estimate = mean(values, design, seed=seed)
    return estimate.no_narrower_than(wilson(estimate.value, items)).clipped(0, 1)


def difference_of_shares(differences: Floats, design: Design, *, seed: int = 0) -> Estimate:
    """A paired difference of shares, allowing for a disagreement that was not seen."""
    estimate = mean(differences, design, seed=seed)

    def unseen(alpha: float) -> Interval:
        margin = wilson(0, design.n_items)(alpha)[1]
        return estimate.value - margin, estimate.value + margin

    return estimate.no_narrower_than(unseen).clipped(-1, 1)


def effective_items(labels: Labels, design: Design) -> float:
    """How many balanced items would estimate the average of the class means as well."""
    counts = [len(set(design.item_of_row[labels == label])) for label in np.unique(labels)]
    return len(counts) ** 2 / sum(1 / count for count in counts)


def balanced_accuracy(predicted: Labels, labels: Labels) -> float:
    return float(np.mean([(predicted[labels == c] == c).mean() for c in np.unique(labels)]))


def shuffled_accuracies(
    predicted: Labels, labels: Labels, design: Design, *, seed: int = 0
) -> tuple[float, Iterator[float]]:
    """The balanced accuracy, and endless draws of it with the labels shuffled."""
    rows = np.unique(design.item_of_row, return_index=True)[1]
    predicted, labels = predicted[rows], labels[rows]
    draws = shuffles(labels, design.unit_of_item, np.random.default_rng(seed))
    return balanced_accuracy(predicted, labels), (balanced_accuracy(predicted, d) for d in draws)


def shuffles(labels: Labels, units: NDArray[np.intp], rng: np.random.Generator) -> Iterator[Labels]:
    """Endless. Labels move within units where they vary there, and otherwise with whole units."""
    unit_labels = labels[np.unique(units, return_index=True)[1]]
    whole_units = bool((unit_labels[units] == labels).all())
    by_unit = np.argsort(units, kind="stable")
    while True:
        if whole_units:
            yield rng.permutation(unit_labels)[units]
        else:
            shuffled = labels.copy()
            shuffled[by_unit] = labels[np.lexsort((rng.random(len(units)), units))]
            yield shuffled


def wilson(proportion: float, count: float) -> Callable[[float], Interval]:
    """Wilson's score interval for a proportion of `count` trials."""
    from scipy.special import ndtri

    def interval(alpha: float) -> Interval:
        pad = float(ndtri(1 - alpha)) ** 2 / count
        margin = math.sqrt(pad * max(proportion * (1 - proportion), 0) + pad**2 / 4)
        centre = proportion + pad / 2
        return (centre - margin) / (1 + pad), (centre + margin) / (1 + pad)

    return interval


def auroc_values(scores: Floats, present: NDArray[np.bool_], design: Design) -> Floats:
    """Per-row values whose mean is the AUROC of the rows where the construct is `present`."""
    weights, placed = design.row_weights(), np.empty(len(scores))
    for rows, sign in ((present, 1), (~present, -1)):
        placed[rows] = placements(sign * scores[rows], sign * scores[~rows], weights[~rows])
    return class_balanced(placed, present, design, influence=2)
