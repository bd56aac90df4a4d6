"""A sparse dictionary at its site: its latents, their rows, and how well it reconstructs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pytest_ei.errors import Unknown
from pytest_ei.runtime.dictionaries.processing import Processing
from pytest_ei.spec.site import Site


@dataclass(frozen=True, eq=False)
class Coder:
    """A loaded dictionary, which reads latents from `site`.

    A transcoder writes to another site, `output_site`.
    """

    sae: Any
    name: str
    digest: str
    site: Site
    output_site: Site
    prepared: Processing  # from what `site` holds to what the dictionary reads
    prepared_output: Processing
    bos: bool | None
    context: int | None
    explains: float

    @property
    def size(self) -> int:
        return int(self.sae.cfg.d_sae)

    @property
    def is_pointwise(self) -> bool:
        """Whether one token's activation at one site is all that it reads and writes."""
        return self.site == self.output_site and self.sae.cfg.architecture() != "temporal"

    def encode(self, x: Tensor) -> Tensor:
        """From [rows, tokens, width] to the latents as SAELens gives them."""
        return self.sae.encode(self.prepared(x))

    def weights(self, x: Tensor) -> Tensor:
        """The latents, scaled so that each writes its value times its row."""
        latents = self.encode(x)
        if self.sae.cfg.normalize_activations not in ("layer_norm", "constant_norm_rescale"):
            return latents
        ends = torch.tensor([0.0, 1.0], device=x.device).view(2, *[1] * x.ndim)
        zero, one = self.sae.run_time_activation_norm_fn_out(ends)
        return latents * (one - zero)

    @torch.no_grad()
    def rows(self, indices: Tensor) -> Tensor:
        rows = self.sae.W_dec[indices]
        if getattr(self.sae.cfg, "rescale_acts_by_decoder_norm", False):
            rows = rows / rows.norm(dim=-1, keepdim=True).clamp(min=1e-30)
        return rows / getattr(self.sae.cfg, "activation_normalization_factor", 1.0)

    def check_reconstruction(self, samples: Sequence[tuple[Tensor, Tensor, Tensor]]) -> float:
        """The share of variance explained, or unknown if it is poor.

        Each sample has the activations at the two sites, and which of its tokens count.
        """
        wanted = torch.cat(
            [self.prepared_output(output)[counted] for _, output, counted in samples]
        )
        rebuilt = torch.cat([self.sae(self.prepared(x))[counted] for x, _, counted in samples])
        share = explained_variance(wanted, rebuilt)
        if not share >= self.explains:
            raise Unknown(
                f"poor reconstruction: dictionary `{self.name}` explains {share:.0%} of the "
                f"variance at `{self.output_site}`, and {self.explains:.0%} is needed",
                "check its model, site and kind of text, and its `centred` and `bos`",
            )
        return share


def explained_variance(x: Tensor, rebuilt: Tensor) -> float:
    """About each coordinate's own mean, so that a large offset earns nothing."""
    x, rebuilt = x.double(), rebuilt.double()
    return float(1 - (x - rebuilt).square().sum() / (x - x.mean(0)).square().sum())
