"""What identifies a model: its weights, configuration, tokenizer and chat templates."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pytest_ei.errors import ClaimError
from pytest_ei.spec.digests import digest, file_digest
from pytest_ei.spec.model import Model, resolve_model
from pytest_ei.spec.paths import Paths

_MODEL_FILES = (".json", ".safetensors", ".bin", ".model", ".txt")
_TEMPLATES = ("*.jinja", "additional_chat_templates/*.jinja")
_ADAPTER = "adapter_config.json"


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
        return {"base": _base_digest(_hub_adapter_config(model.source, model.revision))}
    if isinstance(model.source, Path):
        files = (file for pattern in _TEMPLATES for file in model.source.glob(pattern))
        templates = {file.relative_to(model.source).as_posix(): file_digest(file) for file in files}
        return {"templates": templates, "base": _base_digest(model.source / _ADAPTER)}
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


def _base_digest(config: Path | None) -> str | None:
    if config is None or not config.is_file() or config.with_name("config.json").is_file():
        return None
    try:
        stated = json.loads(config.read_bytes())
        source = stated["base_model_name_or_path"]
    except (ValueError, KeyError, TypeError):
        source = None
    # A download may not name code to run.
    if not (source and isinstance(source, str)) or ".py:" in source:
        raise ClaimError(f"{config} must name the adapter's base in `base_model_name_or_path`")
    base = Model(source=source, revision=stated.get("revision"))
    base = resolve_model(base, Paths(config.parent.parent, Path.cwd()))
    if isinstance(base.source, Path) and not (base.source / "config.json").is_file():
        raise ClaimError(f"{config} names the base `{source}`, which holds no config.json")
    return weights_digest(base)


@cache
def _hub_adapter_config(repository: str, revision: str | None) -> Path | None:
    """Where it lies if there is one. A commit that has been loaded before needs no network."""
    from huggingface_hub import hf_hub_download

    for name in ("config.json", _ADAPTER):
        with suppress(OSError):
            return Path(hf_hub_download(repository, name, revision=revision)).with_name(_ADAPTER)
    return None  # nor can it be loaded, which gate 2 reports
