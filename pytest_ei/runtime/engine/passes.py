"""Forward passes that compute only what their edits can reach, for many conditions at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pytest_ei.runtime.compute.devices import sent
from pytest_ei.runtime.compute.token_subset import Ints, Selection
from pytest_ei.runtime.engine.layout import Layout, packed, whole_rows
from pytest_ei.runtime.engine.trace import Piece, Prefix, Shortcut, Traces, skipping
from pytest_ei.runtime.inputs.batches import Chunk
from pytest_ei.runtime.inputs.branches import in_branch
from pytest_ei.runtime.subjects.hook_points import HookFunction
from pytest_ei.spec.site import Hook, Site


@dataclass(frozen=True, eq=False)
class Onward:
    """How an edit goes on into generated text, whose tokens no table can hold beforehand.

    `change` gets the activations at some tokens, and those that the `donors` have there if they go
    on with the same text. Both are [tokens, width].
    """

    change: Callable[[Tensor, Tensor], Tensor]
    donors: Sequence[tuple[int, ...]] = ()  # a sequence for each prompt
    is_constant: bool = False  # it adds one vector, whatever is there


@dataclass(frozen=True, eq=False)
class Edit:
    """Adds `change(activations, prompts)` at `site`.

    `positions` is [prompts, P], padded with -1. `change` gets the activations there, as
    [n, P, width], and the indices of those n prompts.
    """

    site: Site
    positions: Tensor
    change: Callable[[Tensor, Tensor], Tensor]
    named: Sequence[tuple[int, ...]] | None = None  # the positions, before any was left out
    # In place of `change`, if it must know which of the [n, P] positions these sequences hold.
    change_among: Callable[[Tensor, Tensor, Tensor], Tensor] | None = None
    onward: Onward | None = None


Condition = Sequence[Edit]


@dataclass(frozen=True)
class PassOutput:
    """Each site's activations at some reads, as [reads, width], and whose reads those are."""

    states: list[Tensor]
    condition: Ints
    row: Ints
    slot: Ints


def positions_on_host(conditions: Iterable[Condition]) -> dict[int, Ints]:
    """Every edit's positions, by their `id`, in one transfer."""
    distinct = {id(edit.positions): edit.positions for each in conditions for edit in each}
    if not distinct:
        return {}
    joined = torch.cat([each.flatten() for each in distinct.values()]).cpu()
    parts = joined.split([each.numel() for each in distinct.values()])
    return {
        key: part.view_as(distinct[key]).numpy() for key, part in zip(distinct, parts, strict=True)
    }


def apply_edits(edits: Iterable[tuple[Edit, Ints, Ints]], x: Tensor) -> None:
    """Each edit has its prompts, and the places of its positions among the tokens of `x`."""
    send = partial(sent, device=x.device)
    for edit, prompts, places in edits:
        at = send(places.clip(0).ravel())
        here = x.index_select(0, at).unflatten(0, places.shape).float()
        if edit.change_among:
            change = edit.change_among(here, send(prompts), send(places >= 0))
        else:
            change = edit.change(here, send(prompts))
        change = change.expand_as(here).flatten(0, 1)
        if (places < 0).any():
            present = send(np.flatnonzero(places >= 0))
            at, change = at[present], change.index_select(0, present)
        x.index_add_(0, at, change.to(x.dtype))


@dataclass
class PartialPass:
    """The layers and tokens of one chunk that must be recomputed to see `sites` at `reads`."""

    traces: Traces
    shortcut: Shortcut
    chunk: Chunk
    prompts: Ints  # [rows]: whose edits each row takes
    reads: Ints  # [rows, R], padded with -1
    conditions: Sequence[Condition]
    sites: Sequence[Site]
    positions: dict[int, Ints]
    members: Ints | None = None  # [rows]: the chunk's sequence in each row, if not one for one
    branches: Ints | None = None  # [rows]: which of its prompt's answers each row goes on with

    def __post_init__(self) -> None:
        self.subject, self.stop = self.traces.subject, self.reads.max(1).clip(0) + 1
        self.stop = self.stop.clip(self.subject.least_length(self.chunk.ids.shape[1]))
        self.send = partial(sent, device=self.subject.device)
        edited = {edit.site for each in self.conditions for edit in each}
        self.first = self.subject.layers_between([*edited, *self.sites])[0]
        self.depth = self.subject.layers_between(self.sites)[1]
        # An edit above all that is watched changes none of it.
        self.edited = {s for s in edited if self.subject.layers_between([s])[1] <= self.depth}

    def layouts(self, *, every_read: bool) -> Iterator[Layout]:
        """Unless `every_read` is set, reads that lie before all edits may be left out."""
        if not self.shortcut.skips_tokens:
            return whole_rows(len(self.conditions), self.stop)
        firsts = {key: self._first(each) for key, each in self._positions.items()}
        start = np.stack(
            [np.min([self.stop, *(firsts[id(e.positions)] for e in c)], 0) for c in self.conditions]
        )
        # The unedited model is run as the others are, so that their rounding is alike.
        start[[not each for each in self.conditions]] = start.min(0)
        if every_read:
            start = np.minimum(start, self._first(self.reads))
        return packed(start, self.stop, self.subject.budget.tokens, self.subject.reach)

    def run(self, layout: Layout, *, edited: bool = True) -> PassOutput:
        subject, places = self.subject, layout.places(self.reads[layout.row])
        copy, slot = np.nonzero(places >= 0)
        order = np.lexsort((slot, layout.row[copy]))
        copy, slot = copy[order], slot[order]
        read, seen = self.send(places[copy, slot]), dict[Site, Tensor]()
        rows = self.send(layout.rows if self.members is None else self.members[layout.rows])
        live, edits = self.send(layout.positions), self._edits(layout)
        before, after, late = self._selections(layout, places[copy, slot], edits)

        def edit(site: Site, activation: Tensor) -> Tensor:
            subject.token_subset.selection = after
            # Here the block keeps this very tensor as its residual. Elsewhere it may keep it too.
            own = activation if site.hook == Hook.RESID_MID else activation.clone()
            apply_edits(edits[site] if edited else [], own.view(live.numel(), -1))
            return own

        def note(site: Site, activation: Tensor) -> None:
            seen[site] = activation.reshape(live.numel(), -1).index_select(0, read)

        def clean_output() -> Tensor:
            output = trace["output", self.first - 1]
            return output[rows.to(output.device)[:, None], live.to(output.device)]

        hooks: list[tuple[Site, HookFunction]] = [(site, partial(edit, site)) for site in edits]
        hooks += [(site, partial(note, site)) for site in self.sites]
        trace, inputs = self._trace, dict[str, Any]()
        if self.shortcut.skips_tokens:
            inputs = {"position_ids": live, "attention_mask": self._mask(layout), "use_cache": True}
            inputs["past_key_values"] = Prefix(trace, rows, layout.prefix)
        with (
            skipping(subject, 0 if self.shortcut is Shortcut.NONE else self.first, clean_output),
            subject.token_subset.on(before, subject.late_maps(self.depth - 1), late),
        ):
            subject.run(self.chunk.ids[rows[:, None], live], hooks, **inputs)
        return PassOutput(
            [seen[s] for s in self.sites], layout.condition[copy], layout.row[copy], slot
        )

    def states(self) -> list[Tensor]:
        """Each site's activations, as [conditions, rows, reads, width]; 0 where none is read."""
        shape, found = (len(self.conditions), *self.reads.shape), dict[int, Tensor]()
        layouts = list(self.layouts(every_read=True))
        for seen in map(self.run, layouts or whole_rows(1, self.stop)):
            where = tuple(map(self.send, (seen.condition, seen.row, seen.slot)))
            for number, x in enumerate(seen.states):
                if number not in found:
                    found[number] = x.new_zeros((*shape, x.shape[-1]))
                found[number][where] = x
        return list(found.values())

    @cached_property
    def _trace(self) -> dict[Piece, Tensor]:
        if self.shortcut is Shortcut.NONE:
            return {}
        return self.traces.of(self.chunk, self.shortcut, self.first, self.depth)

    @cached_property
    def _positions(self) -> dict[int, Ints]:
        """Each edit's positions in the rows of this chunk."""
        by_edit = self.positions.items()
        return {key: in_branch(each[self.prompts], self.branches) for key, each in by_edit}

    def _first(self, positions: Ints) -> Ints:
        return np.where(positions >= 0, positions, self.stop[:, None]).min(1).clip(max=self.stop)

    def _edits(self, layout: Layout) -> dict[Site, list[tuple[Edit, Ints, Ints]]]:
        """By site: each edit, its prompts, and the places of its positions."""
        found = defaultdict(list)
        for number, copies in layout.by_condition():
            rows = layout.row[copies]
            for edit in self.conditions[number]:
                if edit.site in self.edited:
                    places = layout.places(self._positions[id(edit.positions)][rows], copies)
                    found[edit.site].append((edit, self.prompts[rows], places))
        return found

    def _selections(
        self, layout: Layout, read: Ints, edits: dict[Site, list[tuple[Edit, Ints, Ints]]]
    ) -> list[Selection | None]:
        """The tokens to compute before the first edit, after it, and past the last attention."""
        if self.shortcut is not Shortcut.FOCUSED or self.first >= self.depth:
            return [None] * 3
        needed = np.zeros(layout.positions.size, dtype=bool)
        needed[read] = True
        for site in edits:
            if self.subject.layers_between([site])[1] == self.depth:
                for _, _, places in edits[site]:
                    needed[places[places >= 0]] = True
        late = np.where(needed, np.arange(len(needed)), needed.argmax()).reshape(-1, layout.width)
        tables = layout.unedited(), layout.unpadded(), late
        return [Selection.of(table, self.subject.device) for table in tables]

    def _mask(self, layout: Layout) -> Tensor:
        device, dtype = self.subject.device, self.subject.dtype
        copy, start = self.send(layout.copy_of), self.send(layout.start[layout.copy_of])
        own = (copy[..., None] == copy[:, None]).tril()
        visible = torch.cat(
            [torch.arange(layout.prefix, device=device) < start[..., None], own], -1
        )
        hidden = torch.zeros(visible.shape, dtype=dtype, device=device)
        return hidden.masked_fill_(~visible, torch.finfo(dtype).min)[:, None]
