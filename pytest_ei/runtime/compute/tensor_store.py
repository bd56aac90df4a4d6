"""Tensors that are dear to compute again: the latest in memory, the rest in a temporary file."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property

import torch
from torch import Tensor

from pytest_ei.runtime.compute.tensor_file import TensorFile, free_disk_bytes

_MOST_ON_DISK = 8 << 30


class TensorStore:
    """What fits neither is forgotten. A tensor is never changed once it is here."""

    def __init__(self, most_in_memory: int) -> None:
        self.most_in_memory, self.in_memory = most_in_memory, 0
        self._in_memory: dict[Hashable, Tensor] = {}
        self._on_disk: dict[Hashable, tuple[int, torch.Size, torch.dtype, torch.device]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._in_memory or key in self._on_disk

    def __getitem__(self, key: Hashable) -> Tensor:
        if key in self._in_memory:
            self._in_memory[key] = self._in_memory.pop(key)
            return self._in_memory[key]
        offset, shape, dtype, device = self._on_disk[key]
        raw = self._file.mapped(offset, shape, dtype).copy()
        return torch.from_numpy(raw).view(dtype)[..., 0].to(device)

    def put(self, key: Hashable, tensor: Tensor) -> None:
        if key not in self:
            self._in_memory[key] = tensor
            self.in_memory += tensor.nbytes
            self._evict()

    def shrink(self) -> None:
        self.most_in_memory = self.in_memory // 2
        self._evict()

    def _evict(self) -> None:
        while self.in_memory > self.most_in_memory:
            key = next(iter(self._in_memory))
            tensor = self._in_memory.pop(key)
            self.in_memory -= tensor.nbytes
            with suppress(OSError):
                self._write(key, tensor)

    def _write(self, key: Hashable, tensor: Tensor) -> None:
        if self._file.size + tensor.nbytes <= min(_MOST_ON_DISK, free_disk_bytes()):
            offset = self._file.append(tensor)
            self._on_disk[key] = offset, tensor.shape, tensor.dtype, tensor.device

    @cached_property
    def _file(self) -> TensorFile:
        return TensorFile()
