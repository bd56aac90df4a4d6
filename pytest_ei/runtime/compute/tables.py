"""Activations with a row for each prompt, which go to a temporary file when they are large."""

from __future__ import annotations

import math
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pytest_ei.errors import ClaimError
from pytest_ei.runtime.compute.devices import free_bytes, sent
from pytest_ei.runtime.inputs.tokens import Tokens

_KEPT_ON_A_CPU = 32 << 20
_TOKENS_AT_ONCE = 1024


class Spilled:
    """Is indexed as a tensor is, by its prompts or by prompts and positions, and reads no more."""

    def __init__(self, like: Tensor, count: int) -> None:
        self.shape, self.dtype, self.device = (count, *like.shape[1:]), like.dtype, like.device
        self._starts = np.arange(count) * like[0].nbytes
        self._file: Any = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Tensor:
        prompts, *slots = map(_on_host, index if isinstance(index, tuple) else [index])
        starts = self._starts[prompts]
        shape = self.shape[1 + len(slots) :]
        # Not torch's: glibc fails to reuse its aligned blocks, and would keep one for each control.
        pieces = np.empty((len(starts), math.prod(shape) * self.dtype.itemsize), dtype=np.uint8)
        for start, piece in zip(starts + sum(slots) * pieces.shape[1], pieces, strict=True):
            self._file.seek(start)
            if self._file.readinto(piece) != len(piece):
                raise OSError("a temporary file of activations was cut short")
        return sent(pieces, self.device).view(self.dtype).unflatten(1, shape)

    def __setitem__(self, prompts: Any, rows: Tensor) -> None:
        pieces = rows.cpu().contiguous().flatten(1).view(torch.uint8).numpy()
        for start, piece in zip(self._starts[_on_host(prompts)], pieces, strict=True):
            self._file.seek(start)
            with suppress(OSError):
                if self._file.write(piece) == len(piece):
                    continue
            raise ClaimError(
                f"activations no longer fit in {tempfile.gettempdir()}; set TMPDIR to a larger disk"
            )


Table = Tensor | Spilled  # [prompts, positions, width]


def empty_table(like: Tensor, count: int) -> Table:
    """For `count` rows like those of `like`. With no room on disk it stays in memory."""
    size, most = count * like[0].nbytes, free_bytes(like.device) // 4
    most = min(most, _KEPT_ON_A_CPU) if like.device.type == "cpu" else most
    with suppress(OSError):
        if most < size < shutil.disk_usage(tempfile.gettempdir()).free // 2:
            return Spilled(like, count)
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


def present(table: Table, at: Sequence[Tokens]) -> Tensor:
    """[prompts, positions]: which of the table's entries are not padding."""
    return sent(np.arange(table.shape[1]) < np.array(list(map(len, at)))[:, None], table.device)


def tokens_of(table: Table, counted: Tensor, every: int = 1) -> Iterator[tuple[Tensor, Tensor]]:
    """Some at a time: each counted token's prompt, and activations as [tokens, width]."""
    places = sent(np.stack(np.nonzero(_on_host(counted)))[:, ::every], table.device)
    for prompts, slots in places.split(_TOKENS_AT_ONCE, dim=1):
        yield prompts, table[prompts, slots]


def _on_host(index: Any) -> Any:
    return index.cpu().numpy() if isinstance(index, Tensor) else index
