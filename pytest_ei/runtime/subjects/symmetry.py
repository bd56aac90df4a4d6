"""Rotations of a site that the weights around it could absorb, leaving every output as it was."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pytest_ei.errors import NoSuchPartError
from pytest_ei.runtime.subjects.protocol import Subject
from pytest_ei.spec.claims.across import Basis
from pytest_ei.spec.site import Site
from pytest_ei.stats.design import Floats


@dataclass(frozen=True, eq=False)
class Frame:
    """The axes along which a site is seen: the columns of `turn`, or else the model's own.

    The model's own need no matrix, which among an MLP's neurons would take gigabytes.
    """

    width: int
    device: torch.device
    turn: Tensor | None = None

    def seen(self, x: Floats) -> Floats:
        """Activations, in these axes."""
        return x if self.turn is None else x @ self.turn.double().cpu().numpy()

    def in_site(self, vectors: Floats | Tensor) -> Tensor:
        """Vectors in these axes, in the model's own."""
        if isinstance(vectors, Tensor):
            return vectors if self.turn is None else vectors @ self.turn.T
        if self.turn is not None:
            vectors = vectors @ self.turn.double().cpu().numpy().T
        return torch.tensor(vectors.copy(), dtype=torch.float32, device=self.device)

    def axes(self, indices: Sequence[int]) -> Tensor:
        chosen = torch.tensor(indices, device=self.device)
        return self.in_site(torch.nn.functional.one_hot(chosen, self.width).float())


def rotation(subject: Subject, site: Site, basis: Basis) -> Tensor:
    """Q, such that the rotated model holds x @ Q where this one holds x, and reads it back."""
    width = subject.width(site)
    size, keeps_mean = subject.rotatable_block(site)
    if basis.degrees is None:
        if keeps_mean:
            turned = _about_the_mean(_haar(size - 1, basis.seed))
        else:
            turned = _haar(size, basis.seed)
    elif keeps_mean or max(basis.plane) >= size or len(set(basis.plane)) < 2:
        raise NoSuchPartError(
            f"rotating the plane {list(basis.plane)} at `{site}` would change the model's "
            "outputs, or those are not two of its coordinates; under `across.basis`, "
            "give a seed in place of `degrees`"
        )
    else:
        turned, angle = torch.eye(size), math.radians(basis.degrees)
        cos, sin, plane = math.cos(angle), math.sin(angle), torch.tensor(basis.plane)
        turned[plane[:, None], plane] = torch.tensor([[cos, -sin], [sin, cos]])
    # The same turn in every head suits grouped keys and values too.
    return torch.block_diag(*[turned] * (width // size)).to(subject.device)


def _haar(size: int, seed: int) -> Tensor:
    q, r = torch.linalg.qr(torch.randn(size, size, generator=torch.Generator().manual_seed(seed)))
    return q * r.diagonal().sign()


def _about_the_mean(rotation: Tensor) -> Tensor:
    size = len(rotation) + 1
    frame = torch.linalg.qr(torch.ones(size, 1), mode="complete")[0]
    return frame @ torch.block_diag(torch.ones(1, 1), rotation) @ frame.T
