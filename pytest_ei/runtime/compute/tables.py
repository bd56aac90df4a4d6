"""Activations with a row for each prompt, which go to a temporary file when they are large."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pytest_ei.errors import ClaimError
from pytest_ei.runtime.compute.devices import room_to_keep, sent
from pytest_ei.runtime.compute.tensor_file import TensorFile, free_disk_bytes

_KEPT_ON_A_CPU = 32 << 20
_TOKENS_AT_ONCE = 1024


class TableOnDisk:
    """Is indexed as a tensor is, by its prompts or by prompts and positions, and reads no more."""

    def __init__(self, like: Tensor, count: int) -> None:
        self.shape, self.dtype, self.device = (count, *like.shape[1:]), like.dtype, like.device
        self._file, self._row_bytes = TensorFile(), like[0].nbytes
        self._row_of = np.zeros(count, dtype=np.intp)  # rows lie in the order of their writing

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Tensor:
        prompts, *slots = map(_on_host, index if isinstance(index, tuple) else [index])
        shape = self._file.size // self._row_bytes, *self.shape[1:]
        # Numpy's copy: glibc fails to reuse torch's aligned blocks, and keeps one for each control.
        rows = self._file.mapped(0, shape, self.dtype)[self._row_of[prompts], *slots]
        return sent(rows, self.device).view(self.dtype)[..., 0]

    def __setitem__(self, prompts: Any, rows: Tensor) -> None:
        try:
            first = self._file.append(rows) // self._row_bytes
        except OSError:
            raise ClaimError(
                f"activations no longer fit in {tempfile.gettempdir()}; set TMPDIR to a larger disk"
            ) from None
        self._row_of[_on_host(prompts)] = first + np.arange(len(rows))


Table = Tensor | TableOnDisk  # [prompts, positions, width]


def empty_table(like: Tensor, count: int) -> Table:
    """For `count` rows like those of `like`. With no room on disk it stays in memory."""
    size, most = count * like[0].nbytes, room_to_keep(like.device, _KEPT_ON_A_CPU)
    with suppress(OSError):
        if most < size < free_disk_bytes() // 2:
            return TableOnDisk(like, count)
    return like.new_empty((count, *like.shape[1:]))


def blocks(table: Table) -> Iterator[slice]:
    """Its prompts, in runs that are small enough to work on."""
    step = max(1, _TOKENS_AT_ONCE // table.shape[1])
    return (slice(start, start + step) for start in range(0, len(table), step))


def mapped(table: Table, function: Callable[[Tensor, Tensor], Tensor]) -> Table:
    """The table of `function(activations, prompts)`."""
    everyone, found = torch.arange(len(table), device=table.device), None
    for some in blocks(table):
        rows = function(table[some], everyone[some])
        found = empty_table(rows, len(table)) if found is None else found
        found[some] = rows
    assert found is not None
    return found


def present(table: Table, at: Sequence[Sequence[int]]) -> Tensor:
    """[prompts, positions]: which of the table's entries are not padding."""
    return sent(np.arange(table.shape[1]) < np.array(list(map(len, at)))[:, None], table.device)


def tokens_of(table: Table, counted: Tensor, every: int = 1) -> Iterator[tuple[Tensor, Tensor]]:
    """Some at a time: each counted token's prompt, and activations as [tokens, width]."""
    places = sent(np.stack(np.nonzero(_on_host(counted)))[:, ::every], table.device)
    for prompts, slots in places.split(_TOKENS_AT_ONCE, dim=1):
        yield prompts, table[prompts, slots]


def _on_host(index: Any) -> Any:
    return index.cpu().numpy() if isinstance(index, Tensor) else index
