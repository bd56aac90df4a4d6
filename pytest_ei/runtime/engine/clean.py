"""Reads clean activations from the same passes that the engine's edits start from."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from pytest_ei.runtime.compute.tables import Table
from pytest_ei.runtime.engine.shortcuts import shortcut_for
from pytest_ei.runtime.engine.trace import Traces
from pytest_ei.runtime.inputs.batches import Chunk, Reader, gathered, readers_of
from pytest_ei.runtime.inputs.tokens import Tokens
from pytest_ei.runtime.subjects.hook_points import HookFunction
from pytest_ei.runtime.subjects.outliers import NORM, norms_of
from pytest_ei.spec.site import Site


def read(
    traces: Traces,
    sequences: Sequence[Tokens],
    wanted: Sequence[tuple[Site, Tensor]],
    limit: int | None = None,
) -> list[Table]:
    """For each site and its positions, the activations there: [sequences, positions, width]."""
    readers = [
        (Site(site.removesuffix(NORM)), partial(_norms, reader) if site.endswith(NORM) else reader)
        for site, reader in readers_of(wanted)
    ]
    return read_with(traces, sequences, readers, limit)


def _norms(reader: Reader, chunk: Chunk, x: Tensor) -> Tensor:
    return norms_of(reader(chunk, x))[..., None]


def read_with(
    traces: Traces,
    sequences: Sequence[Tokens],
    readers: Sequence[tuple[Site, Reader]],
    limit: int | None = None,
) -> list[Table]:
    """What each reader makes of its site, with a row for each sequence."""
    subject, longest = traces.subject, max(map(len, sequences))

    def run(chunk: Chunk, hooks: Sequence[tuple[Site, HookFunction]]) -> None:
        traces.run(chunk, shortcut_for(subject, longest), hooks)

    return subject.budget.fitting(
        lambda: gathered(subject, sequences, readers, limit, run), traces.store.shrink
    )
