"""Keeps what other code does to a loaded model, or to torch, out of the cache.

Models stay loaded between claims, and a test may leave a hook on one. So the cache is shut while
models are exposed to code that no key covers, and they are loaded again before it is next written.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


class Uncacheable(Exception):
    """The cache's key would not cover all that decides the result. The message says why."""


@dataclass
class _Models:
    exposures: int = 0  # those that are under way
    generation: int = 0  # rises whenever the loaded models can no longer be trusted
    loaded_in: int = 0


_models = _Models()
_unloaders: list[Callable[[], None]] = []


def unloader(forget: Callable[[], None]) -> Callable[[], None]:
    """Marks a function of the runtime that drops the models or dictionaries which it holds."""
    _unloaders.append(forget)
    return forget


@contextmanager
def models_exposed() -> Iterator[None]:
    """Meanwhile the cache is shut. Afterwards no model loaded so far makes an entry."""
    _models.exposures += 1
    try:
        yield
    finally:
        _models.exposures -= 1
        mark_models_stale()


def mark_models_stale() -> None:
    _models.generation += 1


def model_generation() -> int:
    return _models.generation


def are_models_stale() -> bool:
    return _models.exposures > 0 or _models.generation != _models.loaded_in


def unload_stale_models() -> None:
    if are_models_stale():
        _models.loaded_in = _models.generation
        for forget in _unloaders:
            forget()


def interference() -> str | None:
    """Why the cache may be neither read nor written just now, if it may not."""
    if _models.exposures:
        return "a test is using a model through a fixture"
    if (torch := sys.modules.get("torch")) and _has_changed_arithmetic(torch):
        return "torch has a global hook, autocast, or another default precision"
    return None


def _has_changed_arithmetic(torch: Any) -> bool:
    modules, backends = torch.nn.modules.module, torch.backends
    products = backends.cuda.matmul, backends.mkldnn.matmul
    return (
        torch.get_default_dtype() is not torch.float32
        or any(each.fp32_precision not in ("none", "ieee") for each in products)
        or any(map(torch.is_autocast_enabled, ("cpu", "cuda")))
        or bool(modules._global_forward_hooks or modules._global_forward_pre_hooks)
    )
