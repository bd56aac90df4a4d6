"""What scores generated text: a pattern, the user's function, or a classifier.

A judge is given texts and their rows, and nothing of the conditions that they were written under.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from pytest_ei.cache.isolation import unloader
from pytest_ei.errors import ClaimError
from pytest_ei.files.functions import UserFunction, loaded
from pytest_ei.files.hub import bound_hub_waits
from pytest_ei.files.paths import Paths
from pytest_ei.frozen import suggest
from pytest_ei.registration.weights import weights_digest
from pytest_ei.runtime.compute.kernels import use_fast_kernels
from pytest_ei.spec.claims.metric import Generated
from pytest_ei.spec.data.rows import Row
from pytest_ei.spec.models.model import Model, resolve_model

Judge = Callable[[Sequence[str], Sequence[Row]], Sequence[float]]  # NaN where it cannot score

_TOKENS_AT_ONCE = 2048


def judge_for(metric: Generated, paths: Paths, device: torch.device) -> Judge:
    if pattern := metric.matches:
        return lambda texts, _: [float(pattern.search(text) is not None) for text in texts]
    if metric.classifier is not None:
        return Classifier(resolve_model(metric.classifier, paths), metric.label, device)
    score = partial(_own_score, loaded(metric.judge, paths))
    return lambda texts, rows: list(map(score, texts, rows))


def _own_score(function: UserFunction, text: str, row: Row) -> float:
    if (score := function(text, row)) is None:
        return math.nan
    try:
        if isinstance(score, str | bytes):
            raise TypeError
        return float(score)
    except (TypeError, ValueError, RuntimeError):
        raise row.error(
            f"the judge returned {score!r:.60}; have it return a number, True or False, or None "
            "for a text that it cannot score"
        ) from None


class Classifier:
    """The probability that a Hugging Face text classifier gives to one of its labels."""

    def __init__(self, model: Model, label: str | None, device: torch.device) -> None:
        if model.in_memory:
            raise ClaimError("`classifier` takes a hub id or a folder; give any other as `judge`")
        self.network, self.tokenizer = _loaded(model, weights_digest(model), device)
        config = self.network.config
        labels = {name.casefold(): index for index, name in config.id2label.items()}
        if label is None and len(labels) == 1:
            (label,) = labels
        if (index := labels.get((label or "").casefold())) is None:
            raise ClaimError(
                f"give the metric a `label` of the classifier `{model.source}`; "
                f"{suggest(label or '', labels)}"
            )
        self.index, self._known = int(index), dict[str, float]()
        self.longest = min(
            self.tokenizer.model_max_length, getattr(config, "max_position_embeddings", math.inf)
        )

    @torch.no_grad()
    def __call__(self, texts: Sequence[str], _rows: Sequence[Row]) -> list[float]:
        new, by_length = sorted(set(texts) - self._known.keys()), defaultdict(list)
        if new:
            for text, ids in zip(new, self.tokenizer(new, verbose=False).input_ids, strict=True):
                by_length[len(ids)].append((text, ids))
        # Texts of one length need no padding, so no score depends on the texts beside it.
        for length, alike in by_length.items():
            # A decoder with no padding token cannot take a batch.
            can_batch = self.network.config.pad_token_id is not None
            size = max(1, _TOKENS_AT_ONCE // max(length, 1)) if can_batch else 1
            for first in range(0, len(alike), size):
                some, ids = zip(*alike[first : first + size], strict=True)
                scores = self._scores(ids) if 0 < length <= self.longest else [math.nan] * len(ids)
                self._known |= dict(zip(some, scores, strict=True))
        return [self._known[text] for text in texts]

    def _scores(self, ids: Sequence[Sequence[int]]) -> list[float]:
        given = torch.from_numpy(np.array(ids)).to(self.network.device)
        logits = self.network(given, attention_mask=torch.ones_like(given)).logits.float()
        if self.network.config.problem_type == "multi_label_classification":
            logits = logits.sigmoid()
        elif logits.shape[1] > 1 and self.network.config.problem_type != "regression":
            logits = logits.softmax(-1)
        return logits[:, self.index].tolist()


@lru_cache(maxsize=2)
def _loaded(model: Model, _digest: str, device: torch.device) -> tuple[Any, Any]:
    source, pinned = str(model.source), {"revision": model.revision, "trust_remote_code": False}
    bound_hub_waits()
    try:
        network, report = AutoModelForSequenceClassification.from_pretrained(
            source,
            use_safetensors=None if model.allow_pickle else True,
            dtype=getattr(torch, model.dtype),
            output_loading_info=True,
            **pinned,
        )
        tokenizer = AutoTokenizer.from_pretrained(source, **pinned)
    except (OSError, ValueError) as error:
        raise ClaimError(f"the classifier `{source}` did not load: {error!s:.200}") from error
    if report["missing_keys"]:
        raise ClaimError(
            f"`{source}` has no trained weights for {min(report['missing_keys'])}, so its scores "
            "would be random; name a model that was trained to classify text"
        )
    use_fast_kernels(network.to(device).eval())
    return network, tokenizer


unloader(_loaded.cache_clear)
