"""Reads a folder or a hub repository as transformers does, with any adapter on its base."""

from __future__ import annotations

import copy
import errno
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import errors as hub
from safetensors import SafetensorError
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
)
from transformers.utils import cached_file
from transformers.utils import logging as transformers_logging

from pytest_ei.errors import ClaimError
from pytest_ei.files.hub import bound_hub_waits
from pytest_ei.runtime.compute.batch_budget import is_out_of_memory
from pytest_ei.runtime.compute.devices import Devices
from pytest_ei.runtime.compute.placement import DeviceMap, device_map, place, undispatch
from pytest_ei.spec.models.model import Model, adapter_base

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "tokenizer.model", "vocab.json")
_UNPACKED_ON_LOADING = ("fp8", "mxfp4")
_UNREACHABLE = hub.LocalEntryNotFoundError, hub.OfflineModeIsEnabled, ConnectionError, TimeoutError


def read_checkpoint(model: Model, devices: Devices) -> tuple[Any, Any]:
    """The network, each weight read straight to its device, and its tokenizer if it has one."""
    transformers_logging.disable_progress_bar()
    bound_hub_waits()
    base = adapter_base(model)
    try:
        network, places = _network(base or model, devices)
        if base:
            _add_adapter(network, model)
        place(network, places)  # the adapter, and buffers that no file holds
        return network, read_tokenizer(model)
    except ClaimError:
        raise
    except Exception as error:  # the hub, its downloader and the file readers each have their own
        if is_out_of_memory(error):
            raise
        raise ClaimError(f"model `{model.source}` did not load: {_why_not(error)}") from error


def _network(model: Model, devices: Devices) -> tuple[Any, DeviceMap]:
    source, pinned = str(model.source), {"revision": model.revision, "trust_remote_code": False}
    config = AutoConfig.from_pretrained(source, **pinned)
    quantization = getattr(config, "quantization_config", None) or {}
    if quantization.get("quant_method") in _UNPACKED_ON_LOADING:
        quantization["dequantize"] = True
    is_only_multimodal = (
        type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        and type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING
    )
    kind = AutoModelForImageTextToText if is_only_multimodal else AutoModelForCausalLM
    dtype, places = getattr(torch, model.dtype), {"": devices[0]}
    if len(devices) > 1:
        with torch.device("meta"):
            empty = kind.from_config(copy.deepcopy(config), dtype=dtype, trust_remote_code=False)
        places = device_map(empty, devices)
    network, report = kind.from_pretrained(
        source,
        config=config,
        dtype=dtype,
        device_map=dict(places),
        use_safetensors=None if model.allow_pickle else True,
        output_loading_info=True,
        **pinned,
    )
    if missing := sorted(report["missing_keys"]):
        raise ClaimError(
            f"model `{source}` has no stored weights for {missing[0]} ({len(missing)} in all), "
            "which would be random; give a complete causal language model"
        )
    undispatch(network)
    return network, places


def _add_adapter(network: Any, model: Model) -> None:
    if not (model.allow_pickle or _holds(model, "adapter_model.safetensors")):
        raise ClaimError(
            f"adapter `{model.source}` has no adapter_model.safetensors; "
            "`allow_pickle: true` admits older files"
        )
    report = network.load_adapter(str(model.source), adapter_kwargs={"revision": model.revision})
    if odd := sorted({*report.missing_keys, *report.unexpected_keys}):
        raise ClaimError(
            f"adapter `{model.source}` does not fit its base: only one of them has {odd[0]} "
            f"({len(odd)} in all); check `base_model_name_or_path` in its adapter_config.json"
        )


def read_tokenizer(model: Model) -> Any:
    """Its own, or else an adapter's base's. A folder with none has the one that it was given."""
    if (base := adapter_base(model)) and not _has_tokenizer(model):
        model = base
    if isinstance(model.source, Path) and not _has_tokenizer(model):
        return model.tokenizer
    return AutoTokenizer.from_pretrained(
        str(model.source), revision=model.revision, trust_remote_code=False
    )


def _has_tokenizer(model: Model) -> bool:
    return any(_holds(model, name) for name in _TOKENIZER_FILES)


def _holds(model: Model, name: str) -> bool:
    try:
        return bool(cached_file(model.source, name, revision=model.revision))
    except OSError:
        return False


def _why_not(error: BaseException) -> str:
    """Says in one line why a model did not load, and what to do."""
    causes = list(_causes(error))

    def any_is(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    # The hub's downloader gives the system's words and not its number.
    if any(
        getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or "No space left" in str(cause)
        for cause in causes
    ):
        return "the disk is full; free some space, or set HF_HOME to a folder on another disk"
    if any_is(hub.GatedRepoError):
        return "it is gated; accept its terms on the hub, then run `hf auth login`"
    if any_is(hub.RepositoryNotFoundError, hub.RevisionNotFoundError):
        return "the hub has no such model or revision; check `source` and `revision`"
    if any_is(*_UNREACHABLE) or any(type(c).__module__.startswith("httpx") for c in causes):
        return "it is not downloaded and the hub cannot be reached; connect, or name a folder"
    if any_is(SafetensorError):
        return "its weights file is damaged or cut short; delete it, and download or save it again"
    said = next(iter(str(error).splitlines()), type(error).__name__)
    return (
        f"{said} It must be a causal language model with safetensors weights; "
        "`allow_pickle: true` admits older files."
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
