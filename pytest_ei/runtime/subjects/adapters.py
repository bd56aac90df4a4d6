"""Merges a PEFT adapter into the weights, which are all that TransformerLens reads."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from pytest_ei.errors import ClaimError


def has_adapter(network: nn.Module) -> bool:
    return any(type(module).__module__.startswith("peft.") for module in network.modules())


@torch.no_grad()
def merged(network: Any, name: str) -> Any:
    """The plain model that computes what this one does now. No weight is changed in place."""
    from peft import PeftMixedModel, PeftModel

    if isinstance(network, PeftModel) and network.active_peft_config.is_prompt_learning:
        raise _unmergeable(name, "it adds tokens to the prompt")
    if isinstance(network, PeftModel | PeftMixedModel):
        network = getattr(network.base_model, "model", network.base_model)
    try:
        _merge_within(network)
    except (NotImplementedError, ValueError) as error:
        raise _unmergeable(name, f"{error!s:.200}") from error
    for mark in ("peft_config", "_hf_peft_config_loaded"):
        vars(network).pop(mark, None)
    return network


def _merge_within(parent: nn.Module) -> None:
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils.other import AuxiliaryTrainingWrapper

    for name, child in list(parent.named_children()):
        if isinstance(child, BaseTunerLayer | AuxiliaryTrainingWrapper):
            setattr(parent, name, child := _merged_layer(child))
        _merge_within(child)


def _merged_layer(layer: Any) -> nn.Module:
    """Merged in float32 and rounded once, on copies: a weight may be the user's, or tied."""
    is_on = not layer.disable_adapters
    base = layer.original_module if hasattr(layer, "original_module") else layer.get_base_layer()
    dtype = next(base.parameters()).dtype
    for module in layer.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            wide = weight.to(torch.float32, copy=True)
            module.register_parameter(name, nn.Parameter(wide, requires_grad=False))
    if hasattr(layer, "unload_and_optionally_merge_module"):
        base = layer.unload_and_optionally_merge_module(is_on, False, None)
    elif is_on and not layer.merged:
        layer.merge()
    for weight in base.parameters():
        weight.data = weight.data.to(dtype)
    return base


def _unmergeable(name: str, why: str) -> ClaimError:
    return ClaimError(
        f"the adapter of model `{name}` cannot be merged into its weights ({why}); "
        "only adapters that can, such as LoRA, are supported"
    )
