"""The default judge of a label: how near its embedding lies to the marked word's, in context."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from pytest_ei.errors import ClaimError
from pytest_ei.files.hub import bound_hub_waits
from pytest_ei.spec.models.model import Model

_CONTEXT_WEIGHT = 0.5


class EmbeddingJudge:
    def __init__(self, model: Model, device: torch.device) -> None:
        source, pinned = str(model.source), {"revision": model.revision, "trust_remote_code": False}
        bound_hub_waits()
        try:
            network = AutoModel.from_pretrained(source, use_safetensors=True, **pinned)
            self.network = network.to(device)
            self.tokenizer = AutoTokenizer.from_pretrained(source, **pinned)
        except (OSError, ValueError) as error:
            raise ClaimError(f"embedder `{source}` did not load: {error!s:.200}") from error
        self._known: dict[str, Tensor] = {}

    def __call__(self, description: str, texts: Sequence[str]) -> list[float]:
        words = [text.partition("«")[2].partition("»")[0] for text in texts]
        contexts = [text.replace("«", "").replace("»", "") for text in texts]
        shown = self._embed(words) + _CONTEXT_WEIGHT * self._embed(contexts)
        return (shown @ self._embed([description])[0]).tolist()

    @torch.no_grad()
    def _embed(self, texts: Sequence[str]) -> Tensor:
        if new := sorted(set(texts) - set(self._known)):
            inputs = self.tokenizer(new, padding=True, truncation=True, return_tensors="pt")
            inputs = inputs.to(self.network.device)
            states = self.network(**inputs).last_hidden_state
            totals = (states * inputs.attention_mask[..., None]).sum(1)
            self._known |= dict(zip(new, torch.nn.functional.normalize(totals).cpu(), strict=True))
        return torch.stack([self._known[text] for text in texts])
