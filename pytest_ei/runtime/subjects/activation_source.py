"""An activation source as a subject: anything of the user's that gives activations for rows."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from pytest_ei.errors import ClaimError, NoSuchPartError, Unknown
from pytest_ei.files.digests import digest
from pytest_ei.registration.weights import source_digest
from pytest_ei.spec.models.sources import Rows, SourceHandle
from pytest_ei.spec.site import Site

ROWS_AT_ONCE = 256


def as_tensor(value: Any) -> Tensor:
    """A float32 copy on the CPU, which the source cannot change afterwards."""
    if isinstance(value, Tensor):
        return value.detach().to("cpu", torch.float32, copy=True)
    return torch.from_numpy(np.array(value, dtype=np.float32))


def needs_a_transformer() -> Unknown:
    return Unknown(
        "this needs the insides of a transformer, and the subject is an activation source",
        "name a `mode`, `direction`, `coordinates` or `layer`, and use `persists`, `aligns`, "
        "`contrast`, `probe`, `ablate`, `patch`, `steer` or `scrub`",
    )


class SourceSubject:
    """The user's source, whose activations are checked, copied and read only once.

    A row is known by a key, which is the hash of its cells.
    """

    resolution = 2e-6

    def __init__(self, handle: SourceHandle, first_row: Callable[[], Mapping[str, Any]]) -> None:
        self.source, self.first_row = handle.source, first_row
        self.name = f"{handle.architecture}@{source_digest(handle)[:7]}"
        self.device = torch.device("cpu")
        self.rows: dict[int, Mapping[str, Any]] = {}
        self._seen: dict[tuple[str, int], Tensor] = {}

    def as_language_model(self) -> NoReturn:
        raise needs_a_transformer()

    def key(self, row: Mapping[str, Any]) -> int:
        key = int(digest(json.dumps(dict(row), sort_keys=True))[:15], 16)
        self.rows.setdefault(key, row)
        return key

    def width(self, site: str) -> int:
        return self.trajectories([self.key(self.first_row())], site)[0].shape[-1]

    def output_weights(self, site: Site) -> None:
        return None

    def streams_of(self, site: Site) -> list[Site]:
        return []

    def why_fixed(self, site: Site) -> None:
        return None

    def rotatable_block(self, site: Site) -> tuple[int, bool]:
        return self.width(site), False

    @torch.no_grad()
    def trajectories(self, keys: Sequence[int], site: str) -> list[Tensor]:
        new = sorted({key for key in keys if (site, key) not in self._seen})
        for start in range(0, len(new), ROWS_AT_ONCE):
            batch = new[start : start + ROWS_AT_ONCE]
            found = self._trajectories([self.rows[key] for key in batch], site)
            self._seen |= {(site, key): x for key, x in zip(batch, found, strict=True)}
        return [self._seen[site, key] for key in keys]

    def identity(self, key: int, site: str) -> str:
        """Equal for rows with equal activations, which count as one item."""
        return hashlib.sha256(self.trajectories([key], site)[0].numpy().tobytes()).hexdigest()

    def _trajectories(self, rows: Rows, site: str) -> list[Tensor]:
        try:
            found = list(map(as_tensor, self.source.trajectory(rows, site)))
        except KeyError as error:
            if error.args[:1] != (site,):
                raise
            raise NoSuchPartError(
                f"{self.name} has no site `{site}`; name one that its `trajectory` returns, "
                "or an array of its file"
            ) from None
        shapes = {x.shape[1:] if x.ndim == 2 and x.numel() else None for x in found}
        if len(found) != len(rows) or len(shapes) != 1 or None in shapes:
            first = f", the first of shape {list(found[0].shape)}" if found else ""
            raise ClaimError(
                f"{self.name} gave {len(found)} trajectories for {len(rows)} rows at `{site}`"
                f"{first}; each row needs one of [tokens, d], with the same d"
            )
        return found
