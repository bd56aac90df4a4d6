"""Where each of a model's weights goes, and how a pass follows them from device to device."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from accelerate.hooks import remove_hook_from_module
from accelerate.utils import send_to_device
from torch import nn

from pytest_ei.runtime.compute.devices import Devices, free_bytes, weight_bytes

DeviceMap = dict[str, torch.device]  # by the name of a module or tensor, as transformers takes it


def blocks_of(network: nn.Module) -> list[nn.Module]:
    """Its layers, before TransformerLens has named them: the heaviest list of modules."""
    lists = (each for each in network.modules() if isinstance(each, nn.ModuleList))
    heaviest = max(lists, key=weight_bytes, default=nn.ModuleList())
    return list(heaviest)


def device_map(network: nn.Module, devices: Devices) -> DeviceMap:
    """Each device gets a run of blocks in proportion to its room, and the first all the rest.

    Blocks that are spread over these devices already stay where they are.
    """
    if len(devices) == 1 or not (blocks := blocks_of(network)):
        return {"": devices[0]}
    places = [next(block.parameters()).device for block in blocks]
    if {*places, devices[0]} != set(devices) or len({w.device for w in network.parameters()}) == 1:
        sizes = np.array([weight_bytes(block) for block in blocks])
        room = np.array([free_bytes(device) for device in devices], dtype=float)
        room[0] = max(0, room[0] - weight_bytes(network) + sizes.sum())
        middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
        places = [devices[each] for each in np.searchsorted(room.cumsum() / room.sum(), middles)]
    return dict(_named(network, "", dict(zip(blocks, places, strict=True)), devices[0]))


def _named(
    module: nn.Module, name: str, places: Mapping[nn.Module, torch.device], first: torch.device
) -> Iterator[tuple[str, torch.device]]:
    """No name lies within another."""
    if module in places or places.keys().isdisjoint(module.modules()):
        yield name, places.get(module, first)
        return
    prefix = name and f"{name}."
    yield from ((prefix + own, first) for own in (*module._parameters, *module._buffers))
    for own, child in module.named_children():
        yield from _named(child, prefix + own, places, first)


def _device_of(name: str, places: DeviceMap) -> torch.device:
    while name and name not in places:
        name = name.rpartition(".")[0]
    return places[name]


def place(network: nn.Module, places: DeviceMap, dtype: torch.dtype | None = None) -> None:
    """Moves and casts one weight at a time. Tied ones stay so, and buffers are not cast."""
    moved: dict[tuple[torch.Tensor, torch.device], nn.Parameter] = {}
    for name, module in network.named_modules():
        for own, weight in list(module._parameters.items()):
            if weight is not None:
                key = weight, _device_of(f"{name}.{own}".lstrip("."), places)
                if key not in moved:
                    moved[key] = nn.Parameter(weight.detach().to(key[1], dtype), False)
                module._parameters[own] = moved[key]
        for own, buffer in list(module._buffers.items()):
            if buffer is not None:
                module._buffers[own] = buffer.to(_device_of(f"{name}.{own}".lstrip("."), places))


def undispatch(network: nn.Module) -> None:
    """Removes accelerate's hooks, which the bridge would go round. `following` does their job."""
    for module in network.modules():
        vars(module).pop("hf_device_map", None)
        if "_hf_hook" in vars(module):
            remove_hook_from_module(module)


def following(blocks: Sequence[nn.Module], first: torch.device) -> ExitStack:
    """Until it is closed, each block's inputs go to its device, and the last output to `first`."""
    stack, places = ExitStack(), [next(block.parameters()).device for block in blocks]
    if set(places) - {first}:
        for block, device in zip(blocks, places, strict=True):
            nn.Module.to(block, device)  # with whatever the bridge has added to it
            hook = partial(_inputs_to, device)
            stack.enter_context(block.register_forward_pre_hook(hook, with_kwargs=True))
        stack.enter_context(blocks[-1].register_forward_hook(partial(_output_to, first)))
    return stack


def _inputs_to(device: torch.device, _block: nn.Module, args: Any, kwargs: Any) -> Any:
    return send_to_device((args, kwargs), device)


def _output_to(device: torch.device, _block: nn.Module, _args: Any, output: Any) -> Any:
    return send_to_device(output, device)
