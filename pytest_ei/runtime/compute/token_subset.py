"""Lets a model's linear maps compute only some of a pass's tokens.

A linear map treats each token alone. So tokens that must be equal are computed once, and those
that nothing reads not at all, whatever the architecture around it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pytest_ei.runtime.compute.devices import sent

Ints = NDArray[np.int64]

# Gathering and copying cost about a tenth of the product itself.
_WORTH_IT = 0.8


@dataclass(frozen=True)
class Selection:
    shape: tuple[int, ...]  # [rows, tokens]
    computed: Tensor  # places among all the pass's tokens
    source: Tensor  # for each token, which of those it takes

    @classmethod
    def of(cls, stands_for: Ints, device: torch.device) -> Selection | None:
        """`stands_for` [rows, tokens] has the place of the token whose result each one takes."""
        computed, source = np.unique(stands_for.ravel(), return_inverse=True)
        if len(computed) > _WORTH_IT * len(source):
            return None
        return cls(stands_for.shape, sent(computed, device), sent(source, device))

    def apply(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        if x.shape[:-1] != self.shape:  # such as the tokens that one expert is given
            return function(x)
        some = function(x.flatten(0, 1).index_select(0, self.computed.to(x.device)))
        return some.index_select(0, self.source.to(x.device)).unflatten(0, self.shape)


class TokenSubset:
    """The selection now in force in one model, and a narrower one for its `late` maps."""

    def __init__(self) -> None:
        self.selection: Selection | None = None
        self._narrower: dict[nn.Module, Selection | None] = {}

    def of(self, module: nn.Module) -> Selection | None:
        return self._narrower.get(module) or self.selection

    @contextmanager
    def on(
        self,
        selection: Selection | None,
        late: Collection[nn.Module] = (),
        narrower: Selection | None = None,
    ) -> Iterator[None]:
        self.selection, self._narrower = selection, dict.fromkeys(late, narrower)
        try:
            yield
        finally:
            self.selection, self._narrower = None, {}


def token_subset_of(network: nn.Module) -> TokenSubset:
    return vars(network).setdefault("_token_subset", TokenSubset())
