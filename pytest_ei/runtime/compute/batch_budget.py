"""How many tokens a pass takes, and what is done when the device turns out to be full."""

from __future__ import annotations

import gc
import math
from collections.abc import Callable

import torch

from pytest_ei.errors import ClaimError

# Larger passes are no faster.
_MOST_TOKENS_ON_A_CPU, _MOST_TOKENS = 1024, 16384


def is_out_of_memory(error: BaseException) -> bool:
    # torch's allocators for the CPU and for Apple's GPUs raise a plain RuntimeError.
    said = ("can't allocate memory", "not enough memory", "out of memory")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and any(each in str(error) for each in said)
    )


class BatchBudget:
    """The size of a pass: a quarter of the free memory at first, and half as much each time that
    proves too much."""

    def __init__(self, device: torch.device, free: int, bytes_a_token: int) -> None:
        most = _MOST_TOKENS_ON_A_CPU if device.type == "cpu" else _MOST_TOKENS
        # A power of two, so that the batches do not follow every change in the free memory.
        self._first = min(most, 1 << int(math.log2(max(1, free // 4 // bytes_a_token))))
        self.device, self.halvings = device, 0

    @property
    def tokens(self) -> int:
        return max(1, self._first >> self.halvings)

    def rows(self, length: int, asked: int | None = None) -> int:
        return max(1, asked >> self.halvings if asked else self.tokens // length)

    def fitting[T](self, work: Callable[[], T], release: Callable[[], None] = lambda: None) -> T:
        """Do the work, in smaller passes if it must. `release` frees what can be made again."""
        before = self.halvings
        while True:
            try:
                return work()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            # Out here, the failed pass's tensors are no longer held by its traceback.
            release()
            gc.collect()
            if self.tokens == 1:
                self.halvings = before
                raise ClaimError(
                    f"`{self.device}` ran out of memory even with one prompt in a pass; use fewer "
                    "workers, shorter prompts, `dtype: bfloat16` or `--ei-device auto`"
                )
            self.halvings += 1
