"""Targets picked at random in an untrained network, which should not beat their controls."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

from pytest_ei.runtime.options import Options
from pytest_ei.selftest.world import Keys, World, judge_check
from pytest_ei.spec.models.model import Model
from pytest_ei.spec.site import Hook, Site
from pytest_ei.stats.design import Floats
from pytest_ei.verdict import Finding

_WIDTH, _HEADS, _VOCABULARY = 96, 12, 400
_SITE = Site.at(0, Hook.RESID_POST)

Pick = Callable[[Generator, Model], Keys]


def _units(key: str, letter: str, count: int, among: int) -> Pick:
    return lambda rng, _: {key: [f"L0{letter}{i}" for i in rng.choice(among, count, replace=False)]}


@cache
def _activations(model: Model) -> Floats:
    from pytest_ei.runtime.inputs.batches import padded
    from pytest_ei.runtime.subjects.loading import load_subject

    subject = load_subject(model, Options(device="cpu"))
    prompts = np.random.default_rng(0).integers(1, _VOCABULARY, (200, 6)).tolist()
    x = subject.observe(padded(prompts, subject.device), [_SITE])[_SITE][:, -1].numpy()
    return x - x.mean(axis=0)


def _direction(rng: Generator, model: Model) -> Keys:
    x = _activations(model)
    return {"site": _SITE, "direction": rng.normal(size=len(x)) @ x}


_TARGETS: dict[str, Pick] = {
    "one head of 12": _units("heads", "H", 1, _HEADS),
    "three heads of 12": _units("heads", "H", 3, _HEADS),
    "four neurons": _units("neurons", "N", 4, 4 * _WIDTH),
    "an MLP": lambda *_: {"mlps": [0]},
    "a direction": _direction,
    "a fit to a coin": lambda *_: {"site": _SITE, "direction": {"fit": "mean_difference"}},
}


def worlds(folder: Path) -> Iterator[World]:
    @cache
    def model() -> Model:
        from pytest_ei.runtime.toys.planted import random_model

        return random_model(folder / "untrained", _VOCABULARY, _WIDTH, _HEADS, seed=0)

    def trial(pick: Pick, rng: Generator) -> Finding:
        """Another answer and foil make every part's effect anew."""
        answer, foil = rng.choice(_VOCABULARY, 2, replace=False)
        target = pick(rng, model())
        count = 48 if isinstance(target.get("direction"), dict) else 24  # a fit takes half
        rows = [
            {"prompt": prompt, "answer": answer, "foil": foil, "label": number % 2}
            for number, prompt in enumerate(rng.integers(1, _VOCABULARY, (count, 6)))
        ]
        check = {"with": "zero", "drops": 1e-4}
        return judge_check("ablate", check, rng, model=model(), target=target, data={"rows": rows})

    for name, pick in _TARGETS.items():
        yield World("ablate", f"untrained, {name}", False, partial(trial, pick), full=200)
