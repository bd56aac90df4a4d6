"""Whether generated text is still text: its fluency under the unedited model, and its repetition.

A judge cannot tell. Gibberish holds no refusal, and a loop of one sad word is scored as sad.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pytest_ei.runtime.compute.token_subset import Ints
from pytest_ei.runtime.engine.readouts import Readout
from pytest_ei.runtime.engine.text_engine import TextEngine, Written
from pytest_ei.runtime.inputs.tokens import Prompt, Tokens
from pytest_ei.runtime.interventions.effects import Trial
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.subjects.language_model import LanguageModel
from pytest_ei.stats.design import Floats

# In nats a token, beyond what the unedited model expects of its own samples.
MOST_SURPRISE = 1.0
# In the share of pairs of tokens that are repeats, beyond the unedited text's.
MOST_REPETITION = 0.3
# A change of behaviour must surprise the unedited model somewhere, so these tokens do not count.
_FEWEST_EXCUSED, _SHARE_EXCUSED = 2, 0.25


@dataclass(frozen=True)
class Quality:
    """Of each text under one condition, as [prompts, samples]."""

    loss: Floats  # a token, under the unedited model; not a number for an empty text
    surprise: Floats
    repetition: Floats
    is_empty: NDArray[np.bool_]

    def broken_beside(self, unedited: Quality) -> NDArray[np.bool_]:
        # Greedy text is less surprising than a sample, which is no reason to ask more of another.
        is_gibberish = ~(self.surprise <= unedited.surprise.clip(0) + MOST_SURPRISE)
        loops = self.repetition > unedited.repetition + MOST_REPETITION
        return is_gibberish | loops | (self.is_empty & ~unedited.is_empty)


@dataclass(frozen=True)
class TextChange:
    """The texts of a trial without and with its edit."""

    setup: Setup
    engine: TextEngine
    before: Written
    after: Written

    @property
    def tokens(self) -> int:
        return self.engine.decoder.tokens

    @cached_property
    def unedited_quality(self) -> Quality:
        return quality_of(self.setup, self.engine, self.before)

    @cached_property
    def quality(self) -> Quality:
        return quality_of(self.setup, self.engine, self.after)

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
    return TextChange(trial.setup, trial.engine, *trial.engine.written(trial.conditions))


def quality_of(setup: Setup, engine: TextEngine, written: Written) -> Quality:
    pairs = zip(engine.prompts, written.continuations, strict=True)
    texts = [(prompt, each.tokens) for prompt, own in pairs for each in own]
    known = setup.study.once("surprise by text", dict[tuple[Tokens, Tokens], Floats])
    new = {(p.tokens, text): p for p, text in texts if text and (p.tokens, text) not in known}
    if new:
        readout = _Surprise(setup.language_model, list(new.values()), [text for _, text in new])
        setup.engine_reading(readout).values([()])
        known |= dict(zip(new, readout.by_text(), strict=True))
    measured = [
        (*_fluency(known[prompt.tokens, text]), repetition(text)) if text else (np.nan, 0, 0)
        for prompt, text in texts
    ]
    loss, surprise, repeated = np.reshape(measured, (*written.scores.shape, 3)).transpose(2, 0, 1)
    is_empty = np.array([[not text.strip() for text in own] for own in written.texts])
    return Quality(loss, surprise, repeated, is_empty)


def repetition(tokens: Tokens) -> float:
    pairs = list(pairwise(tokens))
    return 1 - len(set(pairs)) / len(pairs) if pairs else 0.0


def _fluency(by_token: Floats) -> tuple[float, float]:
    loss, entropy = by_token.T
    excused = max(_FEWEST_EXCUSED, int(_SHARE_EXCUSED * len(loss)))
    counted = np.sort(loss - entropy)[:-excused]
    return float(loss.mean()), float(counted.mean()) if len(counted) else 0.0


class _Surprise(Readout):
    """Keeps the loss of each token of some texts, and the entropy from which it was drawn."""

    def __init__(
        self, subject: LanguageModel, prompts: Sequence[Prompt], texts: Sequence[Tokens]
    ) -> None:
        starts = [len(prompt.tokens) - 1 for prompt in prompts]
        whole = [prompt.tokens + text for prompt, text in zip(prompts, texts, strict=True)]
        reads = [range(start, len(each) - 1) for start, each in zip(starts, whole, strict=True)]
        super().__init__(subject, prompts, list(enumerate(whole)), reads)
        self.texts, self.found = texts, np.zeros((*self.places.shape, 2))

    def terms(self, final: Tensor, sequences: Ints, slots: Ints) -> Tensor:
        tokens = [[self.texts[text][slot]] for text, slot in zip(sequences, slots, strict=True)]
        scores = self.subject.logits(final).log_softmax(-1)
        loss = -scores.gather(1, self._sent(tokens))
        entropy = torch.special.entr(scores.exp_()).sum(-1, keepdim=True)
        self.found[sequences, slots] = torch.cat([loss, entropy], dim=1).cpu().numpy()
        return loss

    def combine(self, terms: Tensor) -> Tensor:
        return terms[..., 0]

    def by_text(self) -> list[Floats]:
        return [own[: len(text)] for own, text in zip(self.found, self.texts, strict=True)]
