"""Hands a model and its activations to the user's own code, and takes the model back clean."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from transformer_lens.model_bridge.sources import detect_tokenizer_bos_eos
from transformer_lens.model_bridge.sources.transformers import setup_tokenizer

from pytest_ei.cache.isolation import models_exposed
from pytest_ei.files.paths import Paths
from pytest_ei.runtime import features
from pytest_ei.runtime.compute.rounding import swapped
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.parts import Whole
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.runtime.subjects.language_model import LanguageModel
from pytest_ei.runtime.subjects.loading import can_be_reloaded, forget_models, load_subject
from pytest_ei.spec.data.declared import Data
from pytest_ei.spec.data.items import load_items
from pytest_ei.spec.models.model import Model, resolve_model
from pytest_ei.spec.site import Site
from pytest_ei.stats.design import finite

_HOOK_TABLES = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "fwd_hooks", "bwd_hooks")


@contextmanager
def sandboxed(subject: LanguageModel) -> Iterator[Any]:
    """The bridge. Hooks left on it are removed, and if it was changed it is loaded afresh."""
    bridge = subject.bridge
    if bridge.tokenizer is None and subject.tokenizer is not None:
        _give_tokenizer(bridge, copy.deepcopy(subject.tokenizer))
    modules = {*bridge.modules(), *subject.network.modules()}
    tables = [(vars(module), name) for module in modules for name in _HOOK_TABLES]
    saved = [(owner, name, owner[name].copy()) for owner, name in tables if name in owner]
    before = _state(subject)
    try:
        with models_exposed(), _whole_passes(subject), _spare_weights(subject):
            yield bridge
    finally:
        for owner, name, hooks in saved:
            owner[name] = hooks
        bridge.eval()
        if _state(subject) != before:
            forget_models()


def _give_tokenizer(bridge: Any, tokenizer: Any) -> None:
    """Set up as TransformerLens does on loading, so that `to_tokens` adds exactly one BOS."""
    cfg = bridge.cfg
    bridge.tokenizer = setup_tokenizer(tokenizer, getattr(cfg, "default_padding_side", None))
    cfg.tokenizer_prepends_bos, cfg.tokenizer_appends_eos = detect_tokenizer_bos_eos(
        bridge.tokenizer
    )


@contextmanager
def _whole_passes(subject: LanguageModel) -> Iterator[None]:
    _ = subject.block_extras  # its pass is made now, before the user's hooks are on
    before, subject.is_exposed = subject.is_exposed, True
    try:
        yield
    finally:
        subject.is_exposed = before


@contextmanager
def _spare_weights(subject: LanguageModel) -> Iterator[None]:
    """A model in memory has no file to be restored from, and shares its weights with the user's."""
    weights = [] if can_be_reloaded(subject) else subject.network.parameters()
    subject.weight_views.clear()
    try:
        with swapped(weights, Tensor.clone):
            yield
    finally:
        subject.weight_views.clear()


def load_sandboxed(stack: ExitStack, paths: Paths, options: Options, model: Any) -> Any:
    """Any model's bridge, until `stack` closes."""
    described = model if isinstance(model, str) else Model.parse(model)
    return stack.enter_context(sandboxed(load_subject(resolve_model(described, paths), options)))


def _state(subject: LanguageModel) -> list[Any]:
    sums = [repr(float(weight.detach().sum())) for weight in subject.network.parameters()]
    return [sums, repr(vars(subject.bridge.cfg)), subject.bridge.compatibility_mode]


def activations(
    setup: Setup,
    prompts: Sequence[Any] | str | None = None,
    *,
    site: str | None = None,
    at: str | None = None,
) -> Tensor:
    """[items, width]: the target's coordinates, or a whole site, averaged over the `at` tokens.

    `prompts` are texts, token ids or rows; by default, the claim's own items.
    """
    # A study of its own, so that no reading is reused from before the user's hooks were added.
    study = Study(setup.study.located, setup.study.options)
    study.subject = setup.subject
    parts = [Whole(setup.subject, Site(site))] if site else setup.parts
    for part in parts:
        setup.subject.width(part.site)
    here = Setup.of(study).using(at=at)
    if prompts is not None:
        rows = Data(rows=[prompts] if isinstance(prompts, str) else prompts)
        # Bare prompts are whole already, so they take no template from the claim.
        is_bare = all(json.loads(row).keys() == {"prompt"} for row in rows.rows or ())
        like = None if is_bare else setup.claim.data
        here = here.using(given_items=load_items(rows, study.paths, like=like))
    with nullcontext() if study.model.is_source else _whole_passes(setup.language_model):
        found = finite(features.coordinates(here, parts))
    return torch.from_numpy(found).float().to(setup.subject.device)
