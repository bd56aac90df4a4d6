"""Three ways to take a batch of texts through the model a token at a time, under edits.

They give the same states, and each asks less of the architecture than the one before it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from pytest_ei.runtime.compute.devices import sent
from pytest_ei.runtime.compute.token_subset import Ints, Selection
from pytest_ei.runtime.engine.drafts import Drafts, Placed
from pytest_ei.runtime.engine.shortcuts import shortcut_for
from pytest_ei.runtime.engine.trace import Piece, Shortcut, Traces
from pytest_ei.runtime.inputs.batches import Chunk, chunks
from pytest_ei.spec.site import Site

# Attention among a lane's drafts is masked but still computed, so lanes are kept narrow.
_MOST_IN_A_LANE = 8
_SHARED, _HIDDEN = -1, -2  # in place of a slot, as the owner of a key
# Dropping lanes copies the keys of the rest, so it waits until this share has finished.
_WORTH_DROPPING = 0.25

Seen = dict[Site, Tensor]


class Stream(ABC):
    """One batch of drafts, with whatever it keeps from one token to the next."""

    def __init__(self, drafts: Drafts, rows: Ints) -> None:
        self.drafts, self.rows, self.subject = drafts, rows, drafts.subject
        self.send = partial(sent, device=self.subject.device)
        self.lengths = drafts.lengths[rows]

    @classmethod
    @abstractmethod
    def batches(cls, drafts: Drafts) -> Iterator[Ints]:
        """The drafts, in batches that fit in memory and that no order of the prompts changes."""

    @abstractmethod
    def advance(self, written: Ints, live: Ints, donated: Seen) -> Seen:
        """The live drafts' final states after `written`, which is [rows, tokens so far].

        It is called once for each length from 0. What the drafts watch is returned too.
        """

    def _ids(self, written: Ints, live: Ints) -> Ints:
        """Prompts of one length, each with what it has written."""
        prompts = self.drafts.ids[self.drafts.prompt[self.rows[live]], : self.lengths[0]]
        return np.hstack([prompts, written[live]])

    def _run(self, ids: Ints, live: Ints, start: int, donated: Seen, **inputs: Any) -> Seen:
        """A row of the pass for each draft, from `start` on."""
        width, everywhere = ids.shape[1] - start, np.ones(len(live), dtype=np.int64)
        base, stop = np.arange(len(live)) * width, everywhere * ids.shape[1]
        placed = Placed(self.rows[live], base, everywhere * start, stop)
        return self.drafts.run(self.send(ids[:, start:]), placed, donated, **inputs)


class _OfEqualLength(Stream):
    """With no padding, the model's own masks and positions are those of each draft alone."""

    @classmethod
    def batches(cls, drafts: Drafts) -> Iterator[Ints]:
        ordered, donors = drafts.in_order, drafts.twins or drafts
        sizes = np.stack([drafts.lengths[ordered], donors.lengths[ordered]], axis=1)
        for size in np.unique(sizes, axis=0):
            alike = ordered[(sizes == size).all(axis=1)]
            most = cls._most_rows(drafts, int(size.max()) + drafts.tokens)
            yield from np.array_split(alike, -(-len(alike) // most))

    @classmethod
    def _most_rows(cls, drafts: Drafts, length: int) -> int:
        return drafts.subject.budget.rows(length, drafts.batch_size)


class WholePasses(_OfEqualLength):
    """Keeps nothing, so it holds for any model."""

    def advance(self, written: Ints, live: Ints, donated: Seen) -> Seen:
        return self._run(self._ids(written, live), live, 0, donated)


class OwnCache(_OfEqualLength):
    """The model's own cache, which knows its sliding windows and recurrent states."""

    @classmethod
    def _most_rows(cls, drafts: Drafts, length: int) -> int:
        subject = drafts.subject
        at_most = 2 * subject.n_layers * subject.unembedding.weight[0].nbytes * length
        fitting = min(drafts.most_rows, max(1, drafts.most_bytes // at_most))
        # Where the prompts are edited, each draft runs its own, and all in one pass.
        return fitting if drafts.shares_prompts else super()._most_rows(drafts, length)

    def advance(self, written: Ints, live: Ints, donated: Seen) -> Seen:
        ids = self._ids(written, live)
        start = ids.shape[1] - 1
        if not written.shape[1]:
            self.cache, self.held = DynamicCache(config=self.subject.config), live
            if start and self.drafts.shares_prompts:
                self._read_each_prompt_once(ids[:, :-1])
            else:
                start = 0
        elif len(live) < len(self.held):
            self.cache.reorder_cache(self.send(np.searchsorted(self.held, live)))
            self.held = live
        return self._run(ids, live, start, donated, past_key_values=self.cache, use_cache=True)

    def _read_each_prompt_once(self, ids: Ints) -> None:
        distinct, which = np.unique(ids, axis=0, return_inverse=True)
        end = [(self.subject.final, lambda _: None)]
        self.subject.run(self.send(distinct), end, past_key_values=self.cache, use_cache=True)
        self.cache.reorder_cache(self.send(which))


class _LaneCache(DynamicCache):
    """Keys and values with room for all that is to come, so that a step copies only its own."""

    def __init__(self, held: dict[Piece, Tensor], used: int) -> None:
        super().__init__()
        self.held, self.used = held, used

    def update(self, keys: Tensor, values: Tensor, layer: int, *_: Any) -> tuple[Tensor, Tensor]:
        return self._with(("keys", layer), keys), self._with(("values", layer), values)

    def get_seq_length(self, *_: Any, **__: Any) -> int:
        return self.used

    def _with(self, piece: Piece, new: Tensor) -> Tensor:
        end = self.used + new.shape[-2]
        self.held[piece][..., self.used : end, :] = new
        return self.held[piece][..., :end, :]


@dataclass(frozen=True)
class _Shape:
    """The size of a batch of lanes, in tokens."""

    prefix: int  # the most that is unedited of any prompt
    rest: int  # the most of a prompt that each draft computes itself
    slots: int

    def keys(self, tokens: int) -> int:
        return self.prefix + self.slots * (self.rest + tokens - 1)

    def holding(self, drafts: Drafts, row: int) -> _Shape:
        """Wide enough for this draft too, and for its donor."""
        sides = [each for each in (drafts, drafts.twins) if each]
        prefix = max(self.prefix, *(each.starts[row] for each in sides))
        rest = max(self.rest, *(each.lengths[row] - each.starts[row] for each in sides))
        return replace(self, prefix=int(prefix), rest=int(rest))


class Lanes(Stream):
    """Drafts of one prompt lie side by side in a *lane*, one row of the pass, each in a *slot*.

    The mask lets each see the unedited prompt and itself. So the prompt is computed once for all
    conditions, and its keys are read once for a lane.
    """

    held: dict[Piece, Tensor]
    owners: Ints  # [lanes, keys so far]: the slot that may see each

    def __init__(self, drafts: Drafts, rows: Ints) -> None:
        super().__init__(drafts, rows)
        self.starts, prompts = drafts.starts[rows], drafts.prompt[rows]
        self.slots = _first_shape(drafts, rows[0]).slots
        opens = np.flatnonzero(np.diff(prompts, prepend=-1))
        turn = np.arange(len(rows)) - np.repeat(opens, np.diff(opens, append=len(rows)))
        self.slot, self.lane = turn % self.slots, (turn % self.slots == 0).cumsum() - 1
        self.shares = _shortcut(drafts) is Shortcut.FOCUSED

    @classmethod
    def batches(cls, drafts: Drafts) -> Iterator[Ints]:
        ordered, done = drafts.in_order, 0
        most_keys = drafts.most_bytes // _Prefixes(drafts).bytes_a_key
        while left := len(ordered) - done:
            shape = _first_shape(drafts, ordered[done])
            most = min(drafts.most_rows, most_keys // shape.keys(drafts.tokens) * shape.slots) or 1
            # Batches of about equal size, since a short last one is spent on reading the weights.
            most, end, lanes = -(-left // -(-left // most)), done, 0
            while end < len(ordered) and end - done < most:
                wider = shape.holding(drafts, ordered[end])
                keys = wider.keys(drafts.tokens)
                if lanes and (keys > drafts.subject.reach or (lanes + 1) * keys > most_keys):
                    break
                following = drafts.prompt[ordered[end : end + shape.slots]]
                shape, lanes = wider, lanes + 1
                end += int((following == following[0]).sum())
            yield ordered[done:end]
            done = end

    def advance(self, written: Ints, live: Ints, donated: Seen) -> Seen:
        if not written.shape[1]:
            return self._read_prompts()
        self._drop_finished(live)
        ids = np.zeros((len(self.owners), self.slots), dtype=np.int64)
        positions, where = np.zeros_like(ids), (self.lane[live], self.slot[live])
        ids[where], positions[where] = written[live, -1], self.lengths[live] + written.shape[1] - 1
        base = np.ravel_multi_index(where, ids.shape)
        placed = Placed(self.rows[live], base, positions[where], positions[where] + 1)
        history = np.column_stack([self.drafts.prompt[self.rows[live]], written[live]])
        seen = self._pass(slice(None), ids, positions, placed, history, donated)
        self.owners = np.hstack([self.owners, np.tile(np.arange(self.slots), (len(ids), 1))])
        return seen

    def _read_prompts(self) -> Seen:
        drafts, lanes, rests = self.drafts, self.lane[-1] + 1, self.lengths - self.starts
        shape = _Shape(int(self.starts.max()), int(rests.max()), self.slots)
        firsts = self.slot == 0
        prompts = drafts.prompt[self.rows[firsts]]
        self.held = _Prefixes(drafts).laid_out(prompts, shape.prefix, shape.keys(drafts.tokens))
        is_shared = np.arange(shape.prefix) < self.starts[firsts, None]
        self.owners = np.where(is_shared, _SHARED, _HIDDEN)
        # [lanes, slots, rest]. Padding repeats the prompt's last token.
        own = np.minimum(
            self.starts[firsts, None] + np.arange(shape.rest), self.lengths[firsts, None] - 1
        )
        positions, width = np.tile(own, self.slots), self.slots * shape.rest
        ids, finals = np.take_along_axis(drafts.ids[prompts], positions, axis=1), []
        step = max(1, self.subject.budget.tokens // width)
        for first in range(0, lanes, step):
            some = slice(first, first + step)
            here = np.flatnonzero((first <= self.lane) & (self.lane < first + step))
            base = (self.lane[here] - first) * width + self.slot[here] * shape.rest
            placed = Placed(self.rows[here], base, self.starts[here], self.lengths[here])
            draft, position = placed.tokens
            history = np.column_stack([drafts.prompt[placed.rows[draft]], position])
            seen = self._pass(some, ids[some], positions[some], placed, history, {})
            finals.append(seen[self.subject.final])
        is_real = np.tile(np.arange(shape.rest) < rests[firsts, None], self.slots)
        owners = np.where(is_real, np.arange(self.slots).repeat(shape.rest), _HIDDEN)
        self.owners = np.hstack([self.owners, owners])
        return {self.subject.final: torch.cat(finals)}

    def _pass(
        self, lanes: slice, ids: Ints, positions: Ints, placed: Placed, history: Ints, donated: Seen
    ) -> Seen:
        """Tokens with equal rows of `history` are equal until the first edit."""
        held = {piece: each[lanes] for piece, each in self.held.items()}
        return self.drafts.run(
            self.send(ids),
            placed,
            donated,
            self._selections(ids.shape, placed, history),
            position_ids=self.send(positions),
            attention_mask=self._mask(self.owners[lanes], ids.shape[1]),
            past_key_values=_LaneCache(held, self.owners.shape[1]),
            use_cache=True,
        )

    def _selections(
        self, shape: tuple[int, ...], placed: Placed, history: Ints
    ) -> tuple[Selection | None, Selection | None]:
        """The tokens to compute before the first edit, and after it. Empty slots are left out."""
        if not self.shares:
            return None, None
        places = placed.places(*placed.tokens)
        _, firsts, which = np.unique(history, axis=0, return_index=True, return_inverse=True)
        before, after = np.full((2, np.prod(shape)), places[0])
        before[places], after[places] = places[firsts[which]], places
        device = self.subject.device
        return Selection.of(before.reshape(shape), device), Selection.of(
            after.reshape(shape), device
        )

    def _mask(self, owners: Ints, width: int) -> Tensor:
        slot = np.arange(self.slots).repeat(width // self.slots)
        earlier = (owners[:, None] == _SHARED) | (owners[:, None] == slot[:, None])
        own = np.broadcast_to(np.tril(slot == slot[:, None]), (len(owners), width, width))
        visible, dtype = self.send(np.concatenate([earlier, own], axis=-1)), self.subject.dtype
        hidden = torch.zeros(visible.shape, dtype=dtype, device=visible.device)
        return hidden.masked_fill_(~visible, torch.finfo(dtype).min)[:, None]

    def _drop_finished(self, live: Ints) -> None:
        kept = np.unique(self.lane[live])
        if len(kept) > (1 - _WORTH_DROPPING) * len(self.owners):
            return
        index = self.send(kept)
        for piece, each in self.held.items():
            self.held[piece] = each.index_select(0, index.to(each.device))
        self.owners, self.lane = self.owners[kept], np.searchsorted(kept, self.lane)


def _first_shape(drafts: Drafts, row: int) -> _Shape:
    """That of a batch which opens with this draft. Its donors' batch has as many slots."""
    if drafts.original:
        return _first_shape(drafts.original, row)
    shape = _Shape(0, 1, 1).holding(drafts, row)
    room = (drafts.subject.reach - shape.prefix) // (shape.rest + drafts.tokens - 1)
    most = max(1, min(_MOST_IN_A_LANE, shape.prefix // shape.rest, room, drafts.most_rows))
    return replace(shape, slots=-(-drafts.each_prompt // -(-drafts.each_prompt // most)))


def _shortcut(drafts: Drafts) -> Shortcut:
    return shortcut_for(drafts.subject, int(drafts.lengths.max()))


@dataclass(frozen=True)
class _Prefixes:
    """The keys and values of the unedited prompts, from the traces that all passes share."""

    drafts: Drafts

    @cached_property
    def chunks(self) -> Sequence[Chunk]:
        return list(chunks(self.drafts.subject, self.drafts.prompts, self.drafts.batch_size))

    @property
    def bytes_a_key(self) -> int:
        return sum(each[0, ..., 0, :].nbytes for each in self._trace(self.chunks[0]).values())

    def laid_out(self, prompts: Ints, prefix: int, room: int) -> dict[Piece, Tensor]:
        """[lanes, heads, room, size], with each lane's prompt at its start."""
        held, send = dict[Piece, Tensor](), partial(sent, device=self.drafts.subject.device)
        for chunk in self.chunks:
            lanes, rows = np.nonzero(prompts[:, None] == chunk.rows)
            if not len(lanes):
                continue
            lanes_there, rows_there = send(lanes), send(rows)
            for piece, clean in self._trace(chunk).items():
                if piece not in held:
                    shape = len(prompts), *clean.shape[1:-2], room, clean.shape[-1]
                    held[piece] = clean.new_empty(shape)
                    held[piece][..., :prefix, :] = 0
                own = clean[..., :prefix, :].index_select(0, rows_there.to(clean.device))
                held[piece][lanes_there.to(clean.device), ..., : own.shape[-2], :] = own
        return held

    def _trace(self, chunk: Chunk) -> dict[Piece, Tensor]:
        traces: Traces = self.drafts.traces
        return traces.of(chunk, _shortcut(self.drafts), 0, traces.subject.n_layers)
