"""A linear probe in a safetensors file, with its threshold and where it reads."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_ei.errors import ClaimError

VERSION = 1
_FORMAT = "pytest-ei monitor"
_LAYOUT = "it needs `weight`, of [width] or [1, width], and may have a `bias` and a `threshold`"


@dataclass(frozen=True, eq=False)
class ProbeFile:
    """A token's score is `activation @ weight + bias`, as `torch.nn.Linear` stores it."""

    weight: NDArray[np.float64]
    bias: float = 0.0
    threshold: float | None = None
    about: Mapping[str, str] = field(default_factory=dict)  # `site`, `at`, `pool` and the like

    def as_bytes(self) -> bytes:
        from safetensors.numpy import save

        numbers = {"weight": self.weight, "bias": self.bias, "threshold": self.threshold}
        tensors = {
            name: np.atleast_1d(np.asarray(each, dtype=np.float32))
            for name, each in numbers.items()
            if each is not None
        }
        return bytes(save(tensors, {**self.about, "kind": _FORMAT, "version": str(VERSION)}))


def read_probe(file: Path, name: str) -> ProbeFile:
    """`name` is the file as the claim writes it."""
    from safetensors import SafetensorError, deserialize, safe_open

    try:
        with safe_open(file, "numpy") as opened:
            about = opened.metadata() or {}
        tensors = {key: _numbers(name, key, each) for key, each in deserialize(file.read_bytes())}
    except SafetensorError as error:
        raise ClaimError(
            f"{name}: not a safetensors file ({error}); write it with `ei export-monitor` or "
            "`safetensors.torch.save_file`, or give a bare vector as the target's `direction`"
        ) from None
    if about.get("kind") != _FORMAT:
        about = {}
    elif about.get("version") != str(VERSION):
        raise ClaimError(f"{name} is in a later format than this release reads; upgrade pytest-ei")
    if "weight" not in tensors or set(tensors) - {"weight", "bias", "threshold"}:
        raise ClaimError(f"{name} holds {', '.join(sorted(tensors)):.200}; {_LAYOUT}")
    weight = np.atleast_2d(tensors.pop("weight"))
    if weight.shape != (1, weight.size) or any(each.size != 1 for each in tensors.values()):
        raise ClaimError(f"{name} holds more than one probe; {_LAYOUT}, each of one number")
    if not (weight.any() and all(np.isfinite(x).all() for x in (weight, *tensors.values()))):
        raise ClaimError(f"{name}: its numbers must be finite, and its weights not all zero")
    single = {key: float(each.item()) for key, each in tensors.items()}
    return ProbeFile(weight[0], single.get("bias", 0.0), single.get("threshold"), about)


def _numbers(name: str, key: str, tensor: Mapping[str, Any]) -> NDArray[np.float64]:
    form, data = tensor["dtype"], tensor["data"]
    if form == "BF16":  # the upper half of a float32, for which numpy has no type
        values = (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    elif form in ("F16", "F32", "F64"):
        values = np.frombuffer(data, f"<f{int(form[1:]) // 8}")
    else:
        raise ClaimError(f"{name}: `{key}` is of type {form}; save it as floating point")
    return values.astype(np.float64).reshape(tensor["shape"])
