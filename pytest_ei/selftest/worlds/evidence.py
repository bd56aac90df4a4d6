"""Worlds for the kinds of evidence that read one activation or one head."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.special import expit
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from pytest_ei.selftest.chains import CLASS, FIRST_ITEM, GAZING_HEAD, ITEMS, LEVEL, SITE, Chains
from pytest_ei.selftest.world import Keys, World, judge_check, null_and_true
from pytest_ei.verdict import Finding

_PROBE = {"label": "guess", "untrained_copies": 1}


def worlds(folder: Path) -> Iterator[World]:
    chains = Chains(folder)

    def pair(
        kind: str, name: str, check: Keys, target: Keys, truth: float, easy: float, items: int = 40
    ) -> Iterator[World]:
        def trial(rng: Generator, bar: float) -> Finding:
            return chains.trial(rng, kind, check | {"at_least": bar}, target, items)

        return null_and_true(kind, name, trial, truth, easy, full=60 if kind == "probe" else 300)

    gaze, effect = expit(chains.gazes).mean(), chains.sizes[0, :, 0].mean()
    yield from pair("attends", "", {"to": "first"}, {"heads": [GAZING_HEAD]}, gaze, 0.5)
    yield from pair("direct_effect", "", {}, {"heads": ["L1H0"]}, effect, 0.5)
    paired = roc_auc_score(np.repeat([1, 0], ITEMS), chains.levels.ravel())
    yield from pair("contrast", "counterfactuals", {}, _coordinate(LEVEL), paired, 0.6)
    by_label = roc_auc_score(chains.guesses, chains.classes * chains.sizes[0, :, 0])
    yield from pair("contrast", "labels", {"against": "guess"}, _coordinate(0), by_label, 0.6, 100)
    # The coordinate is the class itself, so whatever a probe is trained on, it predicts that.
    accuracy = balanced_accuracy_score(chains.guesses, chains.classes)
    yield from pair("probe", "", _PROBE, _coordinate(CLASS), accuracy, 0.7, 160)
    yield World("probe", "the label is the last token", False, partial(_unlearned, chains), full=40)
    lead = effect - chains.gains[1] * chains.sizes[0, :, 1].mean()
    yield from null_and_true("rival", "", partial(_against_a_rival, chains), lead, 0.5, full=300)


def _against_a_rival(chains: Chains, rng: Generator, by: float) -> Finding:
    rivals = {"the next head": {"direct_effect": {}, "target": {"heads": ["L1H1"]}, "by": by}}
    keys = {"target": {"heads": ["L1H0"]}, "data": {"rows": chains.rows(rng, 40)}, "rivals": rivals}
    return judge_check("direct_effect", {"at_least": 0.5}, rng, model=chains.model, **keys)


def _coordinate(index: int) -> Keys:
    return {"site": SITE, "coordinates": [index]}


def _unlearned(chains: Chains, rng: Generator) -> Finding:
    """A perfect probe, for what an untrained copy holds too."""
    endings = FIRST_ITEM + np.array([chains.classes.argmin(), chains.classes.argmax()])
    rows = [
        {"prompt": [*row["prompt"], endings[row["guess"]]], "guess": row["guess"]}
        for row in chains.rows(rng, 160)
    ]
    check, target = _PROBE | {"accuracy": 0.7}, _coordinate(CLASS)
    return judge_check("probe", check, rng, model=chains.model, target=target, data={"rows": rows})
