"""Tensors that are dear to compute again: the latest in memory, the rest in a temporary file."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property
from typing import IO

import torch
from torch import Tensor

_MOST_ON_DISK = 8 << 30


class TensorStore:
    """What fits neither is forgotten. A tensor is never changed once it is here."""

    def __init__(self, most_in_memory: int) -> None:
        self.most_in_memory, self.in_memory, self.on_disk = most_in_memory, 0, 0
        self._near: dict[Hashable, Tensor] = {}
        self._far: dict[Hashable, tuple[int, torch.Size, torch.dtype, torch.device]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._near or key in self._far

    def __getitem__(self, key: Hashable) -> Tensor:
        if key in self._near:
            self._near[key] = self._near.pop(key)
            return self._near[key]
        offset, shape, dtype, device = self._far[key]
        tensor = torch.empty(shape, dtype=dtype)
        self._file.seek(offset)
        if self._file.readinto(tensor.view(torch.uint8).numpy()) != tensor.nbytes:  # type: ignore[attr-defined]
            raise OSError("a temporary file of activations was cut short")
        return tensor.to(device)

    def put(self, key: Hashable, tensor: Tensor) -> None:
        if key not in self:
            self._near[key] = tensor
            self.in_memory += tensor.nbytes
            self._evict()

    def shrink(self) -> None:
        self.most_in_memory = self.in_memory // 2
        self._evict()

    def _evict(self) -> None:
        while self.in_memory > self.most_in_memory:
            key = next(iter(self._near))
            tensor = self._near.pop(key)
            self.in_memory -= tensor.nbytes
            with suppress(OSError):
                self._write(key, tensor)

    def _write(self, key: Hashable, tensor: Tensor) -> None:
        end = self.on_disk + tensor.nbytes
        if end > min(_MOST_ON_DISK, shutil.disk_usage(tempfile.gettempdir()).free):
            return
        self._file.seek(self.on_disk)
        if self._file.write(tensor.cpu().contiguous().view(torch.uint8).numpy()) == tensor.nbytes:
            self._far[key] = self.on_disk, tensor.shape, tensor.dtype, tensor.device
            self.on_disk = end

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
