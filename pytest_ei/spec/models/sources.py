"""Subjects that are not causal language models: anything that gives activations for rows."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from pytest_ei.errors import ClaimError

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
class SourceHandle:
    """The user's activation source inside a `Model`, which needs its values to be hashable.

    `origin` is the code of the file that built it, if one did, for registration to hash.
    """

    source: Any
    origin: Any = None

    @property
    def architecture(self) -> str:
        return str(getattr(self.source, "architecture", type(self.source).__name__))
