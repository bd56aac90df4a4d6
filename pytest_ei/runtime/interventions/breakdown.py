"""Whether generated text is still text: its fluency under the unedited model, and its repetition.

A judge cannot tell. Gibberish holds no refusal, and a loop of one sad word is scored as sad.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from pytest_ei.runtime.compute.token_subset import Ints
from pytest_ei.runtime.engine.readouts import Loss
from pytest_ei.runtime.engine.text_engine import TextEngine, Written
from pytest_ei.runtime.inputs.tokens import Prompt, Tokens
from pytest_ei.runtime.interventions.effects import Trial
from pytest_ei.runtime.setup import Setup
from pytest_ei.stats.design import Floats

# In nats a token, beyond the unedited texts': about what lies between greedy text and prose.
MOST_SURPRISE = 1.5
# In the share of pairs of tokens that are repeats, beyond the unedited text's.
MOST_REPETITION = 0.3
# A change of behaviour must surprise the unedited model somewhere, so some tokens are excused: a
# quarter, or of a short text two, but no more than half.
_FEWEST_EXCUSED, _SHARE_EXCUSED = 2, 0.25


@dataclass(frozen=True)
class Quality:
    """Of each text under one condition, as [prompts, samples]."""

    loss: Floats  # a token, under the unedited model; not a number for an empty text
    surprise: Floats  # the same, without the tokens that are excused
    repetition: Floats
    is_empty: NDArray[np.bool_]

    def broken_beside(self, unedited: Quality) -> NDArray[np.bool_]:
        usual = unedited.surprise.clip(unedited.surprise.mean())
        is_gibberish = ~(self.surprise <= usual + MOST_SURPRISE)
        loops = self.repetition > unedited.repetition + MOST_REPETITION
        return is_gibberish | loops | (self.is_empty & ~unedited.is_empty)


@dataclass(frozen=True)
class TextChange:
    """The texts of a trial without and with its edit."""

    setup: Setup
    engine: TextEngine
    before: Written
    after: Written
    donors: Sequence[Tokens] = ()  # the prompts whose activations the edit brings in

    @property
    def tokens(self) -> int:
        return self.engine.decoder.tokens

    @cached_property
    def unedited_quality(self) -> Quality:
        return quality_of(self.setup, self.engine.prompts, self.before)

    @cached_property
    def quality(self) -> Quality:
        own = quality_of(self.setup, self.engine.prompts, self.after)
        if not self.donors:
            return own
        # What a patch restores is as fluent as the donor's text, however ill it fits this prompt.
        pairs = zip(self.engine.prompts, self.donors, strict=True)
        theirs = quality_of(self.setup, [replace(p, tokens=x) for p, x in pairs], self.after)
        loss, surprise = np.fmin(own.loss, theirs.loss), np.minimum(own.surprise, theirs.surprise)
        return replace(own, loss=loss, surprise=surprise)

    @cached_property
    def broken(self) -> NDArray[np.bool_]:
        return self.quality.broken_beside(self.unedited_quality)

    def without_credit_for_breakdown(self, trial: Trial, sign: float) -> Trial:
        """The trial as if no broken text had moved the score the predicted way."""
        before, after = self.before.scores, self.after.scores
        with np.errstate(invalid="ignore"):
            is_unearned = self.broken & (sign * (after - before) > 0)
            earned = copy.copy(trial)
            earned.values = np.where(is_unearned, before, after).mean(axis=1)
        return earned


def text_change(trial: Trial) -> TextChange | None:
    """None unless its metric is generated text."""
    if not (isinstance(trial.engine, TextEngine) and trial.conditions):
        return None
    before, after = trial.engine.written(trial.conditions)
    donors = next((edit.onward.donors for edit in trial.conditions[1] if edit.onward), ())
    return TextChange(trial.setup, trial.engine, before, after, donors)


def quality_of(setup: Setup, prompts: Sequence[Prompt], written: Written) -> Quality:
    pairs = zip(prompts, written.continuations, strict=True)
    texts = [(prompt, each.tokens + each.stop) for prompt, own in pairs for each in own]
    known = setup.study.once("loss by token", dict[tuple[Tokens, Tokens], Floats])
    new = {(p.tokens, text): p for p, text in texts if text and (p.tokens, text) not in known}
    if new:
        whole = [replace(prompt, tokens=start + text) for (start, text), prompt in new.items()]
        spans = [tuple(range(len(start), len(start + text))) for start, text in new]
        readout = _LossByToken(setup.language_model, whole, spans)
        setup.engine_reading(readout).values([()])
        known |= {key: own[: len(key[1])] for key, own in zip(new, readout.found, strict=True)}
    blind = math.log(setup.language_model.vocabulary)
    measured = [
        (*_fluency(known[prompt.tokens, text], blind), repetition(text)) if text else (np.nan, 0, 0)
        for prompt, text in texts
    ]
    loss, surprise, repeated = np.reshape(measured, (*written.scores.shape, 3)).transpose(2, 0, 1)
    is_empty = np.array([[not text.strip() for text in own] for own in written.texts])
    return Quality(loss, surprise, repeated, is_empty)


def repetition(tokens: Tokens) -> float:
    pairs = list(pairwise(tokens))
    return 1 - len(set(pairs)) / len(pairs) if pairs else 0.0


def _fluency(losses: Floats, blind: float) -> tuple[float, float]:
    """No token is excused more than the loss of a `blind` draw from the vocabulary."""
    count = len(losses)
    excused = min(max(_FEWEST_EXCUSED, int(_SHARE_EXCUSED * count)), math.ceil(count / 2))
    counted, rest = np.split(np.sort(losses), [count - excused])
    surprise = (counted.sum() + (rest - blind).clip(0).sum()) / max(len(counted), 1)
    return float(losses.mean()), float(surprise)


class _LossByToken(Loss):
    """Keeps each token's loss, of which the engine gives only sums."""

    @cached_property
    def found(self) -> Floats:
        return np.zeros(self.places.shape)

    def terms(self, final: Tensor, sequences: Ints, slots: Ints) -> Tensor:
        losses = super().terms(final, sequences, slots)
        self.found[sequences, slots] = losses[:, 0].cpu().numpy()
        return losses

    def combine(self, terms: Tensor) -> Tensor:
        return terms[..., 0]
