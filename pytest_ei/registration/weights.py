"""What identifies a model or an activation source: weights, configuration and tokenizer."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from pytest_ei.files.digests import digest, file_digest
from pytest_ei.registration.early_covers import describe_code
from pytest_ei.spec.models.model import Model, adapter_base
from pytest_ei.spec.models.sources import SourceHandle

_MODEL_FILES = (".json", ".safetensors", ".bin", ".model", ".txt")
_TEMPLATES = ("*.jinja", "additional_chat_templates/*.jinja")
_IN_A_MODULE = ("_modules", "_parameters", "_buffers")
_first_seen: WeakKeyDictionary[SourceHandle, tuple[Any, list[str]]] = WeakKeyDictionary()
_hashed: WeakKeyDictionary[Any, tuple[str, str]] = WeakKeyDictionary()  # checksum and hash
_WEIGHTS_AT_ONCE, _WORDS_A_ROW = 1 << 22, 1024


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
        return source_digest(model.source)
    config = getattr(model.source, "original_model", model.source).config
    # Only what differs from the defaults, so that a setting added by transformers changes no hash.
    usual = type(config)().to_dict()
    settings = {k: v for k, v in config.to_dict().items() if v != usual.get(k) and k[0] != "_"}
    for stamped_on_saving in ("architectures", "dtype"):
        settings.pop(stamped_on_saving, None)
    vocabulary = None if model.tokenizer is None else model.tokenizer.get_vocab()
    return digest([_hash_once(model.source), str(sorted(settings.items())), vocabulary])


def _hash_once(network: Any) -> str:
    """Again only if the weights have changed. torch's own count misses a write through `.data`."""
    weights = network.state_dict()
    checksum = _checksum(weights)
    if network not in _hashed or _hashed[network][0] != checksum:
        _hashed[network] = checksum, _hash(weights)
    return _hashed[network][1]


def _hash(weights: Mapping[str, Any]) -> str:
    found = hashlib.sha256()
    for name, tensor in weights.items():
        found.update(name.encode())
        for some in tensor.detach().reshape(-1).split(_WEIGHTS_AT_ONCE):
            found.update(some.cpu().float().contiguous().numpy().data)
    return found.hexdigest()


def _checksum(weights: Mapping[str, Any]) -> str:
    """The bits, laid out in rows and summed both ways, on the device that holds them."""
    torch, found = sys.modules["torch"], hashlib.sha256()
    for name, tensor in weights.items():
        raw = tensor.detach().reshape(-1).contiguous().view(torch.uint8)
        raw = raw.clone() if raw.storage_offset() % 8 else raw
        end = len(raw) - len(raw) % (4 * _WORDS_A_ROW)
        words = raw[:end].view(torch.int32).view(end // 4 // _WORDS_A_ROW, _WORDS_A_ROW)
        found.update(f"{name} {tensor.dtype}".encode() + raw[end:].cpu().numpy().tobytes())
        # Wider sums, in which two flipped sign bits do not cancel.
        for some in words.split(max(1, _WEIGHTS_AT_ONCE // _WORDS_A_ROW)):
            sums = torch.cat([some.sum(axis, dtype=torch.int64) for axis in (0, 1)])
            found.update(sums.cpu().numpy().data)
    return found.hexdigest()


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


def source_digest(handle: SourceHandle) -> str:
    """Arrays and weights as they are now; the rest as first seen, since running may change it."""
    attributes = _attributes(handle.source)
    if handle not in _first_seen:
        plain, with_arrays = {}, []
        for name, value in attributes.items():
            described = _described(value, arrays := list[Any]())
            if arrays:
                with_arrays.append(name)
            else:
                plain[name] = described
        code = describe_code(type(handle.source))
        _first_seen[handle] = [code, plain, handle.origin], with_arrays
    at_first, with_arrays = _first_seen[handle]
    return digest([at_first, {name: _described(attributes.get(name), []) for name in with_arrays}])


def _attributes(value: Any) -> dict[str, Any]:
    slots = (name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ()))
    found = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    found |= getattr(value, "__dict__", {})
    if not hasattr(value, "state_dict"):
        return found
    # A torch module's other private attributes vary with the version of torch.
    return {k: v for k, v in found.items() if k[0] != "_" or k in _IN_A_MODULE}


def _described(value: Any, arrays: list[Any], within: tuple[int, ...] = ()) -> Any:
    """As `describe_code`, but arrays by their bytes, as they may be large. Notes each array."""
    if id(value) in within:
        return "itself"
    inner = partial(_described, arrays=arrays, within=(*within, id(value)))
    if isinstance(value, type):
        return describe_code(value)
    if hasattr(value, "state_dict"):
        return [describe_code(type(value)), inner(_attributes(value))]
    if hasattr(value, "get_vocab"):
        return value.get_vocab()
    if hasattr(value, "to_diff_dict"):  # a transformers configuration
        return value.to_diff_dict() | {"transformers_version": None}
    if isinstance(value, Mapping):
        return {str(key): inner(each) for key, each in value.items()}
    if hasattr(value, "detach"):
        value = value.detach().cpu().double().numpy()
    is_array = (
        hasattr(value, "tobytes")
        and hasattr(value, "dtype")
        and bool(getattr(value, "shape", None))
    )
    if is_array and not value.dtype.hasobject:
        arrays.append(value.shape)
        return [value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, list | tuple) or is_array:
        return list(map(inner, value))
    return describe_code(value)
