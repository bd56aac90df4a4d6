"""Worlds for the checks on groups of latents, and for the test of a clustering."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_ei import analysis
from pytest_ei.analysis import worlds as known
from pytest_ei.analysis.worlds import planted_groups as planted_groups
from pytest_ei.selftest import topics
from pytest_ei.selftest.topics import BEFORE, SIZE, TOPICS, WEIGHTS, Topics, Words, mixed, on_topics
from pytest_ei.selftest.world import FEWEST_TRIALS, SLIGHT, Keys, World, either_side
from pytest_ei.stats.design import Floats
from pytest_ei.verdict import Finding

_POPULATION = 200_000
_FIRST_TOPIC = {"latents": list(range(SIZE))}
_LOUDEST = {"coalition": "loudest", "k": TOPICS}
# One word that matters, among many that make the group loud.
_NOISY = [0, *range(SIZE, 3 * SIZE)]
# Every word of the first topic matters. With two alone, chance would often group them as well.
_SPREAD_WEIGHTS = np.array([-9, -7, -4, -4, -3, -3, *WEIGHTS[SIZE:]])
_CONTROLS = {"controls": 19}


def _saturating(logits: Any, _row: Any) -> Any:
    """Members then stand in for each other."""
    return logits[topics.PLANTED].tanh()


def worlds(folder: Path) -> Iterator[World]:
    stage = Topics(folder)

    def pair(
        kind: str,
        name: str,
        check: Keys,
        key: str,
        truth: float,
        easy: float,
        target: Keys = _FIRST_TOPIC,
        draw: Callable[[Generator, int], Words] = on_topics,
        items: int = 80,
        on: Topics = stage,
        **keys: Any,
    ) -> Iterator[World]:
        def trial(rng: Generator, bar: float) -> Finding:
            return on.trial(rng, kind, check | {key: bar}, target, draw(rng, items), **keys)

        return either_side(kind, name, trial, float(truth), easy)

    said = topics.frequencies(on_topics(np.random.default_rng(0), _POPULATION))
    effects = -said * WEIGHTS
    own = effects[:, :SIZE].mean(axis=0)
    yield from pair("members", "above best", {"shows": "above_best"}, "by", own[1:].sum(), 0.15)
    margins = effects.sum(axis=1, keepdims=True)
    whole = np.tanh(margins) - np.tanh(margins - effects[:, :SIZE].sum(axis=1, keepdims=True))
    singles = np.tanh(margins) - np.tanh(margins - effects[:, :SIZE])
    synergy, check = whole.mean() - singles.mean(axis=0).sum(), {"shows": "above_sum"}
    yield from pair("members", "above sum", check, "by", synergy, 0.05, metric=_saturating)
    yield from pair("subset", "", {"at_most": 2}, "keeps", own[:2].sum() / own.sum(), 0.7)
    related = _correlation(said[:, :SIZE], effects[:, :SIZE])
    yield from pair("loudness", "related", {}, "related", related, 0.7)
    any_word = topics.frequencies(mixed(np.random.default_rng(0), _POPULATION))[:, _NOISY]
    slight = _correlation(any_word, -any_word * WEIGHTS[_NOISY])
    yield from pair(
        "loudness", "unrelated", {}, "unrelated", slight, 0.7, {"latents": _NOISY}, mixed
    )
    first = np.linalg.eigvalsh(np.corrcoef(said[:, :SIZE].T))[-1] / SIZE
    yield from pair("shape", "tight", {"is": "tight"}, "first", first, 0.3)
    yield from pair("shape", "loose", {"is": "loose"}, "first", first, 0.7)
    # The best of five groups must stand out, which takes more controls than one does.
    spread = Topics(folder / "spread", _SPREAD_WEIGHTS)
    rise = -(said * _SPREAD_WEIGHTS)[:, :SIZE].mean(axis=0).sum()
    yield from pair("groups", "", {"controls": 99}, "rises", rise, 0.2, _LOUDEST, on=spread)
    changes = effects.mean(axis=0) * (1 - BEFORE)
    carried, target = changes[:SIZE].sum() / changes.sum(), {"coalition": "all"}
    target["among"] = "reweighted"
    yield from pair("carries", "", {}, "share", carried, 0.5, target)

    def ordinary(kind: str, check: Keys, target: Keys, rng: Generator) -> Finding:
        passages = on_topics(rng, 60)
        return stage.trial(rng, kind, check | _CONTROLS, target, passages, is_ordinary=True)

    ablation = {"with": "zero", "rises": SLIGHT}
    checks: dict[str, Keys] = {
        "groups": {"rises": SLIGHT},
        "carries": {"share": SLIGHT},
        "ablate": ablation,
    }
    for kind, keys in checks.items():
        trial = partial(ordinary, kind, keys, _LOUDEST)
        yield World(kind, "latents grouped by chance", False, trial)
    most = partial(ordinary, "ablate", ablation, {"latents": list(range(20))})
    yield World("ablate", "any 20 latents of 30", False, most)
    for name, features in known.CLUSTERING_WORLDS.items():
        holds, trial = features is known.planted_groups, partial(_clustered, features)
        yield World("clustering", name, holds, trial, quick=FEWEST_TRIALS if holds else 3, full=50)


def _correlation(said: Floats, effects: Floats) -> float:
    return float(np.corrcoef(said.sum(axis=1), effects.sum(axis=1))[0, 1])


def _clustered(features: Callable[[Generator], Floats], rng: Generator) -> Finding:
    found = analysis.coalitions(features(rng), seed=int(rng.integers(2**31)))
    return Finding("clustering", found.status, found.reason)
