"""A linear network in which each word is a latent, and passages that draw on one topic each.

The logit difference is the mean of a passage's words' weights, so every truth follows from word
counts, without the model.
"""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pytest_ei.selftest.world import Keys, judge_check
from pytest_ei.spec.models.dictionary import Dictionary
from pytest_ei.spec.models.model import Model
from pytest_ei.spec.site import Hook, Site
from pytest_ei.stats.design import Floats
from pytest_ei.verdict import Finding

TOPICS, SIZE = 5, 6
WORDS = TOPICS * SIZE
WEIGHTS = -np.array([12, 8, 2, 1, 1, 0, *np.linspace(0.1, 1, WORDS - SIZE)])
EVEN_WEIGHTS = -np.random.default_rng(0).lognormal(0, 0.5, WORDS)
# How loud each word was before fine-tuning. Only those of the first topic count as reweighted.
BEFORE = np.array([0.5] * SIZE + [0.8] * (WORDS - SIZE))
# Tokens: BOS, one whose logit is 0, the answer with those weights, one with even ones, the words.
_BLANK, PLANTED, EVEN, FIRST_WORD = range(1, 5)
LENGTH, _WIDTH, _DISCOVERY = 8, WORDS + 4, 60

Words = NDArray[np.int64]


def on_topics(rng: Generator, count: int) -> Words:
    topics = rng.choice(TOPICS, (count, 1), p=[0.28, *[0.18] * (TOPICS - 1)])
    return SIZE * topics + rng.integers(SIZE, size=(count, LENGTH))


def mixed(rng: Generator, count: int) -> Words:
    return rng.integers(WORDS, size=(count, LENGTH))


def frequencies(passages: Words) -> Floats:
    """[passages, words]"""
    return np.stack([(passages == word).mean(axis=1) for word in range(WORDS)], axis=1)


class Topics:
    """The network, its base model and its dictionary, each saved under `folder` on first use."""

    def __init__(self, folder: Path, weights: Floats = WEIGHTS) -> None:
        self.folder, self.weights = folder, weights

    @cached_property
    def model(self) -> Model:
        return self._model("topics", np.ones(WORDS))

    @cached_property
    def base(self) -> Model:
        return self._model("base", BEFORE)

    @cached_property
    def dictionary(self) -> Dictionary:
        from pytest_ei.runtime.toys.planted import coordinate_dictionary

        site = Site.at(0, Hook.RESID_PRE)
        return coordinate_dictionary(self.folder / "words", site, _WIDTH, WORDS)

    def trial(
        self,
        rng: Generator,
        kind: str,
        check: Keys,
        target: Keys,
        passages: Words,
        *,
        is_ordinary: bool = False,
        answer: int = PLANTED,
        discovery: Words | None = None,
        **keys: Any,
    ) -> Finding:
        """If `is_ordinary`, words are dealt to topics by chance and no weight stands out."""
        tokens = FIRST_WORD + (rng.permutation(WORDS) if is_ordinary else np.arange(WORDS))
        answers = {"answer": EVEN if is_ordinary else answer, "foil": _BLANK}
        tested = tokens[passages].tolist()
        discovery = on_topics(rng, _DISCOVERY) if discovery is None else discovery
        known = [each for each in tokens[discovery].tolist() if each not in tested]
        for key, prompts in (("data", tested), ("discovery", known)):
            keys[key] = {"rows": [{"prompt": each} | answers for each in prompts]}
        target = target | {"dictionary": self.dictionary, "at": "all"}
        if kind == "carries":
            target["base"] = self.base
        return judge_check(kind, check, rng, model=self.model, target=target, **keys)

    def _model(self, name: str, loudness: Floats) -> Model:
        from pytest_ei.runtime.toys.planted import Heads, linear_model

        axes = np.eye(_WIDTH)
        words, outputs = axes[:WORDS], axes[WORDS : WORDS + 2]
        states = np.vstack([0 * axes[:FIRST_WORD], loudness[:, None] * words])
        # Attention is even, and BOS takes its share.
        reads = np.stack([self.weights, EVEN_WEIGHTS]) @ words
        heads = Heads(reads * (LENGTH + 1) / LENGTH, outputs)
        readouts = np.vstack([0 * axes[:PLANTED], outputs])
        return linear_model(self.folder / name, states, [heads], readouts)
