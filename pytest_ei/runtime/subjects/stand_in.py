"""Whether other weights can stand in for a pinned model. Neither model's weights are read."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import Any

from transformers import AutoConfig

from pytest_ei.errors import ClaimError
from pytest_ei.registration.weights import weights_digest
from pytest_ei.runtime.subjects.checkpoints import read_tokenizer
from pytest_ei.spec.models.model import Model, adapter_base
from pytest_ei.spec.models.override import Override

# Not the vocabulary's size, as a fine-tune may add tokens.
_SHAPE = {
    "architecture": ("model_type",),
    "number of layers": ("num_hidden_layers",),
    "width": ("hidden_size",),
    "number of heads": ("num_attention_heads",),
    "number of key-value heads": ("num_key_value_heads",),
    "head width": ("head_dim",),
    "MLP width": ("intermediate_size", "n_inner", "ffn_dim"),
    "number of experts": ("num_local_experts", "num_experts", "n_routed_experts"),
}
_SAMPLE = "The doctors' 1,024 naïve tests—ALL of them—weren't run.\n\n  def f(x): return 語"
_INSTEAD = "To ask whether a finding recurs in another model, list it under `across: {models: ...}`"


def judged_model(pinned: Model, override: Override | None) -> Model:
    """The model to load. Weights that were saved without a tokenizer take the pinned model's."""
    if override is None:
        return pinned
    if (model := override.instead_of(pinned)).is_source:
        raise ClaimError("an activation source cannot stand in for a language model; give weights")
    (shape, tokenizer), (own_shape, own_tokenizer) = _outline(model), _outline(pinned)
    opening = f"`{_name(model)}` cannot stand in for the pinned `{_name(pinned)}`"
    if fault := _why_in_doubt(model, pinned, override):
        raise ClaimError(f"{opening}, as {fault}")
    for key in _SHAPE:
        if shape[key] != own_shape[key]:
            raise ClaimError(
                f"{opening}, as it has another shape: its {key} is {shape[key] or 'unstated'}, "
                f"not {own_shape[key] or 'unstated'}. {_INSTEAD}"
            )
    if tokenizer is None:
        return model.but(tokenizer=own_tokenizer)
    if own_tokenizer is not None and (fault := _other_tokens(tokenizer, own_tokenizer)):
        raise ClaimError(f"{opening}, as it has another tokenizer: {fault}. {_INSTEAD}")
    return model


def _why_in_doubt(model: Model, pinned: Model, override: Override) -> str | None:
    """Why the new weights, or the pinned ones, may not be those that are meant."""
    if model.in_memory and pinned.in_memory and not override.refit:
        holds_the_pin = any(each is pinned.source for each in model.source.modules())
        if holds_the_pin and (model.source is not pinned.source or model.dtype == pinned.dtype):
            return "it was made by changing that in place; load the pinned model again, apart"
    base = adapter_base(model)
    if base and base.source == pinned.source and base.revision != pinned.revision:
        return (
            f"its adapter would go on revision {base.revision}, and the pin has {pinned.revision}; "
            "give the base's `revision` in adapter_config.json, or merge the adapter"
        )
    return None


def _name(model: Model) -> str:
    if model.in_memory:
        return "a model in memory"
    return model.source.name if isinstance(model.source, Path) else model.source


def _outline(model: Model) -> tuple[dict[str, Any], Any]:
    if not model.in_memory:
        return _stored_outline(model, weights_digest(model))
    config = getattr(model.source, "original_model", model.source).config
    return _shape(config), model.tokenizer or getattr(model.source, "tokenizer", None)


@lru_cache(maxsize=4)
def _stored_outline(model: Model, _digest: str) -> tuple[dict[str, Any], Any]:
    whole = adapter_base(model) or model
    try:
        config = AutoConfig.from_pretrained(
            str(whole.source), revision=whole.revision, trust_remote_code=False
        )
        return _shape(config), read_tokenizer(model)
    except Exception as error:  # the hub and the file readers each have their own
        said = next(iter(str(error).splitlines()), type(error).__name__)
        raise ClaimError(
            f"the configuration or tokenizer of model `{model.source}` did not load: {said}"
        ) from error


def _shape(config: Any) -> dict[str, Any]:
    text = config.get_text_config()
    return {
        name: next(filter(None, (getattr(text, key, None) for key in keys)), None)
        for name, keys in _SHAPE.items()
    }


def _other_tokens(tokenizer: Any, own: Any) -> str | None:
    """Special tokens and the chat template may differ, as they do after tuning for chat."""
    ids, special = tokenizer.get_vocab(), own.get_added_vocab()
    for token, number in sorted(own.get_vocab().items(), key=lambda each: each[1]):
        if token not in special and ids.get(token) != number:
            return f"token {number} is {token!r} in the pinned one, and not in this"
    theirs, ours = (each.encode(_SAMPLE, add_special_tokens=False) for each in (tokenizer, own))
    return None if theirs == ours else "it cuts the same text into other tokens"
