"""Telling a real difference from rounding, and running half precision in float32 to see it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn


def agree(one: Tensor, other: Tensor, tolerance: float = 1e-3) -> bool:
    """Whether each vector of `one` differs from that of `other` by at most this share of it."""
    one, other = one.float(), other.float()
    if one.shape != other.shape or not torch.equal(one.isfinite(), other.isfinite()):
        return False
    one, other = one.nan_to_num(0, 0, 0), other.nan_to_num(0, 0, 0)
    return bool(((one - other).norm(dim=-1) <= tolerance * other.norm(dim=-1)).all())


@contextmanager
def swapped(weights: Iterable[Tensor], change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    own = [(weight, weight.data) for weight in weights if weight.is_floating_point()]
    try:
        for weight, data in own:
            weight.data = change(data)
        yield
    finally:
        for weight, data in own:
            weight.data = data


def widened(weights: Iterable[Tensor]) -> AbstractContextManager[None]:
    return swapped((each for each in weights if each.dtype != torch.float32), Tensor.float)


@contextmanager
def widened_in_turn(network: nn.Module, blocks: Sequence[nn.Module]) -> Iterator[None]:
    """Widens one block at a time, so that a model which fills its device still fits."""
    inside = {id(weight) for block in blocks for weight in block.parameters()}
    with ExitStack() as stack, ExitStack() as current:

        def widen(block: nn.Module, _inputs: Any) -> None:
            current.close()
            current.enter_context(widened(block.parameters()))

        stack.enter_context(widened(w for w in network.parameters() if id(w) not in inside))
        for block in blocks:
            stack.enter_context(block.register_forward_pre_hook(widen))
        yield
