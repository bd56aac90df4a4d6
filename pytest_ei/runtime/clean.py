"""Reads clean activations from the same passes that the engine's edits start from."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor

from pytest_ei.runtime.batches import Chunk, Reader, gathered, readers_of
from pytest_ei.runtime.shortcuts import shortcut_for
from pytest_ei.runtime.spill import Table
from pytest_ei.runtime.subject import Hook
from pytest_ei.runtime.tokens import Tokens
from pytest_ei.runtime.trace import Traces


def read(
    traces: Traces,
    sequences: Sequence[Tokens],
    wanted: Sequence[tuple[str, Tensor]],
    limit: int | None = None,
) -> list[Table]:
    """For each site and its positions, the activations there: [sequences, positions, width]."""
    return read_with(traces, sequences, readers_of(wanted), limit)


def read_with(
    traces: Traces,
    sequences: Sequence[Tokens],
    readers: Sequence[tuple[str, Reader]],
    limit: int | None = None,
) -> list[Table]:
    """What each reader makes of its site, with a row for each sequence."""
    subject, longest = traces.subject, max(map(len, sequences))

    def run(chunk: Chunk, hooks: Sequence[tuple[str, Hook]]) -> None:
        traces.run(chunk, shortcut_for(subject, longest), hooks)

    return subject.room.fitting(
        lambda: gathered(subject, sequences, readers, limit, run), traces.stash.shrink
    )
