"""Subjects that are not causal language models: anything that gives activations for rows."""

from __future__ import annotations

import hashlib
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from pytest_ei.errors import ClaimError
from pytest_ei.spec.code_digest import describe_code

Rows = Sequence[Mapping[str, Any]]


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
    """Arrays of [items, tokens, d], by site. A row's `prompt` is its index in them."""

    def __init__(self, **sites: Any) -> None:
        self.sites = sites
        if len(counts := set(map(len, sites.values()))) != 1:
            raise ClaimError("stored activations need one or more sites, each with the same items")
        self.count = counts.pop()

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
        return [self.sites[site][self._index(str(row["prompt"]).strip())] for row in rows]

    def _index(self, prompt: str) -> int:
        if not (prompt.isdecimal() and int(prompt) < self.count):
            raise ClaimError(
                f"`prompt` is {prompt!r:.40}; for stored arrays it is an index below {self.count}"
            )
        return int(prompt)


@dataclass(frozen=True, eq=False)
class Held:
    """A user's source, made hashable. `origin` describes the file that built it, if one did."""

    source: Any
    origin: Any = None

    @property
    def architecture(self) -> str:
        return str(getattr(self.source, "architecture", type(self.source).__name__))

    @cached_property
    def content(self) -> Any:
        """Taken before the source first runs, as running may change its attributes."""
        source = self.source
        state = {"weights": source.state_dict()} if hasattr(source, "state_dict") else {}
        public = {k: v for k, v in getattr(source, "__dict__", {}).items() if k != "_modules"}
        return [describe_code(type(source)), _described(public | state), self.origin]


def _described(value: Any) -> Any:
    """As `describe_code`, but arrays by their bytes, since they may be a network's weights."""
    if hasattr(value, "state_dict"):
        return [describe_code(type(value)), _described(value.state_dict())]
    if hasattr(value, "get_vocab"):
        return value.get_vocab()
    if isinstance(value, Mapping):
        return {str(key): _described(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_described, value))
    if hasattr(value, "detach"):
        value = value.detach().cpu().double().numpy()
    if hasattr(value, "tobytes") and hasattr(value, "shape") and not value.dtype.hasobject:
        return [value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    return describe_code(value)
