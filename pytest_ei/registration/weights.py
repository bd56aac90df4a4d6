"""What identifies a model: its weights, configuration, tokenizer and chat templates."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

from pytest_ei.files.digests import digest, file_digest
from pytest_ei.spec.models.model import Model, adapter_base

_MODEL_FILES = (".json", ".safetensors", ".bin", ".model", ".txt")
_TEMPLATES = ("*.jinja", "additional_chat_templates/*.jinja")


def weights_digest(model: Model) -> str:
    """Identifies a resolved model, with its chat templates and the base of an adapter."""
    own = own_weights_digest(model)
    beside = {name: each for name, each in _beside_the_weights(model).items() if each}
    return digest([own, beside]) if beside else own


def own_weights_digest(model: Model) -> str:
    """Its own weights, configuration and vocabulary: all that early covers know of a model."""
    if isinstance(model.source, str):
        return str(model.revision)
    if isinstance(model.source, Path):
        return folder_digest(model.source)
    if model.is_source:
        return digest(model.source.content)
    weights = hashlib.sha256()
    for name, tensor in model.source.state_dict().items():
        weights.update(name.encode())
        weights.update(tensor.detach().cpu().float().contiguous().numpy().data)
    config = getattr(model.source, "original_model", model.source).config
    # Only what differs from the defaults, so that a setting added by transformers changes no hash.
    usual = type(config)().to_dict()
    settings = {k: v for k, v in config.to_dict().items() if v != usual.get(k) and k[0] != "_"}
    for stamped_on_saving in ("architectures", "dtype"):
        settings.pop(stamped_on_saving, None)
    vocabulary = None if model.tokenizer is None else model.tokenizer.get_vocab()
    return digest([weights.hexdigest(), str(sorted(settings.items())), vocabulary])


def folder_digest(folder: Path) -> str:
    files = [each for each in folder.iterdir() if each.suffix in _MODEL_FILES]
    return digest({each.name: file_digest(each) for each in files})


def _beside_the_weights(model: Model) -> dict[str, Any]:
    if isinstance(model.source, str):
        return {"base": _base_digest(model)}
    if isinstance(model.source, Path):
        files = (file for pattern in _TEMPLATES for file in model.source.glob(pattern))
        templates = {file.relative_to(model.source).as_posix(): file_digest(file) for file in files}
        return {"templates": templates, "base": _base_digest(model)}
    if model.is_source:
        return {}
    # An adapter in memory has its base's weights among its own, but not how strongly it acts.
    adapters = {
        name: [layer.scaling, layer.active_adapters, layer.disable_adapters]
        for name, layer in model.source.named_modules()
        if hasattr(layer, "lora_A")
        if hasattr(layer, "active_adapters")
    }
    return {"templates": getattr(model.tokenizer, "chat_template", None), "adapters": adapters}


def _base_digest(model: Model) -> str | None:
    base = adapter_base(model)
    return weights_digest(base) if base else None
