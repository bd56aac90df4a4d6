"""Sequences of unequal length as padded tensors, in chunks that bound the memory used."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from pytest_ei.runtime.compute.devices import sent
from pytest_ei.runtime.compute.tables import Table, empty_table
from pytest_ei.runtime.compute.token_subset import Ints
from pytest_ei.runtime.inputs.tokens import Tokens
from pytest_ei.runtime.subjects.hook_points import HookFunction
from pytest_ei.runtime.subjects.language_model import LanguageModel
from pytest_ei.spec.site import Site

ABSENT = -1


def on_host(rows: Sequence[Sequence[int]], fill: int = ABSENT) -> Ints:
    width = max(1, *map(len, rows))
    return np.array([[*row, *[fill] * (width - len(row))] for row in rows], dtype=np.int64)


def padded(rows: Sequence[Sequence[int]], device: torch.device, fill: int = ABSENT) -> Tensor:
    return sent(on_host(rows, fill), device)


def at_positions(x: Tensor, positions: Tensor) -> Tensor:
    """From [rows, tokens, ...] to [rows, positions, ...]. An absent position reads token 0."""
    return x[torch.arange(len(x), device=x.device)[:, None], positions.clamp(min=0).to(x.device)]


@dataclass(frozen=True, eq=False)
class Chunk:
    """Padding is on the right, where causal attention hides it from every real token."""

    sequences: tuple[Tokens, ...]
    rows: Ints  # of each sequence among all
    index: Tensor  # the same, on the device
    ids: Tensor
    lengths: Tensor

    @cached_property
    def shared(self) -> Ints:
        """For each token, the first place at which the same text ends. Padding takes the last."""
        width, firsts = self.ids.shape[1], dict[tuple[int, int], int]()
        table = np.empty(self.ids.shape, dtype=np.int64)
        for row, sequence in enumerate(self.sequences):
            place, places = ABSENT, []
            for own, token in enumerate(sequence, row * width):
                places.append(place := firsts.setdefault((place, token), own))
            table[row] = places + [place] * (width - len(places))
        return table


def chunk_of(subject: LanguageModel, sequences: Sequence[Tokens], rows: Sequence[int]) -> Chunk:
    members, device = tuple(sequences[row] for row in rows), subject.device
    ids, lengths = padded(members, device, fill=0), sent(list(map(len, members)), device)
    return Chunk(members, np.array(rows), sent(rows, device), ids, lengths)


def chunks(
    subject: LanguageModel, sequences: Sequence[Tokens], limit: int | None
) -> Iterator[Chunk]:
    # Ordered by content, so that the order of the rows changes no batch.
    order = sorted(range(len(sequences)), key=lambda i: (-len(sequences[i]), sequences[i]))
    start = 0
    while start < len(order):
        longest = len(sequences[order[start]])
        rows = order[start : start + subject.budget.rows(longest, limit)]
        # Under LongRoPE a long row would change the short ones beside it.
        least = subject.least_length(longest)
        rows = [row for row in rows if len(sequences[row]) >= least]
        yield chunk_of(subject, sequences, rows)
        start += len(rows)


def in_order(parts: Sequence[Tensor], batches: Sequence[Chunk], dim: int = 0) -> Tensor:
    """Join the chunks' results, and undo the ordering."""
    back = torch.cat([chunk.index for chunk in batches]).argsort()
    return torch.cat(list(parts), dim).index_select(dim, back.to(parts[0].device))


Reader = Callable[[Chunk, Tensor], Tensor]  # from a site's activation to a row for each sequence


def readers_of(wanted: Sequence[tuple[Site, Tensor]]) -> list[tuple[Site, Reader]]:
    def at(positions: Tensor, chunk: Chunk, x: Tensor) -> Tensor:
        return at_positions(x.reshape(*chunk.ids.shape, -1), positions[chunk.index]).float()

    return [(site, partial(at, positions)) for site, positions in wanted]


@torch.no_grad()
def gathered(
    subject: LanguageModel,
    sequences: Sequence[Tokens],
    readers: Sequence[tuple[Site, Reader]],
    limit: int | None,
    run: Callable[[Chunk, Sequence[tuple[Site, HookFunction]]], None],
) -> list[Table]:
    found: dict[int, Table] = {}

    def keep(number: int, reader: Reader, chunk: Chunk, x: Tensor) -> None:
        rows = reader(chunk, x)
        if number not in found:
            found[number] = empty_table(rows, len(sequences))
        found[number][chunk.index] = rows

    for chunk in chunks(subject, sequences, limit):
        hooks = [(site, partial(keep, n, each, chunk)) for n, (site, each) in enumerate(readers)]
        run(chunk, hooks)
    return [found[number] for number in range(len(readers))]


def read(
    subject: LanguageModel,
    sequences: Sequence[Tokens],
    wanted: Sequence[tuple[Site, Tensor]],
    limit: int | None = None,
) -> list[Tensor]:
    """For each site and its positions, the activations there: [sequences, positions, width]."""

    def run(chunk: Chunk, hooks: Sequence[tuple[Site, HookFunction]]) -> None:
        subject.run(chunk.ids, hooks)

    readers = readers_of(wanted)
    tables = subject.budget.fitting(lambda: gathered(subject, sequences, readers, limit, run))
    return [table[:] for table in tables]
