"""A metric on a set of prompts, under any number of conditions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pytest_ei.runtime.compute.devices import sent
from pytest_ei.runtime.engine.passes import Condition, PartialPass, PassOutput, positions_on_host
from pytest_ei.runtime.engine.readouts import Readout
from pytest_ei.runtime.engine.shortcuts import shortcut_for
from pytest_ei.runtime.engine.trace import Traces
from pytest_ei.runtime.inputs.batches import Chunk, at_positions, chunks, in_order, on_host
from pytest_ei.runtime.inputs.branches import Branches
from pytest_ei.runtime.inputs.examples import TextExamples
from pytest_ei.runtime.inputs.tokens import Prompt, Tokens
from pytest_ei.spec.site import Site
from pytest_ei.stats.design import Floats

# Measured between batch shapes: the final state moves by some tens of float32 steps.
_FLOAT32_JITTER = 32 * torch.finfo(torch.float32).eps


class ModelEngine:
    """A language model's engine, which recomputes only what an edit can reach.

    It takes the chunks of prompts one at a time, and each through all the conditions.
    """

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
    def prompts(self) -> Sequence[Prompt]:
        return self.readout.prompts

    @property
    def slowed(self) -> str | None:
        return None if self.shortcut.skips_tokens else self.shortcut.value

    @property
    def chunks(self) -> list[Chunk]:
        if (halvings := self.subject.budget.halvings) not in self._chunks:
            made = list(chunks(self.subject, self.readout.sequences, self.batch_size))
            self._chunks, self._clean = {halvings: made}, {}
        return self._chunks[halvings]

    @torch.no_grad()
    def noise(self) -> float:
        """The mean gap to float32 of a half-precision model, or else float32's own jitter."""
        subject = self.subject

        def jittered(_partial_pass: PartialPass, final: Tensor) -> Tensor:
            pattern = torch.randn(final.shape[-1], generator=torch.Generator().manual_seed(0))
            return final * (1 + _FLOAT32_JITTER * sent(pattern, final.device))

        def exact(partial_pass: PartialPass, _final: Tensor) -> Tensor:
            seen: list[Tensor] = []
            with subject.in_float32():
                subject.run(partial_pass.chunk.ids, [(subject.final, seen.append)])
            return at_positions(seen[0], partial_pass.send(partial_pass.reads))

        (one,) = self.values([()])
        two = self._values_from(jittered if subject.dtype == torch.float32 else exact)
        gaps = np.abs(one[np.isfinite(one)] - two[np.isfinite(one)])
        return float(gaps.mean()) if len(gaps) else 0.0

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
        def totals(partial_pass: PartialPass) -> Tensor:
            layouts = partial_pass.layouts(every_read=torch.is_grad_enabled())
            return self._totals(partial_pass, map(partial_pass.run, layouts), len(conditions))

        return self._combined(conditions, totals)

    @torch.no_grad()
    def states(self, condition: Condition, sites: Sequence[Site]) -> list[Tensor]:
        """Each site's activations where the metric reads: [sequences, reads, width]."""
        seen = self._fitting(
            lambda: [each.states() for each in self._partial_passes([condition], sites)]
        )
        return [in_order(parts, self.chunks, dim=1)[0] for parts in zip(*seen, strict=True)]

    @torch.no_grad()
    def compare(self, condition: Condition) -> tuple[Floats, Floats, bool]:
        """The metric without and with the edits, and whether they reach what it reads.

        Both passes have the same shape, so where an edit has no path the two are equal.
        """
        reached = torch.zeros((), dtype=torch.bool, device=self.subject.device)

        def both(partial_pass: PartialPass) -> Iterator[PassOutput]:
            for layout in partial_pass.layouts(every_read=False):
                clean, seen = partial_pass.run(layout, edited=False), partial_pass.run(layout)
                (before,), (after,) = clean.states, seen.states
                rounding = self.subject.resolution * before.norm(dim=-1)
                reached.logical_or_(~((after - before).norm(dim=-1) <= rounding).all())
                yield clean
                yield PassOutput(seen.states, seen.condition + 1, seen.row, seen.slot)

        values = self._combined([condition], lambda each: self._totals(each, both(each), 2))
        baseline, edited = values.double().cpu().numpy()
        return baseline, edited, bool(reached)

    @torch.no_grad()
    def _values_from(self, other: Callable[[PartialPass, Tensor], Tensor]) -> Floats:
        """The metric if the clean final states, [rows, reads, width], were others."""

        def totals(partial_pass: PartialPass) -> Tensor:
            final = other(partial_pass, partial_pass.states()[0][0])
            return self._terms(partial_pass, final).sum(1)[None]

        return self._combined([()], totals).double().cpu().numpy()[0]

    def _combined(
        self, conditions: Sequence[Condition], totals: Callable[[PartialPass], Tensor]
    ) -> Tensor:
        terms = self._fitting(lambda: list(map(totals, self._partial_passes(conditions))))
        return self.readout.combine(in_order(terms, self.chunks, dim=1))

    def _totals(
        self, partial_pass: PartialPass, passes: Iterable[PassOutput], conditions: int
    ) -> Tensor:
        """[conditions, rows, terms]. A read that no edit can reach keeps its clean term."""
        scored, count = [], 0
        for seen in passes:
            terms = self.readout.score(seen.states[0], partial_pass.chunk.rows[seen.row], seen.slot)
            where = tuple(map(partial_pass.send, (seen.condition, seen.row, seen.slot)))
            scored.append((where, terms))
            count += len(terms)
            self.tick()
        if count < conditions * (partial_pass.reads >= 0).sum():
            table = self._clean_terms(partial_pass).repeat(conditions, 1, 1, 1)
        else:
            table = terms.new_zeros((conditions, *partial_pass.reads.shape, terms.shape[-1]))
        for where, terms in scored:
            table[where] = terms
        return table.sum(2)

    @torch.no_grad()
    def _clean_terms(self, like: PartialPass) -> Tensor:
        if like.chunk not in self._clean:
            (partial_pass,) = self._partial_passes([()], among=[like.chunk])
            self._clean[like.chunk] = self._terms(partial_pass, partial_pass.states()[0][0])
        return self._clean[like.chunk]

    def _terms(self, partial_pass: PartialPass, final: Tensor) -> Tensor:
        """From [rows, reads, width] to [rows, reads, terms]."""
        row, slot = np.nonzero(partial_pass.reads >= 0)
        where = partial_pass.send(row), partial_pass.send(slot)
        terms = self.readout.score(final[where], partial_pass.chunk.rows[row], slot)
        self.tick()
        table = terms.new_zeros((*partial_pass.reads.shape, terms.shape[-1]))
        return table.index_put_(where, terms)

    def _partial_passes(
        self,
        conditions: Sequence[Condition],
        sites: Sequence[Site] = (),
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
        return self.subject.budget.fitting(work, self.traces.store.shrink)


@torch.no_grad()
def states_under(
    traces: Traces,
    examples: TextExamples,
    conditions: Sequence[Condition],
    site: Site,
    positions: Sequence[Tokens],
    batch_size: int | None,
) -> Tensor:
    """A site's activations on the prompts: [conditions, prompts, positions, width]."""
    subject, edited = traces.subject, positions_on_host(conditions)
    into_stems = examples.branches(examples.prompts, [positions])
    runs = into_stems or Branches(examples.prompts, [[()]] * len(positions))
    sequences, reads = runs.sequences, on_host(runs.positions(positions))

    def work() -> Tensor:
        shortcut = shortcut_for(subject, max(map(len, sequences)))
        batches = list(chunks(subject, sequences, batch_size))
        partial_passes = (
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
        return in_order([each.states()[0] for each in partial_passes], batches, dim=1).float()

    seen = subject.budget.fitting(work, traces.store.shrink)
    return seen[:, *runs.sources(positions, seen.device)] if into_stems else seen
