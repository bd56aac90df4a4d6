"""Which devices and cores a worker takes, and how a model is spread over several."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import psutil
import torch
from accelerate.utils import send_to_device
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from pytest_ei.errors import ClaimError

Devices = tuple[torch.device, ...]


def worker() -> tuple[int, int]:
    """This xdist worker's number, and how many there are."""
    number = int(re.sub(r"\D", "", os.environ.get("PYTEST_XDIST_WORKER", "")) or 0)
    return number, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))


def chosen_devices(wanted: str | None) -> Devices:
    """By default one GPU, taken in turn; for `auto`, this worker's share of them all."""
    (number, workers), gpus = worker(), torch.cuda.device_count()
    if gpus and wanted in (None, "auto", "cuda"):
        turns = min(workers, gpus) if wanted == "auto" else gpus
        return tuple(torch.device("cuda", each) for each in range(number % turns, gpus, turns))
    names = "cpu" if wanted in (None, "auto") else wanted
    return tuple(dict.fromkeys(_usable(name.strip()) for name in str(names).split(",")))


def _usable(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ClaimError(f"device `{name}` cannot be used: {str(error).splitlines()[0]}") from None


def take_share_of_cores() -> None:
    if (workers := worker()[1]) > 1:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        share = max(1, min(torch.get_num_threads(), (cores or 1) // workers))
        threadpool_limits(share, user_api="blas")
        torch.set_num_threads(share)


def free_bytes(device: torch.device) -> int:
    """This worker's share of the device's free memory."""
    workers = worker()[1]
    if device.type != "cuda":
        return psutil.virtual_memory().available // workers
    idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return (torch.cuda.mem_get_info(device)[0] + idle) // -(-workers // torch.cuda.device_count())


def sent(values: Any, device: torch.device) -> Tensor:
    """A list or array on the device. The host does not wait for the work that is queued there."""
    return torch.as_tensor(values).to(device, non_blocking=True)


def weight_bytes(module: nn.Module) -> int:
    return sum(weight.nbytes for weight in module.parameters())


def spread(network: nn.Module, blocks: Sequence[nn.Module], devices: Devices) -> None:
    """Give each device a run of blocks in proportion to its room, and the first all the rest."""
    sizes = np.array([weight_bytes(block) for block in blocks])
    room = np.array([free_bytes(device) for device in devices], dtype=float)
    room[0] = max(0, room[0] - weight_bytes(network) + sizes.sum())
    middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
    places = [devices[each] for each in np.searchsorted(room.cumsum() / room.sum(), middles)]
    inside = {module for block in blocks for module in block.modules()}
    for module in set(network.modules()) - inside:
        module._apply(lambda tensor: tensor.to(devices[0]), recurse=False)
    for block, device in zip(blocks, places, strict=True):
        nn.Module.to(block, device)
        block.register_forward_pre_hook(partial(_inputs_to, device), with_kwargs=True)
    blocks[-1].register_forward_hook(partial(_output_to, devices[0]))


def _inputs_to(device: torch.device, _block: nn.Module, args: Any, kwargs: Any) -> Any:
    return send_to_device((args, kwargs), device)


def _output_to(device: torch.device, _block: nn.Module, _args: Any, output: Any) -> Any:
    return send_to_device(output, device)
