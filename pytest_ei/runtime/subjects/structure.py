"""What one small pass shows of a model: its sites, and how each block changes the stream."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pytest_ei.runtime.subjects.hook_points import (
    EDITABLE,
    HookPoint,
    Layer,
    checked_layer,
    sample_of,
)
from pytest_ei.runtime.subjects.residual_stream import (
    OTHER_WRITES,
    Flow,
    flow_of,
    is_the_stream_midway,
)
from pytest_ei.spec.site import Hook, Site

FINAL_NORM = Site("ln_final.hook_in")


@dataclass(frozen=True)
class Structure:
    layers: list[Layer]
    flows: list[Flow]
    # For the blocks that return a tuple, what follows the hidden states in it.
    extras: dict[int, tuple[None, ...]]


@torch.no_grad()
def structure_of(
    blocks: Sequence[Any],
    points: Mapping[str, Any],
    usual_heads: int,
    ids: Tensor,
    run: Callable[[], None],
) -> Structure:
    """`run` makes one pass on `ids`."""
    held, extras = _watched_pass(blocks, points, run, ids.device)
    layers, seen = [], []
    for number, block in enumerate(blocks):
        here = {s.hook: x for s, x in held.items() if s.is_in_a_block and s.layer == number}
        own = {hook: points[Site.at(number, hook)] for hook in here}
        layer, activations = checked_layer(block, own, here, ids.shape, usual_heads)
        if Hook.RESID_MID in activations and not is_the_stream_midway(block, activations):
            reason = "it is not the layer's input plus what attention writes"
            layer = replace(layer, refusals=layer.refusals | {Hook.RESID_MID: reason})
        layers.append(layer)
        seen.append(activations)
    last = sample_of(held[FINAL_NORM][0], ids.shape) if FINAL_NORM in held else None
    passed_on = [*(each.get(Hook.RESID_PRE) for each in seen[1:]), last]
    return Structure(layers, list(map(flow_of, blocks, layers, seen, passed_on)), extras)


def _watched_pass(
    blocks: Sequence[Any], points: Mapping[str, Any], run: Callable[[], None], device: torch.device
) -> tuple[dict[Site, list[Tensor]], dict[int, tuple[None, ...]]]:
    """What each point held, each time that it fired."""
    held, extras = defaultdict[str, list[Tensor]](list), dict[int, tuple[None, ...]]()

    def note(site: str, x: Tensor) -> None:
        if isinstance(x, Tensor):
            held[site].append(x.clone())

    def note_extras(layer: int, _module: Any, _inputs: Any, output: Any) -> None:
        if not isinstance(output, Tensor):
            extras[layer] = (None,) * (len(output) - 1)

    with ExitStack() as stack:
        for site, point in points.items():
            if EDITABLE.fullmatch(site) or site.endswith((Hook.PATTERN, FINAL_NORM, *OTHER_WRITES)):
                stack.enter_context(HookPoint(point).hooked(partial(note, site)))
        for layer, block in enumerate(blocks):
            stack.enter_context(block.register_forward_hook(partial(note_extras, layer)))
        run()
    return {Site(site): [x.to(device) for x in each] for site, each in held.items()}, extras
