"""Worlds for the checks on groups of latents, and for finding a group again in another corpus."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_ei.selftest.topics import (
    BEFORE,
    EVEN,
    EVEN_WEIGHTS,
    FIRST_WORD,
    LENGTH,
    PLANTED,
    SIZE,
    TOPICS,
    WEIGHTS,
    WORDS,
    Topics,
    Words,
    frequencies,
    mixed,
    on_topics,
)
from pytest_ei.selftest.world import (
    TRIVIAL_BAR,
    Keys,
    World,
    judge_step,
    just_short,
    null_and_true,
)
from pytest_ei.stats.design import Floats
from pytest_ei.verdict import Finding, Gate

_POPULATION = 200_000
_FIRST_TOPIC = {"latents": list(range(SIZE))}
_LOUDEST = {"coalition": "loudest", "k": TOPICS}
# One word that matters, among many that make the group loud.
_NOISY = [0, *range(SIZE, 3 * SIZE)]
# Every word of the first topic matters. With two alone, chance would often group them as well.
_SPREAD_WEIGHTS = np.array([-9, -7, -4, -4, -3, -3, *WEIGHTS[SIZE:]])
_CONTROLS = {"controls": 19}

_GROUPS, _PASSAGES = 10, 80
_GROUP_SIZE = WORDS // _GROUPS
_TEN_GROUPS = {"coalition": "loudest", "k": _GROUPS, "method": "hierarchical"}
# What removing a group does to a passage on its topic.
_EFFECTS = {
    answer: -weights.reshape(_GROUPS, _GROUP_SIZE).mean(axis=1)
    for answer, weights in ((PLANTED, WEIGHTS), (EVEN, EVEN_WEIGHTS))
}


def _saturating(logits: Any, _row: Any) -> Any:
    """Members then stand in for each other."""
    return logits[PLANTED].tanh()


def worlds(folder: Path) -> Iterator[World]:
    network = Topics(folder)
    yield from _one_group(network)
    yield from _loudness_per_group(network)
    yield from _recurrence(network)


def _one_group(network: Topics) -> Iterator[World]:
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
        on: Topics = network,
        **keys: Any,
    ) -> Iterator[World]:
        def trial(rng: Generator, bar: float) -> Finding:
            return on.trial(rng, kind, check | {key: bar}, target, draw(rng, items), **keys)

        return null_and_true(kind, name, trial, float(truth), easy)

    said = frequencies(on_topics(np.random.default_rng(0), _POPULATION))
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
    any_word = frequencies(mixed(np.random.default_rng(0), _POPULATION))[:, _NOISY]
    slight = _correlation(any_word, -any_word * WEIGHTS[_NOISY])
    yield from pair(
        "loudness", "unrelated", {}, "unrelated", slight, 0.7, {"latents": _NOISY}, mixed
    )
    first = np.linalg.eigvalsh(np.corrcoef(said[:, :SIZE].T))[-1] / SIZE
    yield from pair("shape", "tight", {"is": "tight"}, "first", first, 0.3)
    yield from pair("shape", "loose", {"is": "loose"}, "first", first, 0.7)
    # The best of five groups must stand out, which takes more controls than one does.
    spread = Topics(network.folder / "spread", _SPREAD_WEIGHTS)
    rise = -(said * _SPREAD_WEIGHTS)[:, :SIZE].mean(axis=0).sum()
    yield from pair("groups", "", {"controls": 99}, "rises", rise, 0.2, _LOUDEST, on=spread)
    changes = effects.mean(axis=0) * (1 - BEFORE)
    carried, target = changes[:SIZE].sum() / changes.sum(), {"coalition": "all"}
    target["among"] = "reweighted"
    yield from pair("carries", "", {}, "share", carried, 0.5, target)

    def ordinary(kind: str, check: Keys, target: Keys, rng: Generator) -> Finding:
        passages = on_topics(rng, 60)
        return network.trial(rng, kind, check | _CONTROLS, target, passages, is_ordinary=True)

    ablation = {"with": "zero", "rises": TRIVIAL_BAR}
    checks: dict[str, Keys] = {
        "groups": {"rises": TRIVIAL_BAR},
        "carries": {"share": TRIVIAL_BAR},
        "ablate": ablation,
    }
    for kind, keys in checks.items():
        trial = partial(ordinary, kind, keys, _LOUDEST)
        yield World(kind, "latents grouped by chance", False, trial)
    most = partial(ordinary, "ablate", ablation, {"latents": list(range(20))})
    yield World("ablate", "any 20 latents of 30", False, most)


def _correlation(said: Floats, effects: Floats) -> float:
    return float(np.corrcoef(said.sum(axis=1), effects.sum(axis=1))[0, 1])


def _loudness_per_group(network: Topics) -> Iterator[World]:
    """Ten topics of three words, some more often met than others."""

    def trial(key: str, answer: int, rates: Floats, rng: Generator, bar: float) -> Finding:
        drawn = rng.choice(_GROUPS, (2, _PASSAGES), p=rates / rates.sum())
        # Every topic is among the discovery passages, so that all are found.
        known = _passages_on(rng, np.append(drawn[0], np.arange(60) % _GROUPS))
        check, tested = {"per": "group", key: bar}, _passages_on(rng, drawn[1])
        return network.trial(
            rng, "loudness", check, _TEN_GROUPS, tested, answer=answer, discovery=known
        )

    # Where the rates are alike, a topic that the sample overdraws seems both loud and strong.
    alike, apart = np.linspace(1.1, 1, _GROUPS), np.geomspace(1, 20, _GROUPS)
    for key, rates in (("related", alike), ("unrelated", _EFFECTS[EVEN] ** -0.5)):
        truth = float(np.corrcoef(rates, rates * _EFFECTS[EVEN])[0, 1])
        name, world = f"per group, {key}", partial(trial, key, EVEN, rates)
        yield just_short("loudness", name, world, truth, at_most=key == "unrelated")
    related = partial(trial, "related", EVEN, apart, bar=0.5)
    yield World("loudness", "per group, related, true", True, related, full=40)
    # The one topic that matters is of middling rate.
    unrelated = partial(trial, "unrelated", PLANTED, np.roll(apart, 4), bar=0.85)
    yield World("loudness", "per group, unrelated, true", True, unrelated, full=40)


def _passages_on(rng: Generator, topics: Words) -> Words:
    return _GROUP_SIZE * topics[:, None] + rng.integers(_GROUP_SIZE, size=(len(topics), LENGTH))


def _recurrence(network: Topics) -> Iterator[World]:
    def trial(groups: int, rng: Generator, *, dealt_anew: bool) -> Finding:
        words = rng.permutation(WORDS) if dealt_anew else np.arange(WORDS)
        passages = on_topics(rng, 160)
        passages[100:] = words[passages[100:]]
        distinct = list(dict.fromkeys(map(tuple, (FIRST_WORD + passages).tolist())))
        rows = [{"prompt": list(each), "answer": PLANTED} for each in distinct]
        keys: Keys = {"model": network.model, "metric": "log_prob"}
        keys["target"] = {"coalition": "loudest", "k": groups, "dictionary": network.dictionary}
        keys |= {"data": {"rows": rows[:20]}, "discovery": {"rows": rows[20:100]}}
        keys["predicts"] = [{"ablate": {"with": "zero", "rises": TRIVIAL_BAR, "controls": 0}}]
        keys["across"] = {"corpora": {"rows": rows[100:]}}
        return judge_step(Gate.INVARIANCE, network.folder, rng, keys)[0]

    same = partial(trial, TOPICS, dealt_anew=False)
    yield World("recurrence", "the same topics", True, same, full=40)
    # The louder of two groups holds most of the latents, so any large group overlaps it.
    yield World(
        "recurrence", "words dealt to topics anew", False, partial(trial, 2, dealt_anew=True)
    )
