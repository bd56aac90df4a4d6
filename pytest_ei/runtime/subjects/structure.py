"""What one small pass shows of a model: its sites, and how each block changes the stream."""

from __future__ import annotations

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from pytest_ei.runtime.compute.rounding import widened_in_turn
from pytest_ei.runtime.subjects.hook_points import (
    EDITABLE,
    PATTERN,
    SAMPLE,
    Layer,
    Site,
    checked_layer,
    sample_of,
)
from pytest_ei.runtime.subjects.residual_stream import (
    OTHER_WRITES,
    Flow,
    flow_of,
    is_the_stream_midway,
)

if TYPE_CHECKING:
    from pytest_ei.runtime.subjects.language_model import Subject

_FINAL_NORM = "ln_final.hook_in"


@dataclass(frozen=True)
class Structure:
    layers: list[Layer]
    flows: list[Flow]
    # For the blocks that return a tuple, what follows the hidden states in it.
    extras: dict[int, tuple[None, ...]]


@torch.no_grad()
def structure_of(subject: Subject) -> Structure:
    ids = torch.tensor(SAMPLE, device=subject.device)[:, : subject.context] % subject.vocabulary
    held, extras = _watched_pass(subject, ids)
    layers, seen = [], []
    for number, block in enumerate(subject.blocks):
        prefix = f"blocks.{number}."
        here = {site.removeprefix(prefix): x for site, x in held.items() if site.startswith(prefix)}
        points = {name: subject.points[prefix + name] for name in here}
        layer, activations = checked_layer(block, points, here, ids.shape, subject.n_heads)
        if "hook_resid_mid" in activations and not is_the_stream_midway(block, activations):
            reason = "it is not the layer's input plus what attention writes"
            layer = replace(layer, refusals=layer.refusals | {"hook_resid_mid": reason})
        layers.append(layer)
        seen.append(activations)
    last = sample_of(held[_FINAL_NORM][0], ids.shape) if _FINAL_NORM in held else None
    passed_on = [*(each.get("hook_resid_pre") for each in seen[1:]), last]
    return Structure(layers, list(map(flow_of, subject.blocks, layers, seen, passed_on)), extras)


def _watched_pass(
    subject: Subject, ids: Tensor
) -> tuple[dict[str, list[Tensor]], dict[int, tuple[None, ...]]]:
    """What each point held, each time that it fired. In float32, so that the checks are tight."""
    held, extras = defaultdict[str, list[Tensor]](list), dict[int, tuple[None, ...]]()

    def note(site: str, x: Tensor) -> None:
        if isinstance(x, Tensor):
            held[site].append(x.clone())

    def note_extras(layer: int, _module: Any, _inputs: Any, output: Any) -> None:
        if not isinstance(output, Tensor):
            extras[layer] = (None,) * (len(output) - 1)

    with ExitStack() as stack:
        for site, point in subject.points.items():
            if EDITABLE.fullmatch(site) or site.endswith((PATTERN, _FINAL_NORM, *OTHER_WRITES)):
                stack.enter_context(Site(point).hooked(partial(note, site)))
        for layer, block in enumerate(subject.blocks):
            stack.enter_context(block.register_forward_hook(partial(note_extras, layer)))
        if subject.dtype != torch.float32:
            stack.enter_context(widened_in_turn(subject.network, subject.blocks))
        subject.run(ids, [(subject.final, lambda _: None)])
    return {site: [x.to(subject.device) for x in each] for site, each in held.items()}, extras
