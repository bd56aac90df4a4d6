"""Removes any subset of a group's latents, from one encoding of the clean activations."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from pytest_ei.errors import Unknown
from pytest_ei.runtime.dictionaries.coder import Coder
from pytest_ei.runtime.engine.passes import Edit
from pytest_ei.runtime.inputs.batches import ABSENT, padded
from pytest_ei.runtime.inputs.branches import in_sequence
from pytest_ei.runtime.latents import LatentUnits
from pytest_ei.runtime.setup import Setup
from pytest_ei.stats.design import Floats, finite

_PATH_STEPS = 3
_SUBSETS_AT_ONCE = 16


class Members:
    """The metric with any subset of some latents removed, and a count of the passes spent."""

    def __init__(self, setup: Setup, coder: Coder, latents: Sequence[int]) -> None:
        self.setup, self.latents = setup, list(latents)
        self.part = LatentUnits.of(setup.subject, coder, self.latents)
        at = setup.places().edited
        (seen,) = setup.examples.samples(setup.prompts, [(self.part.site, at)])
        self.values = self.part.viewed(seen.table)[:]
        self.positions = padded(at, self.values.device)
        self.engine = setup.model_engine(setup.prompts)
        (self.baseline,) = finite(self.engine.values([()]))
        self.passes = 0

    @classmethod
    def of_target(cls, setup: Setup, on: Setup | None = None) -> Members:
        """The set-up's own latents, on its items or on those of `on`."""
        part = LatentUnits.group_among(setup.parts)
        group = cls(on or setup, part.coder, part.latents)
        positions = in_sequence(group.positions)
        in_reach = (positions >= 0) & (positions <= group.engine.last_reads[:, None])
        if not group.values[in_reach].any():
            raise Unknown(
                "no member fires where that could reach the metric",
                "use items and positions at which the group is active",
            )
        return group

    @cached_property
    def noise(self) -> float:
        """How much of one change may be rounding."""
        return self.engine.noise()

    def changes(self, subsets: Sequence[Sequence[int]]) -> Floats:
        """[subsets, rows]: what removing each does to the metric."""
        found = []
        for first in range(0, len(subsets), _SUBSETS_AT_ONCE):
            self.setup.progress(f"subset {first + 1} of {len(subsets)}")
            masks = (
                [latent in chosen for latent in self.latents]
                for chosen in map(set, subsets[first:][:_SUBSETS_AT_ONCE])
            )
            edits = [
                [self._edit(torch.tensor(mask, device=self.values.device).float())]
                for mask in masks
            ]
            found += list(self.engine.values(edits) - self.baseline)
        self.passes += len(subsets)
        return finite(found)

    def attributions(self) -> Floats:
        """Each member's part in the mean change, by gradients on the way to removing all."""
        total = torch.zeros(len(self.latents), device=self.values.device)
        with torch.enable_grad():
            for step in range(_PATH_STEPS):
                removed = torch.full_like(total, (step + 0.5) / _PATH_STEPS, requires_grad=True)
                value = self.engine.differentiable([[self._edit(removed)]]).mean()
                if not value.requires_grad:
                    raise Unknown("the metric has no gradient", "write it in torch")
                total += torch.autograd.grad(value, removed)[0] / _PATH_STEPS
        # A pass with its gradient costs about two.
        self.passes += 2 * _PATH_STEPS
        return finite(total.cpu().numpy())

    def _edit(self, removed: Tensor) -> Edit:
        def change(_x: Tensor, prompts: Tensor) -> Tensor:
            return self.part.embed(-removed * self.values[prompts])

        moving = (removed * self.values != 0).any(-1)
        return Edit(self.part.site, self.positions.where(moving, ABSENT), change)
