"""A metric on a set of prompts, under any number of conditions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from pytest_ei.runtime.batches import Chunk, chunks, in_order, padded
from pytest_ei.runtime.passes import Condition, Edit, Shortcut, Window
from pytest_ei.runtime.precision import noise_of
from pytest_ei.runtime.readouts import Readout
from pytest_ei.runtime.shortcuts import shortcut_for
from pytest_ei.runtime.tokens import Tokens
from pytest_ei.runtime.trace import Traces
from pytest_ei.stats.design import Floats

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


class Engine:
    def __init__(
        self,
        traces: Traces,
        readout: Readout,
        batch_size: int | None = None,
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        self.traces, self.readout, self.subject, self.tick = traces, readout, traces.subject, tick
        self.chunks = list(chunks(self.subject, readout.sequences, batch_size))
        self.shortcut = shortcut_for(self.subject, max(map(len, readout.sequences)))

    @property
    def is_fastest(self) -> bool:
        return self.shortcut is Shortcut.LAYERS_AND_TOKENS

    def noise(self) -> float:
        return noise_of(self)

    @cached_property
    def last_reads(self) -> Tensor:
        """For each prompt, the last position that the metric reads."""
        owners, last = self.readout.prompt_of, self.readout.reads.amax(1)
        return last.new_zeros(len(self.readout.prompts)).scatter_reduce(0, owners, last, "amax")

    @torch.no_grad()
    def values(self, conditions: Sequence[Condition]) -> Floats:
        """The metric for each condition and row."""
        return self.differentiable(conditions).double().cpu().numpy()

    def differentiable(self, conditions: Sequence[Condition]) -> Tensor:
        terms = []
        for chunk, window in self._windows([edit for each in conditions for edit in each]):
            scored = []
            for group in window.groups(conditions):
                (final,) = window.run(group, [self.subject.final])
                scored.append(self.readout.score(final, chunk.index))
                self.tick()
            terms.append(torch.cat(scored))
        return self.readout.combine(in_order(terms, self.chunks, dim=1))

    @torch.no_grad()
    def states(self, condition: Condition, sites: Sequence[str]) -> list[Tensor]:
        """Each site's activations where the metric reads: [sequences, reads, width]."""
        seen = [window.run([condition], sites) for _, window in self._windows(condition, sites)]
        return [in_order(parts, self.chunks, dim=1)[0] for parts in zip(*seen, strict=True)]

    @torch.no_grad()
    def compare(self, condition: Condition) -> tuple[Floats, Floats, bool]:
        """The metric without and with the edits, and whether they reach what it reads.

        Both passes have the same shape, so where an edit has no path the two are equal.
        """
        terms, reached = [], False
        for chunk, window in self._windows(condition):
            before, after = (
                window.run([each], [self.subject.final])[0] for each in ((), condition)
            )
            terms.append(self.readout.score(torch.cat([before, after]), chunk.index))
            same = (after - before).norm(dim=-1) <= self.subject.resolution * before.norm(dim=-1)
            reached |= bool((~same[0] & (window.reads >= 0)).any())
            self.tick()
        values = self.readout.combine(in_order(terms, self.chunks, dim=1)).double().cpu().numpy()
        return values[0], values[1], reached

    def _windows(
        self, edits: Sequence[Edit], watched: Sequence[str] = ()
    ) -> Iterator[tuple[Chunk, Window]]:
        for chunk in self.chunks:
            prompts, reads = self.readout.prompt_of[chunk.index], self.readout.reads[chunk.index]
            yield chunk, Window(self.traces, self.shortcut, chunk, prompts, reads, edits, watched)


@torch.no_grad()
def states_under(
    setup: Setup, conditions: Sequence[Condition], site: str, positions: Sequence[Tokens]
) -> Tensor:
    """A site's activations on the prompts: [conditions, prompts, positions, width]."""
    subject, sequences = setup.subject, [prompt.tokens for prompt in setup.prompts]
    shortcut, reads = (
        shortcut_for(subject, max(map(len, sequences))),
        padded(positions, subject.device),
    )
    batches, seen = list(chunks(subject, sequences, setup.study.options.batch_size)), []
    edits = [edit for each in conditions for edit in each]
    for chunk in batches:
        window = Window(
            setup.study.traces, shortcut, chunk, chunk.index, reads[chunk.index], edits, [site]
        )
        seen.append(
            torch.cat([window.run(group, [site])[0] for group in window.groups(conditions)])
        )
    return in_order(seen, batches, dim=1).float()
