"""Subjects that are not causal language models: anything that gives activations for rows."""

from __future__ import annotations

import hashlib
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol

from pytest_ei.errors import ClaimError

Rows = Sequence[Mapping[str, Any]]
_IN_A_MODULE = ("_modules", "_parameters", "_buffers")


class EditState(Protocol):
    def __call__(self, site: str, state: Any, token: int | None = None) -> Any:
        """The state to go on with: [items, tokens, d], or [items, d] at one `token`."""


class ActivationSource(Protocol):
    """Only `trajectory` is needed. Without the other two, no prediction can be tested."""

    def trajectory(self, rows: Rows, site: str) -> Any:
        """[items, tokens, d], or a list with one [tokens, d] for each row."""

    def behaviour(self, rows: Rows) -> Any:
        """One number for each row."""

    def intervene(self, rows: Rows, edit: EditState) -> Any:
        """The behaviour when each site's state goes through `edit`. Rows are of one length."""


class Stored:
    """Arrays of [items, tokens, d], by site. A row's `prompt` is its index in them.

    `lengths` says how many of each item's tokens are not padding.
    """

    def __init__(self, lengths: Any = None, **sites: Any) -> None:
        self.sites, self.lengths = sites, lengths
        counts = {site: len(array) for site, array in sites.items()}
        if lengths is not None:
            counts["lengths"] = len(lengths)
        if not sites or len(set(counts.values())) != 1:
            raise ClaimError(
                "stored activations need one or more sites, each with the same items; "
                f"the numbers of items given are {counts}"
            )
        self.count = max(counts.values())

    @classmethod
    def read(cls, file: Path) -> Stored:
        import numpy as np

        try:
            with np.load(file) as arrays:
                return cls(**arrays)
        except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise ClaimError(
                f"{file.name}: not arrays of numbers ({error!s:.80}); "
                "write it with numpy.savez(FILE, SITE=array of [items, tokens, d])"
            ) from None

    def trajectory(self, rows: Rows, site: str) -> list[Any]:
        x, indices = self.sites[site], [self._index(str(row["prompt"]).strip()) for row in rows]
        return [x[i][: None if self.lengths is None else int(self.lengths[i])] for i in indices]

    def _index(self, prompt: str) -> int:
        if not (prompt.isdecimal() and int(prompt) < self.count):
            raise ClaimError(
                f"`prompt` is {prompt!r:.40}; for stored arrays it is an index below {self.count}"
            )
        return int(prompt)


@dataclass(frozen=True, eq=False)
class Held:
    """The user's activation source inside a `Model`, which needs its values to be hashable.

    `origin` is the code of the file that built it, if one did, for registration to hash.
    """

    source: Any
    origin: Any = None

    @property
    def architecture(self) -> str:
        return str(getattr(self.source, "architecture", type(self.source).__name__))

    @property
    def content(self) -> Any:
        """Arrays and weights as they are now; the rest as it was, since running may change it."""
        at_first, with_arrays = self._first_look
        now = _attributes(self.source)
        return [at_first, {name: _described(now.get(name), []) for name in with_arrays}]

    @cached_property
    def _first_look(self) -> tuple[Any, list[str]]:
        from pytest_ei.registration.early_covers import describe_code

        plain, with_arrays = {}, []
        for name, value in _attributes(self.source).items():
            described = _described(value, arrays := list[Any]())
            if arrays:
                with_arrays.append(name)
            else:
                plain[name] = described
        return [describe_code(type(self.source)), plain, self.origin], with_arrays


def _attributes(value: Any) -> dict[str, Any]:
    slots = (name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ()))
    found = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    found |= getattr(value, "__dict__", {})
    if not hasattr(value, "state_dict"):
        return found
    # A torch module's other private attributes vary with the version of torch.
    return {k: v for k, v in found.items() if k[0] != "_" or k in _IN_A_MODULE}


def _described(value: Any, arrays: list[Any], within: tuple[int, ...] = ()) -> Any:
    """As `describe_code`, but arrays by their bytes, as they may be large. Notes each array."""
    from pytest_ei.registration.early_covers import describe_code

    if id(value) in within:
        return "itself"
    inner = partial(_described, arrays=arrays, within=(*within, id(value)))
    if isinstance(value, type):
        return describe_code(value)
    if hasattr(value, "state_dict"):
        return [describe_code(type(value)), inner(_attributes(value))]
    if hasattr(value, "get_vocab"):
        return value.get_vocab()
    if hasattr(value, "to_diff_dict"):  # a transformers configuration
        return value.to_diff_dict() | {"transformers_version": None}
    if isinstance(value, Mapping):
        return {str(key): inner(each) for key, each in value.items()}
    if hasattr(value, "detach"):
        value = value.detach().cpu().double().numpy()
    is_array = (
        hasattr(value, "tobytes")
        and hasattr(value, "dtype")
        and bool(getattr(value, "shape", None))
    )
    if is_array and not value.dtype.hasobject:
        arrays.append(value.shape)
        return [value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, list | tuple) or is_array:
        return list(map(inner, value))
    return describe_code(value)
