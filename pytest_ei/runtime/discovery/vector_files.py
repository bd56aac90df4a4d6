"""Directions as other tools save them: NumPy, safetensors, PyTorch weights and GGUF."""

from __future__ import annotations

import pickle
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file

from pytest_ei.errors import ClaimError, NoSuchPartError
from pytest_ei.spec.site import Hook, Site

Array = NDArray[np.float32]

# Such as 12, -3, layers.12, direction.12 or blocks.12.hook_resid_post.
_LAYER_KEY = re.compile(
    r"(?:(?:.*[._ ])?(?:layers?|blocks?|directions?|h|l)[._ -]?)?(-?\d+)(?:[._](.+))?",
    re.IGNORECASE,
)
_SAVED_BY = {".npy": "numpy.save", ".pt": "torch.save", ".safetensors": "safetensors"}


class ByLayer(NamedTuple):
    """A direction for each of some sites, and how the file's layers were counted."""

    vectors: dict[Site, Array]
    convention: str


def read_vectors(file: Path, name: str, hook: str) -> Array | dict[int, Array]:
    """One array; or, if the file's entries are named by layer, an array for each."""
    suffix = file.suffix.casefold()
    try:
        found = _read(file, suffix)
        if not isinstance(found, Mapping):
            return _numbers(found)
        arrays = {str(key): _numbers(each) for key, each in found.items()}
    except pickle.UnpicklingError:
        raise ClaimError(
            f"{name}: it is damaged, or holds objects that only running its code could load; "
            "save the tensor alone, with torch.save"
        ) from None
    except (ValueError, TypeError, EOFError, RuntimeError, LookupError, OSError, SafetensorError):
        advice = f"save it with {_SAVED_BY.get(suffix, 'repeng or llama.cpp')}"
        raise ClaimError(f"{name}: not an array of numbers; {advice}") from None
    keys = list(filter(None, map(_LAYER_KEY.fullmatch, arrays)))
    if len(arrays) == 1 and not keys:
        return next(iter(arrays.values()))
    if other := next(
        (key[0] for key in keys if "hook_" in (key[2] or "") and key[2] != hook), None
    ):
        raise ClaimError(f"{name} holds `{other}`; give the target a `site` with that hook")
    layers = {int(key[1]): arrays[key[0]] for key in keys}
    if not arrays or len(layers) != len(arrays):
        raise ClaimError(
            f"{name} holds {', '.join(arrays) or 'nothing':.120}, so it is not clear which is "
            "meant; save one tensor, or one for each layer named as layers.12 is"
        )
    return layers


def _read(file: Path, suffix: str) -> Any:
    if suffix == ".gguf":
        from gguf import GGUFReader

        tensors = (each for each in GGUFReader(file).tensors if each.name.startswith("direction."))
        return {each.name: np.array(each.data) for each in tensors if each.data.dtype.kind == "f"}
    if suffix == ".safetensors":
        return load_file(file)
    if suffix == ".npy":
        return np.load(file)
    return torch.load(file, map_location="cpu", weights_only=True)


def _numbers(values: Any) -> Array:
    if isinstance(values, list | tuple):
        return np.stack(list(map(_numbers, values)))
    if isinstance(values, torch.Tensor):
        values = values.detach().float().numpy()
    return np.asarray(values, dtype=np.float32)


def by_layer(
    found: Array | dict[int, Array], name: str, sites: Sequence[Site], n_layers: int
) -> ByLayer:
    """Those of the sites for which there is a direction. A row of zeros is none."""
    hook, is_gguf = sites[0].hook, name.casefold().endswith(".gguf")
    if isinstance(found, dict) and not is_gguf:
        entries = {n + n_layers if n < 0 else n: each for n, each in found.items()}
        convention = "the entry numbered N acts in block N"
        if min(found) < 0:
            convention += ", and -1 in the last"
    elif not isinstance(found, dict) and len(found) == n_layers:
        entries, convention = dict(enumerate(found)), "row N acts in block N"
    elif isinstance(found, dict):
        entries, convention = _after_blocks(found, hook, name), "direction.N acts after block N"
    elif len(found) == n_layers + 1:
        entries = _after_blocks(dict(enumerate(found, -1)), hook, name)
        convention = "row N acts after block N - 1, as in `hidden_states`"
    else:
        raise NoSuchPartError(
            f"{name} has shape {list(found.shape)}; with `per_layer` it needs a row for each of "
            f"the model's {n_layers} layers, with zeros where it has no direction"
        )
    if max(entries) > n_layers - (hook != Hook.RESID_PRE) or min(entries) < -1:
        raise NoSuchPartError(
            f"{name} has layers {min(entries)} to {max(entries)}, and the model's are 0 to "
            f"{n_layers - 1}; use the model that it was made for"
        )
    vectors = {site: entries[site.layer] for site in sites if np.any(entries.get(site.layer, 0))}
    return ByLayer(vectors, f"in {name}, {convention}, counting from 0")


def _after_blocks(entries: Mapping[int, Array], hook: str, name: str) -> dict[int, Array]:
    """By the layer whose hook is the residual stream after each of these blocks."""
    if hook not in (Hook.RESID_PRE, Hook.RESID_POST):
        raise ClaimError(
            f"{name} holds directions in the residual stream between blocks; give the target a "
            f"`site` that ends in {Hook.RESID_POST}"
        )
    return {block + (hook == Hook.RESID_PRE): each for block, each in entries.items()}
