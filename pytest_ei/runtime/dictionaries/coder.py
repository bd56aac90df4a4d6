"""Sparse dictionaries, loaded through SAELens, with the facts that their releases state."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pytest_ei.errors import ClaimError, NoSuchPartError, Unknown
from pytest_ei.files.paths import Paths
from pytest_ei.registration.fingerprint import folder_digest
from pytest_ei.runtime.dictionaries.processing import Processing, processing_at
from pytest_ei.runtime.dictionaries.releases import load_sae
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.subjects.language_model import Subject
from pytest_ei.spec.models.dictionary import Dictionary, folder_of, resolve_dictionary


@dataclass(frozen=True, eq=False)
class Coder:
    """Reads latents from `site`. A transcoder writes to another, `output_site`."""

    sae: Any
    name: str
    digest: str
    site: str
    output_site: str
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


def load_coder(
    dictionary: str | Dictionary, paths: Paths, subject: Subject, options: Options
) -> Coder:
    from pytest_ei.runtime.dictionaries.training import trained

    spec, own_paths = resolve_dictionary(dictionary, paths)
    folder = trained(spec.train, own_paths, options) if spec.train else folder_of(spec, own_paths)
    listed = " ".join(str(each) for each in (spec.source, spec.id, spec.revision) if each)
    name, digest = str(dictionary), folder_digest(folder) if folder else listed
    sae, stated = _loaded(spec, name, folder, digest, subject.device)
    site = stated.get("hook_name") or spec.site
    if site is None or (spec.site or site) != site:
        raise ClaimError(
            f"dictionary `{name}` names its site as {site}; `site` must supply or match it"
        )
    if (width := subject.width(site)) != sae.cfg.d_in:
        raise NoSuchPartError(
            f"dictionary `{name}` reads {sae.cfg.d_in} numbers and `{site}` "
            f"holds {width}; it is for another model or site"
        )
    output_site = stated.get("hook_name_out") or site
    loading = stated.get("model_from_pretrained_kwargs") or {}
    return Coder(
        sae,
        name,
        digest,
        site,
        output_site,
        processing_at(subject, site, loading, spec.centred),
        processing_at(subject, output_site, loading, spec.centred),
        stated.get("prepend_bos") if spec.bos is None else spec.bos,
        stated.get("context_size"),
        spec.explains,
    )


def forget_dictionaries() -> None:
    _loaded.cache_clear()


@lru_cache(maxsize=4)
def _loaded(
    spec: Dictionary, name: str, folder: Path | None, _digest: str, device: torch.device
) -> tuple[Any, dict[str, Any]]:
    try:
        with warnings.catch_warnings():
            # SAELens warns that some releases need a processed model, which is seen to here.
            warnings.simplefilter("ignore", UserWarning)
            sae, stated = load_sae(spec, folder)
    except ClaimError:
        raise
    except (KeyError, ValueError, OSError, RuntimeError, TypeError) as error:
        raise ClaimError(
            f"dictionary `{name}` is not in a format or architecture that SAELens knows "
            f"({type(error).__name__}: {error!s:.200})"
        ) from error
    sae = sae.to(device).eval().requires_grad_(False)
    sae.turn_off_forward_pass_hook_z_reshaping()
    return sae, stated
