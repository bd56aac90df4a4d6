"""Tensors in a temporary file, which is read through a memory map."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def free_disk_bytes() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free


class TensorFile:
    """Writes are plain ones: through a map, a full disk would kill the process."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.size = 0

    def append(self, tensor: Tensor) -> int:
        """Returns where it begins."""
        self._file.seek(start := self.size)
        tensor.cpu().contiguous().view(torch.uint8).numpy().tofile(self._file)
        self.size += tensor.nbytes
        return start

    def mapped(self, start: int, shape: Sequence[int], dtype: torch.dtype) -> NDArray[np.uint8]:
        """With a last axis for each number's bytes, as numpy has no bfloat16.

        A map is made for each read, so that its pages do not stay in the process's memory.
        """
        return np.asarray(np.memmap(self._file, np.uint8, "r", start, (*shape, dtype.itemsize)))
