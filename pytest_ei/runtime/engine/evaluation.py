"""A metric on a set of prompts, under any number of conditions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from pytest_ei.runtime.engine.passes import Condition, PartialPass, PassOutput, positions_on_host
from pytest_ei.runtime.engine.precision import noise_of
from pytest_ei.runtime.engine.readouts import Readout
from pytest_ei.runtime.engine.shortcuts import shortcut_for
from pytest_ei.runtime.engine.trace import Traces
from pytest_ei.runtime.inputs.batches import Chunk, chunks, in_order, on_host
from pytest_ei.runtime.inputs.branches import Branches
from pytest_ei.runtime.inputs.tokens import Tokens
from pytest_ei.stats.design import Floats

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


class Engine:
    """Takes the chunks one at a time, and each through all the conditions."""

    def __init__(
        self,
        traces: Traces,
        readout: Readout,
        batch_size: int | None = None,
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        self.traces, self.readout, self.subject, self.tick = traces, readout, traces.subject, tick
        self.batch_size = batch_size
        longest = max(map(len, readout.sequences))
        self.shortcut = self._fitting(lambda: shortcut_for(self.subject, longest))
        self._chunks: dict[int, list[Chunk]] = {}
        self._clean: dict[Chunk, Tensor] = {}

    @property
    def is_fastest(self) -> bool:
        return self.shortcut.skips_tokens

    @property
    def chunks(self) -> list[Chunk]:
        if (halvings := self.subject.room.halvings) not in self._chunks:
            made = list(chunks(self.subject, self.readout.sequences, self.batch_size))
            self._chunks, self._clean = {halvings: made}, {}
        return self._chunks[halvings]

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
        def totals(window: PartialPass) -> Tensor:
            layouts = window.layouts(every_read=torch.is_grad_enabled())
            return self._totals(window, map(window.run, layouts), len(conditions))

        return self._combined(conditions, totals)

    @torch.no_grad()
    def states(self, condition: Condition, sites: Sequence[str]) -> list[Tensor]:
        """Each site's activations where the metric reads: [sequences, reads, width]."""
        seen = self._fitting(lambda: [each.states() for each in self._windows([condition], sites)])
        return [in_order(parts, self.chunks, dim=1)[0] for parts in zip(*seen, strict=True)]

    @torch.no_grad()
    def compare(self, condition: Condition) -> tuple[Floats, Floats, bool]:
        """The metric without and with the edits, and whether they reach what it reads.

        Both passes have the same shape, so where an edit has no path the two are equal.
        """
        reached = torch.zeros((), dtype=torch.bool, device=self.subject.device)

        def both(window: PartialPass) -> Iterator[PassOutput]:
            for layout in window.layouts(every_read=False):
                clean, seen = window.run(layout, edited=False), window.run(layout)
                (before,), (after,) = clean.states, seen.states
                rounding = self.subject.resolution * before.norm(dim=-1)
                reached.logical_or_(~((after - before).norm(dim=-1) <= rounding).all())
                yield clean
                yield PassOutput(seen.states, seen.condition + 1, seen.row, seen.slot)

        values = self._combined([condition], lambda window: self._totals(window, both(window), 2))
        baseline, edited = values.double().cpu().numpy()
        return baseline, edited, bool(reached)

    @torch.no_grad()
    def values_from(self, other: Callable[[PartialPass, Tensor], Tensor]) -> Floats:
        """The metric if the clean final states, [rows, reads, width], were others."""

        def totals(window: PartialPass) -> Tensor:
            return self._terms(window, other(window, window.states()[0][0])).sum(1)[None]

        return self._combined([()], totals).double().cpu().numpy()[0]

    def _combined(
        self, conditions: Sequence[Condition], totals: Callable[[PartialPass], Tensor]
    ) -> Tensor:
        terms = self._fitting(lambda: list(map(totals, self._windows(conditions))))
        return self.readout.combine(in_order(terms, self.chunks, dim=1))

    def _totals(self, window: PartialPass, passes: Iterable[PassOutput], conditions: int) -> Tensor:
        """[conditions, rows, terms]. A read that no edit can reach keeps its clean term."""
        scored, count = [], 0
        for seen in passes:
            terms = self.readout.score(seen.states[0], window.chunk.rows[seen.row], seen.slot)
            scored.append((tuple(map(window.send, (seen.condition, seen.row, seen.slot))), terms))
            count += len(terms)
            self.tick()
        if count < conditions * (window.reads >= 0).sum():
            table = self._clean_terms(window).repeat(conditions, 1, 1, 1)
        else:
            table = terms.new_zeros((conditions, *window.reads.shape, terms.shape[-1]))
        for where, terms in scored:
            table[where] = terms
        return table.sum(2)

    @torch.no_grad()
    def _clean_terms(self, like: PartialPass) -> Tensor:
        if like.chunk not in self._clean:
            (window,) = self._windows([()], among=[like.chunk])
            self._clean[like.chunk] = self._terms(window, window.states()[0][0])
        return self._clean[like.chunk]

    def _terms(self, window: PartialPass, final: Tensor) -> Tensor:
        """From [rows, reads, width] to [rows, reads, terms]."""
        row, slot = np.nonzero(window.reads >= 0)
        where = window.send(row), window.send(slot)
        terms = self.readout.score(final[where], window.chunk.rows[row], slot)
        self.tick()
        return terms.new_zeros((*window.reads.shape, terms.shape[-1])).index_put_(where, terms)

    def _windows(
        self,
        conditions: Sequence[Condition],
        sites: Sequence[str] = (),
        among: Sequence[Chunk] = (),
    ) -> Iterator[PartialPass]:
        positions, sites = positions_on_host(conditions), sites or [self.subject.final]
        for chunk in among or self.chunks:
            prompts, reads = self.readout.owners[chunk.rows], self.readout.places[chunk.rows]
            yield PartialPass(
                self.traces,
                self.shortcut,
                chunk,
                prompts,
                reads,
                conditions,
                sites,
                positions,
                branches=self.readout.branches[chunk.rows],
            )

    def _fitting[T](self, work: Callable[[], T]) -> T:
        return self.subject.room.fitting(work, self.traces.stash.shrink)


@torch.no_grad()
def states_under(
    setup: Setup, conditions: Sequence[Condition], site: str, positions: Sequence[Tokens]
) -> Tensor:
    """A site's activations on the prompts: [conditions, prompts, positions, width]."""
    subject, traces, edited = setup.subject, setup.study.traces, positions_on_host(conditions)
    into_stems = setup.branches(setup.prompts, [positions])
    runs = into_stems or Branches(setup.prompts, [[()]] * len(positions))
    sequences, reads = runs.sequences, on_host(runs.positions(positions))

    def work() -> Tensor:
        shortcut = shortcut_for(subject, max(map(len, sequences)))
        batches = list(chunks(subject, sequences, setup.study.options.batch_size))
        windows = (
            PartialPass(
                traces,
                shortcut,
                each,
                runs.owners[each.rows],
                reads[each.rows],
                conditions,
                [site],
                edited,
                branches=runs.numbers[each.rows],
            )
            for each in batches
        )
        return in_order([window.states()[0] for window in windows], batches, dim=1).float()

    seen = subject.room.fitting(work, traces.stash.shrink)
    return seen[:, *runs.sources(positions, seen.device)] if into_stems else seen
