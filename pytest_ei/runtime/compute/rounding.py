"""Telling a real difference from rounding, and running half precision in float32 to see it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from pytest_ei.runtime.compute.kernels import linear_in_float32

_HALF = (torch.float16, torch.bfloat16)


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


class _WidenedOnUse(Tensor):
    """A matrix in float32 that holds no numbers, and widens those of `stored` as they are read."""

    stored: Tensor

    @classmethod
    def of(cls, stored: Tensor) -> _WidenedOnUse:
        wide = stored.new_empty((), dtype=torch.float32).expand(stored.shape).as_subclass(cls)
        wide.stored = stored
        return wide

    @classmethod
    def __torch_function__(
        cls, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in _OF_THE_LAYOUT:
            with torch._C.DisableTorchFunctionSubclass():
                return function(*args, **kwargs)
        if function in (nn.functional.embedding, Tensor.__getitem__, nn.functional.linear):
            args, kwargs = tree_map_only(cls, lambda each: each.stored, (args, kwargs))
            function = linear_in_float32 if function is nn.functional.linear else function
            return function(*args, **kwargs).float()
        args, kwargs = tree_map_only(cls, lambda each: each.stored.float(), (args, kwargs))
        return function(*args, **kwargs)


_OF_THE_LAYOUT = (
    *(getattr(Tensor, name).__get__ for name in ("device", "dtype", "shape", "requires_grad")),
    *(Tensor.__len__, Tensor.dim, Tensor.is_contiguous, Tensor.is_floating_point, Tensor.size),
)


@contextmanager
def _widened_on_use(module: nn.Module) -> Iterator[None]:
    weights: dict[str, Any] = module._parameters
    weights["weight"] = _WidenedOnUse.of(own := weights["weight"])
    try:
        yield
    finally:
        weights["weight"] = own


@contextmanager
def _in_float32(modules: Iterable[nn.Module]) -> Iterator[None]:
    with ExitStack() as stack:
        for module in modules:
            is_matrix = isinstance(module, nn.Embedding | nn.Linear)
            if is_matrix and getattr(module._parameters.get("weight"), "dtype", None) in _HALF:
                stack.enter_context(_widened_on_use(module))
            stack.enter_context(widened(module.parameters(recurse=False)))
        yield


@contextmanager
def widened_in_turn(network: nn.Module, blocks: Sequence[nn.Module]) -> Iterator[None]:
    """Widens one block at a time at most, so that a model which fills its device still fits."""
    inside = {module for block in blocks for module in block.modules()}
    with ExitStack() as stack, ExitStack() as current:

        def widen(block: nn.Module, _inputs: Any) -> None:
            current.close()
            current.enter_context(_in_float32(block.modules()))

        stack.enter_context(_in_float32(each for each in network.modules() if each not in inside))
        for block in blocks:
            stack.enter_context(block.register_forward_pre_hook(widen))
        yield
