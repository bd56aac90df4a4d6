"""Worlds for `loudness` per group: ten topics of three words, some more often met than others."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

from pytest_ei.selftest.topics import (
    EVEN,
    EVEN_WEIGHTS,
    LENGTH,
    PLANTED,
    WEIGHTS,
    WORDS,
    Topics,
    Words,
)
from pytest_ei.selftest.world import World, just_short
from pytest_ei.stats.design import Floats
from pytest_ei.verdict import Finding

_GROUPS, _PASSAGES = 10, 80
_SIZE = WORDS // _GROUPS
_TARGET = {"coalition": "loudest", "k": _GROUPS, "method": "hierarchical"}
# What removing a group does to a passage on its topic.
_SIZES = {
    answer: -weights.reshape(_GROUPS, _SIZE).mean(axis=1)
    for answer, weights in ((PLANTED, WEIGHTS), (EVEN, EVEN_WEIGHTS))
}


def worlds(folder: Path) -> Iterator[World]:
    stage = Topics(folder)

    def trial(key: str, answer: int, rates: Floats, rng: Generator, bar: float) -> Finding:
        drawn = rng.choice(_GROUPS, (2, _PASSAGES), p=rates / rates.sum())
        # Every topic is among the discovery passages, so that all are found.
        known = _on(rng, np.append(drawn[0], np.arange(60) % _GROUPS))
        check, tested = {"per": "group", key: bar}, _on(rng, drawn[1])
        return stage.trial(rng, "loudness", check, _TARGET, tested, answer=answer, discovery=known)

    # Where the rates are alike, a topic that the sample overdraws seems both loud and strong.
    alike, apart = np.linspace(1.1, 1, _GROUPS), np.geomspace(1, 20, _GROUPS)
    for key, rates in (("related", alike), ("unrelated", _SIZES[EVEN] ** -0.5)):
        truth = float(np.corrcoef(rates, rates * _SIZES[EVEN])[0, 1])
        name, world = f"per group, {key}", partial(trial, key, EVEN, rates)
        yield just_short("loudness", name, world, truth, at_most=key == "unrelated")
    related = partial(trial, "related", EVEN, apart, bar=0.5)
    yield World("loudness", "per group, related, true", True, related, full=40)
    # The one topic that matters is of middling rate.
    unrelated = partial(trial, "unrelated", PLANTED, np.roll(apart, 4), bar=0.85)
    yield World("loudness", "per group, unrelated, true", True, unrelated, full=40)


def _on(rng: Generator, topics: Words) -> Words:
    return _SIZE * topics[:, None] + rng.integers(_SIZE, size=(len(topics), LENGTH))
