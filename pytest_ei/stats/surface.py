"""Classifiers that see only the surface of a text: its words, or its length.

Each function fits more than one, so that a baseline does not lose by the choice of a method.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pytest_ei.stats.alarms import Flags
from pytest_ei.stats.design import Floats

Terms = Sequence[Sequence[str]]  # for each row

_PENALTY = 0.3
_LEAF_SHARE = 0.05


def by_terms(known: Terms, present: Flags, tested: Terms) -> list[Floats]:
    """Logistic regressions on which terms occur. The sparse one finds a few keywords among many."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression

    counter = CountVectorizer(analyzer=list, binary=True, dtype=np.float64)
    train, test = counter.fit_transform(known), counter.transform(tested)
    fits = (
        LogisticRegression(alpha=_PENALTY, class_weight="balanced", max_iter=1000, **form)
        for form in ({}, {"l1_ratio": 1, "solver": "newton-cd"})
    )
    return [fit.fit(train, present).decision_function(test) for fit in fits]


def by_lengths(known: Floats, present: Flags, tested: Floats) -> list[Floats]:
    """Each length either way round, and a tree, which can also pick out a range of lengths."""
    from sklearn.tree import DecisionTreeClassifier

    tree = DecisionTreeClassifier(
        min_samples_leaf=_LEAF_SHARE, class_weight="balanced", random_state=0
    )
    chance = tree.fit(known, present).predict_proba(tested)[:, 1]
    return [np.asarray(chance), *tested.T, *-tested.T]
