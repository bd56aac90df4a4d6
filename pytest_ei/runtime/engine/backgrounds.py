"""What every node puts out where its edges are cut, and the streams that add up from that."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pytest_ei.runtime.compute.devices import free_bytes, sent
from pytest_ei.runtime.compute.token_subset import Ints
from pytest_ei.runtime.engine.readouts import Readout
from pytest_ei.runtime.inputs.alignment import shared_beginning
from pytest_ei.runtime.inputs.batches import Chunk, chunk_of, chunks, padded
from pytest_ei.runtime.inputs.tokens import Prompt
from pytest_ei.runtime.subjects.sublayers import QKV, Call, Seen, Sublayers
from pytest_ei.spec.site import Hook, Site

EMBEDDING = Site.at(0, Hook.RESID_PRE)
_WIDTHS_A_LAYER = 8  # of the stream: what a background holds for a token, and the MLP's change

# A site's stand-in at every token of a chunk: [rows * tokens, width].
Outputs = Callable[[Chunk, Site], Tensor]


@dataclass(frozen=True)
class Background:
    """One chunk with every edge cut.

    Only its `live` tokens can differ once edges are put back. Those that the metric reads come
    first, so a node that matters only there works on the first `reads` of them.
    """

    shape: tuple[int, int]  # rows and tokens
    live: Tensor  # places among all the chunk's tokens
    sequences: Ints  # of each read
    slots: Ints
    embedding: Tensor  # of the prompts themselves
    layers: list[Seen]  # q, k and v at all tokens, and the rest at live ones
    last: Tensor  # the stream that the logits read
    calls: list[Call]

    @property
    def reads(self) -> int:
        return len(self.slots)

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for layer in self.layers for x in layer.values())


@dataclass(frozen=True)
class Backgrounds:
    """Makes them for a readout's sequences, from counterfactuals or else from given outputs."""

    sublayers: Sublayers
    readout: Readout
    source: Sequence[Prompt] | Outputs

    @property
    def is_a_pass(self) -> bool:
        """Whether a node that hears only the background also puts out the background."""
        return not callable(self.source)

    def chunks(self, limit: int | None, copies: int = 1) -> Iterator[Chunk]:
        """A prompt's sequences stay together, since its metric is not a sum over them."""
        subject, readout = self.sublayers.subject, self.readout
        own = np.split(np.arange(len(readout.owners)), np.flatnonzero(readout.branches == 1)[1:])
        longest = [max((readout.sequences[n] for n in each), key=len) for each in own]
        if (copies := max(copies, self._weight) * max(map(len, own))) > 1:
            limit = max(1, subject.budget.rows(max(map(len, longest)), limit) // copies)
        for prompts in chunks(subject, longest, limit):
            rows = np.concatenate([own[each] for each in prompts.rows])
            yield chunk_of(subject, readout.sequences, rows.tolist())

    @torch.no_grad()
    def of(self, chunk: Chunk) -> Background:
        subject, (rows, width) = self.sublayers.subject, chunk.ids.shape
        if callable(self.source):
            first, layers = np.zeros(rows, dtype=int), self._added_up(chunk, self.source)
        else:
            first, layers = self._counterfactual(chunk, self.source)
        places, token = self.readout.places[chunk.rows], np.arange(width)
        row, slot = np.nonzero(places >= 0)
        read = row * width + places[row, slot]
        differing = np.flatnonzero((first[:, None] <= token) & (token <= places.max(1)[:, None]))
        live = sent(np.concatenate([read, np.setdiff1d(differing, read)]), subject.device)
        for block, seen in zip(self.sublayers.blocks, layers, strict=True):
            seen |= {name: x[live] for name, x in seen.items() if name not in tuple(QKV)}
            midway = seen[Hook.RESID_PRE] + seen.pop(Hook.ATTENTION_OUT)
            seen[Hook.MLP_IN] = seen[Hook.RESID_PRE] if block.is_parallel else midway
        embedding = subject.observe(chunk.ids, [EMBEDDING])[EMBEDDING].flatten(0, 1)[live].float()
        last, calls = midway + layers[-1][Hook.MLP_OUT], self.sublayers.calls(width)
        return Background(
            (rows, width), live, chunk.rows[row], slot, embedding, layers, last, calls
        )

    @cached_property
    def _weight(self) -> int:
        """How many times smaller than usual a chunk must be, to hold every node's output."""
        subject = self.sublayers.subject
        widths = sum(block.heads + _WIDTHS_A_LAYER for block in self.sublayers.blocks)
        needed = 4 * widths * subject.width(EMBEDDING) * subject.budget.tokens
        return 1 << (needed // max(1, free_bytes(subject.device) // 4)).bit_length()

    def _counterfactual(self, chunk: Chunk, others: Sequence[Prompt]) -> tuple[Ints, list[Seen]]:
        """Also where each row first differs from its prompt. An answer's tokens follow both."""
        theirs = []
        for owner, own in zip(self.readout.owners[chunk.rows], chunk.sequences, strict=True):
            other = others[owner].tokens
            theirs.append((other + own[len(other) :])[: len(own)])
        first = np.array(list(map(shared_beginning, chunk.sequences, theirs)))
        return first, self.sublayers.watch(padded(theirs, chunk.ids.device, fill=0))

    def _added_up(self, chunk: Chunk, outputs: Outputs) -> list[Seen]:
        stream, layers = outputs(chunk, EMBEDDING), list[Seen]()
        for layer, block in enumerate(self.sublayers.blocks):
            normed = block.normed(stream)
            seen = {letter: block.projected(letter, normed) for letter in QKV}
            seen |= {x: outputs(chunk, Site.at(layer, x)) for x in (Hook.HEADS, Hook.MLP_OUT)}
            seen[Hook.ATTENTION_OUT] = block.attention_output(seen[Hook.HEADS])
            layers.append(seen | {Hook.RESID_PRE: stream})
            stream = stream + seen[Hook.ATTENTION_OUT] + seen[Hook.MLP_OUT]
        return layers


def totals(readout: Readout, final: Tensor, background: Background) -> Tensor:
    """From the final states at a chunk's reads to [sequences, terms], with 0 for other chunks."""
    terms = readout.score(final, background.sequences, background.slots)
    table = terms.new_zeros((len(readout.sequences), terms.shape[-1]))
    return table.index_add(0, sent(background.sequences, terms.device), terms)
