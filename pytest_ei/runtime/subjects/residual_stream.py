"""How a block changes the residual stream, as seen on one small pass."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformer_lens.model_bridge.generalized_components.block import VARIANT_SUBMODULE_NAMES

from pytest_ei.runtime.compute.rounding import agree
from pytest_ei.runtime.subjects.hook_points import Layer, weights_of
from pytest_ei.spec.site import Hook

# For each site that feeds a sublayer's output, the site of that output.
SUBLAYERS: dict[str, str] = {Hook.HEADS: Hook.ATTENTION_OUT, Hook.NEURONS: Hook.MLP_OUT}
IN_THE_STREAM = (Hook.RESID_PRE, Hook.RESID_MID, Hook.RESID_POST, *SUBLAYERS.values())
# What a hybrid's layers write in place of attention.
_MIXERS = tuple(f"{name}.hook_out" for name in VARIANT_SUBMODULE_NAMES if name != "attn")
# What is written beside attention and the MLP; the last is Gemma's embedding for each layer.
OTHER_WRITES = (*_MIXERS, "post_per_layer_input_norm.hook_out")


@dataclass(frozen=True)
class Flow:
    # The block gives this times the sum of its input and its writes. None if it does not.
    carry: float | None
    # The sites that reach the stream through their projection, and at most a norm or a scale.
    projected: frozenset[str]


def is_the_stream_midway(block: Any, seen: Mapping[str, Tensor]) -> bool:
    return _adds_up(_as_written(block, seen), (Hook.ATTENTION_OUT, *_MIXERS), Hook.RESID_MID)


def flow_of(block: Any, layer: Layer, seen: Mapping[str, Tensor], passed_on: Tensor | None) -> Flow:
    """`passed_on` is what the next block, or the final norm, is given."""
    scalar, seen = float(getattr(block, "layer_scalar", 1.0)), _as_written(block, seen)
    adds = (
        _adds_up(seen, (*SUBLAYERS.values(), *OTHER_WRITES), Hook.RESID_POST, scalar)
        and passed_on is not None
        and agree(passed_on, seen[Hook.RESID_POST])
    )
    projected = frozenset(
        name
        for name, projection in layer.projections.items()
        if SUBLAYERS[name] in seen
        and _is_rescaled(_applied(projection, seen[name]), seen[SUBLAYERS[name]])
    )
    return Flow(scalar if adds else None, projected)


def _as_written(block: Any, seen: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A block may scale what its recurrent part puts out before it adds that to the stream."""
    usual = getattr(block, "residual_contribution_scale", 1.0)
    scales = getattr(block, "mixer_contribution_scales", {})
    return {
        name: x * scales.get(name.partition(".")[0], usual) if name in _MIXERS else x
        for name, x in seen.items()
    }


def _adds_up(
    seen: Mapping[str, Tensor], writes: tuple[str, ...], total: str, scalar: float = 1.0
) -> bool:
    parts = [seen[name] for name in (Hook.RESID_PRE, *writes) if name in seen]
    if not {Hook.RESID_PRE, total} <= seen.keys() or len({x.shape for x in parts}) > 1:
        return False
    return agree(scalar * torch.stack(parts).sum(0), seen[total])


def _applied(projection: Any, x: Tensor) -> Tensor:
    output = x @ weights_of(projection).to(x)
    return output if projection.bias is None else output + projection.bias.to(x)


def _is_rescaled(before: Tensor, after: Tensor) -> bool:
    """Whether `after` is `before` times one factor for each token and one for each coordinate."""
    if before.shape != after.shape:
        return False
    one, other = after[0, -1] * before[1, -1], after[1, -1] * before[0, -1]
    return agree(one * other.norm(), other * one.norm(), tolerance=1e-2)
