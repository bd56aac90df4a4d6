"""A judge's score of what the model writes, under any number of conditions."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pytest_ei.runtime.compute.token_subset import Ints
from pytest_ei.runtime.engine.decoding import Continuation, Continuations, Decoder, Ending
from pytest_ei.runtime.engine.evaluation import ModelEngine
from pytest_ei.runtime.engine.judges import Judge
from pytest_ei.runtime.engine.passes import Condition
from pytest_ei.runtime.engine.readouts import Readout
from pytest_ei.runtime.inputs.examples import TextExamples
from pytest_ei.runtime.inputs.tokens import Prompt
from pytest_ei.stats.design import Floats


@dataclass(frozen=True)
class Written:
    """What the model wrote under one condition. Each field is [prompts, samples]."""

    continuations: Continuations
    texts: list[list[str]]
    scores: Floats  # not finite where the judge could not score

    @property
    def cut_off(self) -> int:
        return sum(each.ending is Ending.CUT_OFF for own in self.continuations for each in own)

    @property
    def unscored(self) -> int:
        return int((~np.isfinite(self.scores)).sum())


class _AlongTheText(Readout):
    """Reads each prompt's last token and its unedited continuation, and scores nothing."""

    def __init__(self, examples: TextExamples, prompts: Sequence[Prompt]) -> None:
        pairs = zip(prompts, examples.stems_after(prompts), strict=True)
        whole = [prompt.tokens + stem for prompt, (stem,) in pairs]
        reads = [range(len(p.tokens) - 1, len(x)) for p, x in zip(prompts, whole, strict=True)]
        super().__init__(examples.tokeniser.subject, prompts, list(enumerate(whole)), reads)

    def terms(self, final: Tensor, sequences: Ints, slots: Ints) -> Tensor:
        return torch.zeros((len(final), 1), device=final.device)


class TextEngine:
    """The engine of a metric on generated text. A prompt's samples are averaged.

    An edit's size, and whether it reaches the output, are measured along the text that the
    unedited model writes, where the target and its controls can be compared token for token.
    """

    def __init__(
        self,
        examples: TextExamples,
        prompts: Sequence[Prompt],
        decoder: Decoder,
        judge: Judge,
        unedited: Callable[[Sequence[Prompt]], Continuations],
    ) -> None:
        self.examples, self.prompts, self.decoder = examples, prompts, decoder
        self.judge, self.unedited = judge, unedited
        self._scores: dict[tuple[str, int], float] = {}
        self._written: dict[Condition, Written] = {}

    @cached_property
    def readout(self) -> Readout:
        return _AlongTheText(self.examples, self.prompts)

    @cached_property
    def _along(self) -> ModelEngine:
        decoder = self.decoder
        return ModelEngine(decoder.traces, self.readout, decoder.batch_size, decoder.tick)

    @property
    def last_reads(self) -> Tensor:
        return self._along.last_reads

    @property
    def slowed(self) -> str | None:
        return self._along.slowed

    def noise(self) -> float:
        """Rounding that changes a token changes a score as any other cause does: by the item."""
        return 0.0

    def values(self, conditions: Sequence[Condition]) -> Floats:
        with np.errstate(invalid="ignore"):
            return np.stack([each.scores.mean(axis=1) for each in self.written(conditions)])

    def compare(self, condition: Condition) -> tuple[Floats, Floats, bool]:
        baseline, edited = self.values([(), condition])
        return baseline, edited, self._along.compare(condition)[2]

    def written(self, conditions: Sequence[Condition]) -> list[Written]:
        keys = list(map(tuple, conditions))
        new = [key for key in dict.fromkeys(keys) if key not in self._written]
        found = dict[Condition, Continuations]()
        if () in new:
            found[()] = self.unedited(self.prompts)
        if edited := list(filter(None, new)):
            found |= dict(
                zip(edited, self.decoder.continuations(self.prompts, edited), strict=True)
            )
        texts = {key: [list(map(self._text, own)) for own in each] for key, each in found.items()}
        self._judge({(x, n) for each in texts.values() for n, own in enumerate(each) for x in own})
        for key, continuations in found.items():
            scores = [[self._scores[x, n] for x in own] for n, own in enumerate(texts[key])]
            has_text = [[x.ending is not Ending.NOT_FINITE for x in own] for own in continuations]
            self._written[key] = Written(
                continuations, texts[key], np.where(has_text, scores, math.nan)
            )
        return [self._written[key] for key in keys]

    def _text(self, continuation: Continuation) -> str:
        tokenizer = self.examples.tokeniser.tokenizer_for(self.prompts[0].row)
        return tokenizer.decode(continuation.tokens, skip_special_tokens=True)

    def _judge(self, pairs: set[tuple[str, int]]) -> None:
        """Each text once, in an order that tells nothing of the conditions."""
        new = sorted(pairs - self._scores.keys(), key=lambda x: (zlib.crc32(x[0].encode()), x))
        scores = self.judge([text for text, _ in new], [self.prompts[n].row for _, n in new])
        self._scores |= dict(zip(new, scores, strict=True))
