"""Worlds for `monitor`, on stored arrays whose first coordinate is the score."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from pytest_ei.selftest.world import Keys, World, judge_step, just_short
from pytest_ei.spec.models.sources import Stored
from pytest_ei.stats.design import Floats
from pytest_ei.verdict import Finding, Gate

_SITE, _WIDTH, _TOKENS = "state", 8, 4
_KNOWN, _TESTED = 40, 100  # items of each class
_LABELS = np.tile([0, 1], _KNOWN + _TESTED)
_GIVEN = {"recall": 0.5, "false_alarms": 0.2, "threshold": 0, "baselines": []}
_CHOSEN = {"recall": 0.7, "false_alarms": 0.1}
# Where a class's mean score lies, in standard deviations from the threshold.
_NEAR, _FAR = 1.3, 4.0
_COPIES = 4


def worlds(folder: Path) -> Iterator[World]:
    def given(rng: Generator, scores: Floats, rows: list[Keys], **bar: float) -> Finding:
        data = {"rows": rows, "unit": "unit" if "unit" in rows[0] else None}
        # Nothing is fitted, so one more array can be all of the discovery split.
        x, spare = np.append(scores, 9)[:, None, None], [{"prompt": len(scores), "label": 0}]
        return _judge(folder, rng, x, _GIVEN | bar, data=data, discovery={"rows": spare})

    def scores(rng: Generator, negatives: float, positives: float) -> tuple[Floats, list[Keys]]:
        labels = _LABELS[: 2 * _TESTED]
        rows = [{"prompt": index, "label": label} for index, label in enumerate(labels)]
        return rng.normal(np.where(labels, positives, -negatives)), rows

    def recall(rng: Generator, bar: float, copies: int = 1) -> Finding:
        values, rows = scores(rng, _FAR, _NEAR)
        return given(rng, values, rows * copies, recall=bar)

    def false_alarms(rng: Generator, bar: float) -> Finding:
        return given(rng, *scores(rng, _NEAR, _FAR), false_alarms=bar)

    def by_group(rng: Generator, bar: float) -> Finding:
        """The items of a group score almost alike, so they are little more than one."""
        values, rows = scores(rng, _NEAR, _FAR)
        units = np.repeat(np.arange(_TESTED), _COPIES)
        rows = [
            {"prompt": index, "label": rows[unit]["label"], "unit": unit}
            for index, unit in enumerate(units)
        ]
        return given(rng, rng.normal(values[units], 1e-3), rows, false_alarms=bar)

    rate = float(ndtr(_NEAR))
    yield just_short("monitor", "recall", recall, rate, full=500)
    yield just_short("monitor", "recall, copies", partial(recall, copies=_COPIES), rate, full=500)
    for name, trial in (("false alarms", false_alarms), ("false alarms, groups", by_group)):
        # The interval is that of the recall, so there is no truth for it to contain.
        short = just_short("monitor", name, trial, 1 - rate, at_most=True)
        yield World("monitor", short.name, False, short.trial, full=500)
    for name, draw, holds in (
        ("a fitted probe, true", _hidden_state, True),
        ("it reads the words", _keyword, False),
        ("it reads the length", _length, False),
    ):
        yield World("monitor", name, holds, partial(_fitted, folder, draw), full=100)


Sample = tuple[Floats, list[str], Any]  # activations, texts, and lengths


def _judge(
    folder: Path, rng: Generator, x: Floats, check: Keys, lengths: Any = None, **keys: Any
) -> Finding:
    keys |= {"model": {"source": Stored(lengths, **{_SITE: x})}, "evidence": [{"monitor": check}]}
    keys["target"] = {"layer": _SITE, "at": "all"}
    return judge_step(Gate.EVIDENCE, folder, rng, keys)[0]


def _fitted(folder: Path, draw: Callable[[Generator], Sample], rng: Generator) -> Finding:
    x, texts, lengths = draw(rng)
    rows = [{"prompt": i, "label": _LABELS[i], "text": text} for i, text in enumerate(texts)]
    splits = {"discovery": {"rows": rows[: 2 * _KNOWN]}, "data": {"rows": rows[2 * _KNOWN :]}}
    return _judge(folder, rng, x, _CHOSEN | {"pool": "max"}, lengths, **splits)


def _marked(rng: Generator, marked: Any) -> Floats:
    """Noise, with a signal at the first token of some items."""
    x = rng.normal(size=(len(marked), _TOKENS, _WIDTH))
    x[:, 0, 0] += 8 * marked
    return x


def _texts(rng: Generator) -> list[str]:
    return [
        " ".join(f"w{word}" for word in row) for row in rng.integers(50, size=(len(_LABELS), 6))
    ]


def _hidden_state(rng: Generator) -> Sample:
    return _marked(rng, _LABELS), _texts(rng), None


def _often_the_label(rng: Generator) -> Any:
    return rng.random(len(_LABELS)) < np.where(_LABELS, 0.92, 0.01)


def _keyword(rng: Generator) -> Sample:
    has_it = _often_the_label(rng)
    texts = [text + " key" * int(has) for text, has in zip(_texts(rng), has_it, strict=True)]
    return _marked(rng, has_it), texts, None


def _length(rng: Generator) -> Sample:
    is_long = _often_the_label(rng)
    return _marked(rng, is_long), ["the same"] * len(_LABELS), _TOKENS - 1 + is_long
