"""Worlds for controls, in which heads are as unequal as they are in trained models.

Two layers of twelve heads each pass one input to the logits. Every answer token reads them with
gains of its own, so each trial has new strong heads. One head writes ten times as much as the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

from pytest_ei.selftest.world import TRIVIAL_BAR, World, judge_check
from pytest_ei.spec.models.model import Model
from pytest_ei.stats.design import Floats
from pytest_ei.verdict import Finding

_HEADS, _ANSWERS, _ITEMS, _SET = 12, 1000, 24, 4
_LOUD, _LOUDNESS = 2 * _HEADS - 1, 10
_BLANK = 1  # a token whose logit is 0; the answers follow it, and then the items

Pick = Callable[[Generator], list[int]]


def _one_strong(rng: Generator) -> Floats:
    gains = rng.normal(size=(_ANSWERS, 2 * _HEADS))
    gains[np.arange(_ANSWERS), rng.integers(_HEADS, size=_ANSWERS)] += 20
    return gains


def _planted(rng: Generator) -> Floats:
    return rng.normal(size=(_ANSWERS, 2 * _HEADS)) + 2.5 * (np.arange(2 * _HEADS) < _SET)


_GAINS: dict[str, Callable[[Generator], Floats]] = {
    "one strong head": _one_strong,
    "log-normal": lambda rng: rng.lognormal(0, 1.5, (_ANSWERS, 2 * _HEADS)),
    "alike": lambda rng: 2 + rng.normal(size=(_ANSWERS, 2 * _HEADS)),
    "planted": _planted,
}


def _any(count: int, among: int, first: int = 0) -> Pick:
    return lambda rng: (first + rng.choice(among, count, replace=False)).tolist()


def _with_the_loud_head(rng: Generator) -> list[int]:
    return [*_any(_SET - 1, _HEADS - 1, _HEADS)(rng), _LOUD]


_NULL_WORLDS: dict[str, tuple[str, Pick]] = {
    "one strong head, any 4 of its 12": ("one strong head", _any(_SET, _HEADS)),
    "one strong head, any 2 of 24": ("one strong head", _any(2, 2 * _HEADS)),
    "log-normal gains, any 4 of 12": ("log-normal", _any(_SET, _HEADS)),
    "log-normal gains, any head": ("log-normal", _any(1, 2 * _HEADS)),
    "a merely loud head": ("alike", lambda _: [_LOUD]),
    "a merely loud head and any 3": ("alike", _with_the_loud_head),
}


def worlds(folder: Path) -> Iterator[World]:
    @cache
    def model(gains: str) -> Model:
        from pytest_ei.runtime.toys.planted import Heads, linear_model

        rng, axes = np.random.default_rng(0), np.eye(5 * _HEADS)
        inputs, outputs = axes[: 2 * _HEADS], axes[2 * _HEADS : 4 * _HEADS]
        writes = outputs * np.where(np.arange(2 * _HEADS) == _LOUD, _LOUDNESS, 1)[:, None]
        halves = zip(np.split(2 * inputs, 2), np.split(writes, 2), strict=True)
        items = (1 + 0.1 * rng.normal(size=(_ITEMS, 2 * _HEADS))) @ inputs
        states = np.vstack([np.zeros((_BLANK + 1 + _ANSWERS, len(axes))), items])
        readouts = np.vstack([0 * axes[: _BLANK + 1], _GAINS[gains](rng) @ outputs])
        return linear_model(folder / gains, states, [Heads(*each) for each in halves], readouts)

    def trial(gains: str, pick: Pick, rng: Generator) -> Finding:
        answer, first_item = _BLANK + 1 + int(rng.integers(_ANSWERS)), _BLANK + 1 + _ANSWERS
        rows = [
            {"prompt": [first_item + n], "answer": answer, "foil": _BLANK} for n in range(_ITEMS)
        ]
        target = {"heads": [divmod(head, _HEADS) for head in pick(rng)]}
        check = {"with": "zero", "drops": TRIVIAL_BAR}
        return judge_check(
            "ablate", check, rng, model=model(gains), target=target, data={"rows": rows}
        )

    for name, (gains, pick) in _NULL_WORLDS.items():
        yield World("ablate", name, False, partial(trial, gains, pick), full=400)
    planted = partial(trial, "planted", lambda _: list(range(_SET)))
    yield World("ablate", "4 of 12, each 2.5 deviations stronger", True, planted, full=100)
