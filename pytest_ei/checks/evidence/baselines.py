"""What a monitor must beat: classifiers that are shown the items, and no activations."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pytest_ei.stats import surface
from pytest_ei.stats.alarms import Flags
from pytest_ei.stats.design import Floats

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup

Baseline = Literal["text", "length"]

_WORD = re.compile(r"\w+|[^\w\s]")


def scores(name: Baseline, discovery: Setup, present: Flags, tested: Setup) -> list[Floats]:
    """The tested rows' scores by each classifier of this kind. Stored arrays may have no text."""
    if name == "length":
        return surface.by_lengths(_lengths(discovery), present, _lengths(tested))
    known = _terms(discovery)
    return surface.by_terms(known, present, _terms(tested)) if any(known) else []


def _seen(setup: Setup) -> Iterator[tuple[int, Any, Sequence[int], list[int]]]:
    """For each prompt: its row's index, its text, its tokens, and those that the monitor reads."""
    model, places = setup.study.model, [setup.places(part).own for part in setup.parts]
    for prompt, *read in zip(setup.prompts, *places, strict=True):
        text: Any = prompt.text
        if model.is_source:
            text = prompt.row.get("text" if model.is_stored else "prompt")
        positions = sorted(set[int]().union(*read))
        yield prompt.index, text, prompt.tokens, [prompt.tokens[each] for each in positions]


def _terms(setup: Setup) -> list[list[str]]:
    """Words and tokens, alone and in pairs; and the tokens that are read, marked as such."""
    terms: list[list[str]] = [[] for _ in setup.items.rows]
    for row, text, tokens, read in _seen(setup):
        if text is not None:
            terms[row] += _with_pairs("word", _WORD.findall(str(text).casefold()))
        if not setup.study.model.is_source:
            terms[row] += [*_with_pairs("token", tokens), *_with_pairs("read", read)]
            terms[row] += [f"last {each}" for each in read[-1:]]
    return terms


def _with_pairs(kind: str, units: Sequence[object]) -> list[str]:
    return [f"{kind} {each}" for each in (*units, *pairwise(units))]


def _lengths(setup: Setup) -> Floats:
    lengths = np.zeros((len(setup.items), 3))
    for row, text, tokens, read in _seen(setup):
        lengths[row] += len(tokens), len(read), len(text) if isinstance(text, str) else 0
    return lengths
