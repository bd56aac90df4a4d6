"""From a model's description to a subject on a device, loaded once per process."""

from __future__ import annotations

import copy
import gc
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformer_lens.model_bridge.sources import build_bridge_from_module
from transformer_lens.model_bridge.sources.transformers import determine_architecture_from_hf_config
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging as transformers_logging

from pytest_ei.errors import ClaimError
from pytest_ei.runtime.devices import (
    Devices,
    chosen_devices,
    free_bytes,
    spread,
    take_share_of_cores,
    weight_bytes,
)
from pytest_ei.runtime.faults import loading_fault
from pytest_ei.runtime.kernels import use_fast_kernels
from pytest_ei.runtime.memory import is_out_of_memory
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.subject import Subject
from pytest_ei.spec.fingerprint import weights_digest
from pytest_ei.spec.model import Model

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "tokenizer.model", "vocab.json")
_MOST_KEPT_BYTES = 4 << 30

_loaded: dict[Hashable, Subject] = {}  # the latest used is last


def load_subject(model: Model, options: Options) -> Subject:
    """Load a resolved model."""
    take_share_of_cores()
    devices = chosen_devices(options.device)
    if not model.in_memory:
        key = model.but(bos=True), weights_digest(model), devices
        return _kept(key, partial(_stored, *key))
    if hasattr(model.source, "original_model"):
        return Subject(model.source.eval(), model.tokenizer or model.source.tokenizer, "in memory")
    network = _private_copy(model.source, getattr(torch, model.dtype), _first_stop(devices))
    return _bridged(network, model.tokenizer, "in memory", devices)


def can_be_reloaded(subject: Subject) -> bool:
    return subject in _loaded.values()


def forget_models() -> None:
    _loaded.clear()


def untrained_copy(subject: Subject, seed: int) -> Subject:
    """It is kept and shared, so its weights must not be changed."""
    config = subject.network.config
    devices = tuple(dict.fromkeys(weight.device for weight in subject.network.parameters()))

    def make() -> Subject:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            network = AutoModelForCausalLM.from_config(copy.deepcopy(config), dtype=subject.dtype)
        return _bridged(network, subject.tokenizer, f"untrained copy {seed}", devices)

    # The copy holds the tokenizer, so no other can take its id.
    return _kept(
        (config.to_json_string(), subject.dtype, id(subject.tokenizer), devices, seed), make
    )


def _kept(key: Hashable, make: Callable[[], Subject]) -> Subject:
    """The two latest models stay loaded, and earlier ones while they take little of the memory."""
    subject = _loaded[key] = _loaded.pop(key) if key in _loaded else _with_room(make)
    most = min(_MOST_KEPT_BYTES, free_bytes(subject.device) // 2)
    while len(_loaded) > 2 and sum(weight_bytes(each.network) for each in _loaded.values()) > most:
        del _loaded[next(iter(_loaded))]
        gc.collect()  # a bridge is full of cycles
    return subject


def _with_room(make: Callable[[], Subject]) -> Subject:
    while True:
        try:
            return make()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        if not _loaded:
            raise ClaimError(
                "the model does not fit in the device's memory; use fewer workers, "
                "`dtype: bfloat16`, or `--ei-device auto` to spread it over several GPUs"
            )
        forget_models()
        gc.collect()


def _stored(model: Model, digest: str, devices: Devices) -> Subject:
    source, in_folder = str(model.source), isinstance(model.source, Path)
    pinned = {"revision": model.revision, "trust_remote_code": False}
    transformers_logging.disable_progress_bar()
    try:
        network, report = AutoModelForCausalLM.from_pretrained(
            source,
            dtype=getattr(torch, model.dtype),
            use_safetensors=None if model.allow_pickle else True,
            output_loading_info=True,
            **pinned,
        )
        has_tokenizer = not in_folder or any(Path(source, f).exists() for f in _TOKENIZER_FILES)
        tokenizer = AutoTokenizer.from_pretrained(source, **pinned) if has_tokenizer else None
    except Exception as error:  # the hub, its downloader and the file readers each have their own
        if is_out_of_memory(error):
            raise
        raise ClaimError(f"model `{source}` did not load: {loading_fault(error)}") from error
    if missing := sorted(report["missing_keys"]):
        raise ClaimError(
            f"model `{source}` has no stored weights for {missing[0]} ({len(missing)} in all), "
            "which would be random; give a complete causal language model"
        )
    return _bridged(network, tokenizer, f"{Path(source).name}@{digest[:7]}", devices)


def _first_stop(devices: Devices) -> torch.device:
    """A model that is to be spread may fit no single device, so it is opened on the CPU."""
    return devices[0] if len(devices) == 1 else torch.device("cpu")


def _private_copy(network: Any, dtype: torch.dtype, device: torch.device) -> Any:
    """The bridge rewires what it wraps, so it gets its own modules over the user's weights."""
    if not hasattr(network, "config"):
        raise ClaimError(f"a {type(network).__name__} is not a transformers causal language model")
    shared: dict[int, Any] = {
        id(weight): torch.nn.Parameter(weight.detach().to(device, dtype), requires_grad=False)
        for weight in network.parameters()
    }
    return copy.deepcopy(network, shared).to(device)


@torch.no_grad()
def _bridged(network: Any, tokenizer: Any, name: str, devices: Devices) -> Subject:
    network.to(_first_stop(devices)).eval().requires_grad_(False).set_attn_implementation("eager")
    sample = torch.arange(1, 7, device=network.device)[None] % network.config.vocab_size
    expected = network(sample, use_cache=False).logits.float()
    network.config.architectures = network.config.architectures or [type(network).__name__]
    try:
        architecture = determine_architecture_from_hf_config(network.config)
        bridge = build_bridge_from_module(network, architecture, hf_config=network.config)
        if len(devices) > 1:
            spread(network, bridge.blocks, devices)
        use_fast_kernels(network)
        subject = Subject(bridge.eval().requires_grad_(False), tokenizer, name)
        final = subject.observe(sample.to(subject.device), [subject.final])[subject.final]
    except (ValueError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise
        kind = type(network).__name__
        raise ClaimError(f"TransformerLens cannot open this {kind}: {error!s:.200}") from error
    if not subject.agree(subject.logits(final), expected.to(subject.device)):
        raise ClaimError(
            f"model `{name}` gives other logits through TransformerLens than on its own, so no "
            "result could be trusted. A hook on its attention modules can cause this."
        )
    return subject
