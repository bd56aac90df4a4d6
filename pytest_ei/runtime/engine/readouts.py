"""Metrics: which sequences each needs, which positions it reads, and how it scores them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pytest_ei.errors import ClaimError
from pytest_ei.runtime.compute.devices import sent
from pytest_ei.runtime.compute.tables import Table
from pytest_ei.runtime.compute.token_subset import Ints
from pytest_ei.runtime.inputs.answers import by_stem, choices
from pytest_ei.runtime.inputs.batches import ABSENT, on_host, padded
from pytest_ei.runtime.inputs.branches import numbered
from pytest_ei.runtime.inputs.tokens import Prompt, Tokeniser, Tokens
from pytest_ei.runtime.subjects.language_model import Subject

_PASS_TOKENS_A_READ = 2  # a read has a row of logits, so fewer are taken at once
_FEW_TOKENS = 32


class Readout(ABC):
    """A prompt has one sequence, or more if its answers run to several tokens."""

    def __init__(
        self,
        subject: Subject,
        prompts: Sequence[Prompt],
        sequences: Sequence[tuple[int, Tokens]],
        reads: Sequence[Sequence[int]],
    ) -> None:
        self.subject, self.prompts = subject, prompts
        # Nothing after the last read can change the metric. One token more is kept, so that
        # `loss` shares its clean pass with all else that is read from the same prompts.
        self.sequences = [s[: max(at) + 2] for (_, s), at in zip(sequences, reads, strict=True)]
        self.owners, self.places = np.array([index for index, _ in sequences]), on_host(reads)
        self.branches = numbered(self.owners)
        self.prompt_of, self.reads = (sent(x, subject.device) for x in (self.owners, self.places))

    @abstractmethod
    def terms(self, final: Tensor, sequences: Ints, slots: Ints) -> Tensor:
        """From the final states at some reads, [reads, width], to [reads, terms]."""

    def score(self, final: Tensor, sequences: Ints, slots: Ints) -> Tensor:
        """The same, a few reads at a time."""
        step = max(1, self.subject.room.tokens // _PASS_TOKENS_A_READ)
        parts = (slice(start, start + step) for start in range(0, len(final), step))
        return torch.cat([self.terms(final[each], sequences[each], slots[each]) for each in parts])

    def combine(self, terms: Tensor) -> Tensor:
        """From each sequence's summed terms to [conditions, rows]: by default, a mean of reads."""
        rows = np.array([prompt.index for prompt in self.prompts])[self.owners]
        counts = np.bincount(rows, (self.places >= 0).sum(1)).astype(np.float32)
        totals = terms.new_zeros((len(terms), len(counts)))
        return totals.index_add(1, self._sent(rows), terms[..., 0]) / self._sent(counts)

    def _sent(self, values: Any) -> Tensor:
        return sent(values, self.subject.device)


class Answers(Readout):
    """`logit_diff`, `log_prob` and `prob_diff`. Each answer is scored whole."""

    def __init__(
        self, tokeniser: Tokeniser, prompts: Sequence[Prompt], metric: str, *, joined: bool
    ) -> None:
        self.metric = metric
        self.choices = [choices(tokeniser, prompt, metric, joined=joined) for prompt in prompts]
        members: dict[tuple[int, Tokens], list[Tokens]] = {}
        for index, sides in enumerate(self.choices):
            if len(sides) == 2 and set(sides[0]) & set(sides[1]):
                raise prompts[index].row.error(
                    "`answer` and `foil` are the same tokens; change one"
                )
            members |= {(index, stem): alike for stem, alike in by_stem(sides).items()}
        super().__init__(
            tokeniser.subject,
            prompts,
            [(index, prompts[index].tokens + stem) for index, stem in members],
            [[len(prompts[i].tokens) - 1 + n for n in range(len(s) + 1)] for i, s in members],
        )
        most = max(map(len, members.values()))
        tokens = np.full((*self.reads.shape, most), ABSENT)
        place: dict[tuple[int, Tokens], int] = {}
        for sequence, ((index, _), alike) in enumerate(members.items()):
            tokens[sequence, : len(alike[0]), : len(alike)] = np.array(alike).T
            place |= {(index, each): sequence * most + n for n, each in enumerate(alike)}
        self.tokens = tokens
        self.sides = [
            padded([[place[i, c] for c in row] for i, row in enumerate(side)], self.subject.device)
            for side in zip(*self.choices, strict=True)
        ]
        # In a difference of two next tokens the normaliser cancels, and with it the vocabulary.
        self.normalise = metric != "logit_diff" or self.reads.shape[1] > 1 or most > _FEW_TOKENS

    def terms(self, final: Tensor, sequences: Ints, slots: Ints) -> Tensor:
        tokens, output = self._sent(self.tokens[sequences, slots]), self.subject.output
        scored = output.log_probabilities if self.normalise else output.chosen
        return scored(final, tokens.clamp(min=0)).where(tokens != ABSENT, 0)

    def combine(self, terms: Tensor) -> Tensor:
        answer, *foil = (
            terms.flatten(1)[:, side].where(side != ABSENT, -math.inf).logsumexp(-1)
            for side in self.sides
        )
        if self.metric == "prob_diff":
            return answer.exp() - foil[0].exp()
        return answer - foil[0] if foil else answer


class Loss(Readout):
    """The mean negative log-probability of the prompt's scored tokens."""

    def __init__(self, subject: Subject, prompts: Sequence[Prompt], scored: list[Tokens]) -> None:
        super().__init__(subject, prompts, _own(prompts), [[p - 1 for p in at] for at in scored])
        tokens = [[p.tokens[i] for i in at] for p, at in zip(prompts, scored, strict=True)]
        self.tokens = on_host(tokens)

    def terms(self, final: Tensor, sequences: Ints, slots: Ints) -> Tensor:
        tokens = self._sent(self.tokens[sequences, slots, None])
        return -self.subject.output.log_probabilities(final, tokens)


class Divergence(Readout):
    """KL from the distributions that the `reference` final states give."""

    def __init__(
        self, subject: Subject, prompts: Sequence[Prompt], reads: list[Tokens], reference: Table
    ) -> None:
        super().__init__(subject, prompts, _own(prompts), reads)
        self.reference = reference

    def terms(self, final: Tensor, sequences: Ints, slots: Ints) -> Tensor:
        reads, which = np.unique(sequences * self.reads.shape[1] + slots, return_inverse=True)
        reference = self.reference[tuple(map(self._sent, np.divmod(reads, self.reads.shape[1])))]
        clean = self._log_probabilities(reference).index_select(0, self._sent(which))
        return (clean.exp() * (clean - self._log_probabilities(final))).sum(-1, keepdim=True)

    def _log_probabilities(self, final: Tensor) -> Tensor:
        return self.subject.logits(final.to(self.subject.dtype)).log_softmax(-1)


class UnroundedDivergence(Divergence):
    """Rounding logits to half precision moves a distribution further than a mild edit does."""

    def _log_probabilities(self, final: Tensor) -> Tensor:
        return self.subject.logits(final.float()).log_softmax(-1)


class OwnMetric(Readout):
    """The user's `function(logits, row)`, on the logits that follow the prompt."""

    def __init__(
        self, subject: Subject, prompts: Sequence[Prompt], function: Callable[..., Any]
    ) -> None:
        super().__init__(subject, prompts, _own(prompts), [[len(p.tokens) - 1] for p in prompts])
        self.function = function

    def terms(self, final: Tensor, sequences: Ints, slots: Ints) -> Tensor:
        pairs = zip(self.subject.logits(final), sequences, strict=True)
        return torch.stack([self._call(logits, self.prompts[n]) for logits, n in pairs])[:, None]

    def _call(self, logits: Tensor, prompt: Prompt) -> Tensor:
        value = self.function(logits, prompt.row)
        try:
            return torch.as_tensor(value, device=logits.device).float().reshape(())
        except (TypeError, RuntimeError, ValueError):
            raise ClaimError(f"a metric must return one number, not {value!r:.80}") from None


def _own(prompts: Sequence[Prompt]) -> list[tuple[int, Tokens]]:
    return [(index, prompt.tokens) for index, prompt in enumerate(prompts)]
