"""From final states to logits, computing and holding no more of them than is needed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pytest_ei.runtime.compute.kernels import linear

_VOCABULARY_BLOCK = 4096


@dataclass(frozen=True)
class Logits:
    module: Any  # the unembedding
    transform: Callable[[Tensor], Tensor]  # the model's scale or soft cap

    def whole(self, final: Tensor) -> Tensor:
        return torch.cat(list(self._blocks(final)), dim=-1)

    def log_probabilities(self, final: Tensor, tokens: Tensor) -> Tensor:
        """Those of `tokens` [reads, k], from `final` [reads, width]. No row of logits is held."""
        chosen, normalisers, start = final.new_zeros(tokens.shape, dtype=torch.float32), [], 0
        for block in self._blocks(final):
            here = block.gather(1, (tokens - start).clamp(0, block.shape[1] - 1))
            chosen, start = here.where(tokens >= start, chosen), start + block.shape[1]
            if block.requires_grad:
                normalisers.append(block.logsumexp(-1))
            else:
                top = block.amax(-1).nan_to_num(0, 0, 0)
                normalisers.append(block.sub_(top[:, None]).exp_().sum(-1).log() + top)
        return chosen - torch.stack(normalisers).logsumexp(0)[:, None]

    def chosen(self, final: Tensor, tokens: Tensor) -> Tensor:
        """Only the logits of `tokens` [reads, k], from `final` [reads, width]."""
        rows, bias = nn.functional.embedding(tokens, self.module.weight), self.module.bias
        raw = (rows.float() * final.float()[:, None]).sum(-1)
        return self._as_output(raw if bias is None else raw + bias[tokens], final.dtype)

    def _blocks(self, final: Tensor) -> Iterator[Tensor]:
        weight, bias, wide = self.module.weight, self.module.bias, final.float()
        for start in range(0, len(weight), _VOCABULARY_BLOCK):
            block = slice(start, start + _VOCABULARY_BLOCK)
            raw = linear(wide, weight[block].float(), None if bias is None else bias[block].float())
            yield self._as_output(raw, final.dtype)

    def _as_output(self, raw: Tensor, dtype: torch.dtype) -> Tensor:
        # Rounded as the model's own logits are.
        return self.transform(raw.to(dtype)).float()
