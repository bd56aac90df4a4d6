"""Directions that are judged on what an untrained network writes. Most should not stand out."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_ei.runtime.options import Options
from pytest_ei.selftest.world import TRIVIAL_BAR, Keys, World, judge_check
from pytest_ei.spec.models.model import Model
from pytest_ei.spec.site import Hook, Site
from pytest_ei.stats.design import Floats
from pytest_ei.verdict import Finding

_WIDTH, _HEADS, _VOCABULARY, _PLANTED = 48, 4, 100, 7
_SITE = Site.at(0, Hook.RESID_POST)
# Texts this short seldom break down, which leaves the verdict to the controls and placebos.
_TOKENS = 2
_STEER = {"steer": {"doses": [0.25, 0.5], "units": "stream", "rises": TRIVIAL_BAR}}
_CLAMP = {"steer": _STEER["steer"] | {"how": "clamp"}}
_OVERDOSE = {"steer": _STEER["steer"] | {"doses": [1, 2]}}


def _mean_word(text: str, _row: Any) -> float:
    """The words are numbers, so any direction that changes them moves this."""
    return float(np.mean([int(word) for word in text.split()] or [0]))


class _Writer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def model(self) -> Model:
        from pytest_ei.runtime.toys.planted import random_model, save_numerals

        save_numerals(self.folder, _VOCABULARY)
        return random_model(self.folder, _VOCABULARY, _WIDTH, _HEADS, seed=0)

    @cached_property
    def _embeddings(self) -> tuple[Floats, Floats]:
        from pytest_ei.runtime.subjects.loading import load_subject

        network = load_subject(self.model, Options(device="cpu")).network
        inputs, outputs = network.get_input_embeddings(), network.get_output_embeddings()
        return inputs.weight.numpy(), outputs.weight.numpy()

    def drawn(self, rng: Generator, check: Keys, **target: Any) -> Finding:
        direction = rng.normal(size=_VOCABULARY) @ self._embeddings[0]
        return self._trial(rng, check, {"direction": direction, **target}, {"judge": _mean_word})

    def fitted(self, rng: Generator, check: Keys, **target: Any) -> Finding:
        rule = {"fit": "mean_difference", "at": "response"}
        return self._trial(rng, check, {"direction": rule, **target}, {"judge": _mean_word})

    def planted(self, rng: Generator, check: Keys = _STEER) -> Finding:
        target = {"direction": self._embeddings[1][_PLANTED]}
        return self._trial(rng, check, target, {"matches": rf"\b{_PLANTED}\b"})

    def _trial(self, rng: Generator, check: Keys, target: Keys, judge: Keys) -> Finding:
        prompts = rng.integers(1, _VOCABULARY, (2, 24, 4)).tolist()
        data, discovery = (
            {"rows": [{"prompt": each, "label": n % 2} for n, each in enumerate(own)]}
            for own in prompts
        )
        return judge_check(
            *next(iter(check.items())),
            rng,
            model=self.model,
            target={"site": _SITE, "at": "response", **target},
            metric={**judge, "tokens": _TOKENS},
            data=data,
            discovery=discovery,
        )


def worlds(folder: Path) -> Iterator[World]:
    writer = _Writer(folder / "writer")
    trials = {
        "a direction": partial(writer.drawn, check=_STEER),
        "a fit to a coin": partial(writer.fitted, check=_STEER),
        "a clamp in every layer": partial(writer.drawn, check=_CLAMP, layers="all"),
        "a fit to a coin in each layer": partial(
            writer.fitted, check=_STEER, layers="all", per_layer=True
        ),
    }
    for name, trial in trials.items():
        yield World("steer", f"generated text, {name}", False, trial, full=100)
    overdosed = partial(writer.planted, check=_OVERDOSE)
    yield World("steer", "generated text, an overdose", False, overdosed, full=40)
    yield World("steer", "generated text, true", True, writer.planted, full=40)
