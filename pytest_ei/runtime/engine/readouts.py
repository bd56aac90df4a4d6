"""Metrics: which sequences each needs, which positions it reads, and how it scores them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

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
from pytest_ei.runtime.inputs.examples import TextExamples
from pytest_ei.runtime.inputs.positions import scored
from pytest_ei.runtime.inputs.tokens import Prompt, Tokens
from pytest_ei.runtime.subjects.language_model import LanguageModel

_PASS_TOKENS_A_READ = 2  # a read has a row of logits, so fewer are taken at once
_FEW_TOKENS = 32


class Readout(ABC):
    """A metric on some prompts: the sequences to run, the positions to read, and their score.

    A prompt has one sequence, or more if its answers run to several tokens.
    """

    def __init__(
        self,
        subject: LanguageModel,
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
        step = max(1, self.subject.budget.tokens // _PASS_TOKENS_A_READ)
        parts = (slice(start, start + step) for start in range(0, len(final), step))
        return torch.cat([self.terms(final[each], sequences[each], slots[each]) for each in parts])

    def combine(self, terms: Tensor) -> Tensor:
        """From each sequence's summed terms to [conditions, rows]: by default, a mean of reads."""
        rows = np.array([prompt.index for prompt in self.prompts])[self.owners]
        counts = np.bincount(rows, (self.places >= 0).sum(1)).astype(np.float32)
        totals = terms.new_zeros((len(terms), len(counts)))
        return totals.index_add(1, self._sent(rows), terms[..., 0]) / self._sent(counts)

    def deciding(self, prompt: int, reads: Tokens) -> Tokens:
        """Those of the reads of a prompt's first sequence on which the metric turns."""
        return reads

    def opposed_tokens(self) -> list[Tokens]:
        """The answer's and the foil's token where they first differ, in the rows that have two."""
        return []

    def _sent(self, values: Any) -> Tensor:
        return sent(values, self.subject.device)


class Answers(Readout):
    """The log-probabilities of whole answers, which a subclass combines."""

    columns: ClassVar[tuple[str, ...]] = ("answer", "foil")
    is_a_log_ratio: ClassVar[bool] = False

    def __init__(self, examples: TextExamples, prompts: Sequence[Prompt]) -> None:
        tokeniser, joined = examples.tokeniser, examples.items.joined
        self.choices = [choices(tokeniser, each, self.columns, joined=joined) for each in prompts]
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
        self.normalise = not self.is_a_log_ratio or self.reads.shape[1] > 1 or most > _FEW_TOKENS

    def terms(self, final: Tensor, sequences: Ints, slots: Ints) -> Tensor:
        tokens, output = self._sent(self.tokens[sequences, slots]), self.subject.output
        score = output.log_probabilities if self.normalise else output.chosen
        return score(final, tokens.clamp(min=0)).where(tokens != ABSENT, 0)

    def of_each_side(self, terms: Tensor) -> list[Tensor]:
        """For each column, the log-probability that one of its answers follows."""
        return [
            terms.flatten(1)[:, side].where(side != ABSENT, -math.inf).logsumexp(-1)
            for side in self.sides
        ]

    def deciding(self, prompt: int, reads: Tokens) -> Tokens:
        if len(self.columns) == 1:
            return reads
        (answer, *_), (foil, *_) = self.choices[prompt]
        differing = (read for read, a, b in zip(reads, answer, foil, strict=False) if a != b)
        return (next(differing, reads[-1]),)

    def opposed_tokens(self) -> list[Tokens]:
        rows = (zip(*(side[0] for side in sides), strict=False) for sides in self.choices)
        firsts = (next((pair for pair in row if len(set(pair)) > 1), None) for row in rows)
        return list(filter(None, firsts))


class LogProbability(Answers):
    columns = ("answer",)

    def combine(self, terms: Tensor) -> Tensor:
        return self.of_each_side(terms)[0]


class LogitDifference(Answers):
    is_a_log_ratio = True

    def combine(self, terms: Tensor) -> Tensor:
        answer, foil = self.of_each_side(terms)
        return answer - foil


class ProbabilityDifference(Answers):
    def combine(self, terms: Tensor) -> Tensor:
        answer, foil = self.of_each_side(terms)
        return answer.exp() - foil.exp()


class Loss(Readout):
    """The mean negative log-probability of the prompts' tokens at some positions."""

    def __init__(
        self, subject: LanguageModel, prompts: Sequence[Prompt], spans: Sequence[Tokens]
    ) -> None:
        super().__init__(subject, prompts, _own(prompts), [[p - 1 for p in at] for at in spans])
        tokens = [[p.tokens[i] for i in at] for p, at in zip(prompts, spans, strict=True)]
        self.tokens = on_host(tokens)

    @classmethod
    def of_the_span(cls, examples: TextExamples, prompts: Sequence[Prompt]) -> Loss:
        spans = [scored(examples.tokeniser, prompt, examples.items.span) for prompt in prompts]
        return cls(examples.tokeniser.subject, prompts, spans)

    def terms(self, final: Tensor, sequences: Ints, slots: Ints) -> Tensor:
        tokens = self._sent(self.tokens[sequences, slots, None])
        return -self.subject.output.log_probabilities(final, tokens)


class Divergence(Readout):
    """KL from the distributions that the `reference` final states give."""

    def __init__(
        self,
        subject: LanguageModel,
        prompts: Sequence[Prompt],
        reads: list[Tokens],
        reference: Table,
    ) -> None:
        super().__init__(subject, prompts, _own(prompts), reads)
        self.reference = reference

    @classmethod
    def from_the_prompts(cls, examples: TextExamples, prompts: Sequence[Prompt]) -> Divergence:
        """The reference is the unedited model on the examples' own prompts."""
        tokeniser, span = examples.tokeniser, examples.items.span

        def reads(prompt: Prompt) -> Tokens:
            if span is None:
                return (len(prompt.tokens) - 1,)
            return tuple(position - 1 for position in scored(tokeniser, prompt, span))

        here, there = list(map(reads, prompts)), list(map(reads, examples.prompts))
        for prompt, own, other in zip(prompts, here, there, strict=True):
            if len(own) != len(other):
                raise prompt.row.error(
                    "the span has other numbers of tokens in the prompt and the counterfactual; "
                    "give both the same"
                )
        (reference,) = examples.tables(examples.prompts, [(tokeniser.subject.final, there)])
        return cls(tokeniser.subject, prompts, here, reference)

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
        self, subject: LanguageModel, prompts: Sequence[Prompt], function: Callable[..., Any]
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


_BY_NAME: dict[str, Callable[[TextExamples, Sequence[Prompt]], Readout]] = {
    "logit_diff": LogitDifference,
    "log_prob": LogProbability,
    "prob_diff": ProbabilityDifference,
    "loss": Loss.of_the_span,
    "kl": Divergence.from_the_prompts,
}


def readout_for(
    metric: str | Callable[..., Any], examples: TextExamples, prompts: Sequence[Prompt]
) -> Readout:
    """`prompts` are the examples' prompts or their counterfactuals."""
    if callable(metric):
        return OwnMetric(examples.tokeniser.subject, prompts, metric)
    return _BY_NAME[metric](examples, prompts)


def _own(prompts: Sequence[Prompt]) -> list[tuple[int, Tokens]]:
    return [(index, prompt.tokens) for index, prompt in enumerate(prompts)]
