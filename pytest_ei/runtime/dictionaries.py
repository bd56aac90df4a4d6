"""Sparse dictionaries, loaded through SAELens, with the facts that their releases state."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pytest_ei.errors import ClaimError, NoSuchPartError, Unknown
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.subject import Subject
from pytest_ei.spec.dictionary import Dictionary, folder_of, resolve_dictionary
from pytest_ei.spec.fingerprint import folder_digest
from pytest_ei.spec.paths import Paths


@dataclass(frozen=True, eq=False)
class Coder:
    """Reads latents from `site`. A transcoder writes to another, `output_site`."""

    sae: Any
    name: str
    digest: str
    site: str
    output_site: str
    centred: bool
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

    def prepared(self, x: Tensor) -> Tensor:
        return x.float() - x.float().mean(-1, keepdim=True) if self.centred else x.float()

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

    def fit_to(self, subject: Subject) -> None:
        if (width := subject.width(self.site)) != self.sae.cfg.d_in:
            raise NoSuchPartError(
                f"dictionary `{self.name}` reads {self.sae.cfg.d_in} numbers and `{self.site}` "
                f"holds {width}; it is for another model or site"
            )

    def check_reconstruction(self, samples: Sequence[tuple[Tensor, Tensor, Tensor]]) -> float:
        """The share of variance explained, or unknown if it is poor.

        Each sample has the activations at the two sites, and which of its tokens count.
        """
        wanted = torch.cat([self.prepared(output)[counted] for _, output, counted in samples])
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
    from pytest_ei.runtime.training import trained

    spec, own_paths = resolve_dictionary(dictionary, paths)
    folder = trained(spec.train, own_paths, options) if spec.train else folder_of(spec, own_paths)
    digest = folder_digest(folder) if folder else f"{spec.source} {spec.id}"
    coder = _coder(spec, str(dictionary), folder, digest, subject.device)
    coder.fit_to(subject)
    return coder


def forget_dictionaries() -> None:
    _coder.cache_clear()


@lru_cache(maxsize=4)
def _coder(
    spec: Dictionary, name: str, folder: Path | None, digest: str, device: torch.device
) -> Coder:
    try:
        with warnings.catch_warnings():
            # SAELens warns that some releases need centring, which is done here.
            warnings.simplefilter("ignore", UserWarning)
            sae = _from_folder(folder) if folder else _from_release(spec)
    except ClaimError:
        raise
    except (KeyError, ValueError, OSError, RuntimeError, TypeError) as error:
        raise ClaimError(
            f"dictionary `{name}` is not in a format or architecture that SAELens knows "
            f"({type(error).__name__}: {error!s:.200})"
        ) from error
    sae = sae.to(device).eval().requires_grad_(False)
    sae.turn_off_forward_pass_hook_z_reshaping()
    stated = sae.cfg.metadata.to_dict() | _listed_facts(spec)
    site = stated.get("hook_name") or spec.site
    if site is None or (spec.site or site) != site:
        raise ClaimError(
            f"dictionary `{name}` names its site as {site}; `site` must supply or match it"
        )
    loading = stated.get("model_from_pretrained_kwargs") or {}
    centred = (
        bool(loading.get("center_writing_weights"))
        and "attn.hook" not in site
        and "mlp." not in site
    )
    return Coder(
        sae,
        name,
        digest,
        site,
        stated.get("hook_name_out") or site,
        centred if spec.centred is None else spec.centred,
        stated.get("prepend_bos") if spec.bos is None else spec.bos,
        stated.get("context_size"),
        spec.explains,
    )


def _from_folder(folder: Path) -> Any:
    from sae_lens import SAE
    from sae_lens.loading import pretrained_sae_loaders as loaders

    is_sparsify = (folder / loaders.SPARSIFY_WEIGHTS_FILENAME).exists()
    converter = loaders.sparsify_disk_loader if is_sparsify else loaders.sae_lens_disk_loader
    # Always float32: in bfloat16, which is one loader's default, other latents win the top k.
    return SAE.load_from_disk(folder, dtype="float32", converter=converter)


def _from_release(spec: Dictionary) -> Any:
    from sae_lens import SAE
    from sae_lens.loading import pretrained_sae_loaders as loaders

    release = str(spec.source)
    if release not in _releases() or spec.id is None:
        raise ClaimError(
            f"dictionary `{release}`: give a folder, or a SAELens release and its `id`"
        )
    converter = loaders.NAMED_PRETRAINED_SAE_LOADERS[loaders.get_conversion_loader_name(release)]
    if "torch.load(" in inspect.getsource(converter) and not spec.allow_pickle:
        raise ClaimError(f"release `{release}` is stored as pickles; `allow_pickle: true` loads it")
    return SAE.from_pretrained(release, spec.id)


def _releases() -> dict[str, Any]:
    from sae_lens.loading.pretrained_saes_directory import get_pretrained_saes_directory

    return get_pretrained_saes_directory()


def _listed_facts(spec: Dictionary) -> dict[str, Any]:
    """What SAELens's list of releases says of a dictionary, and its own files may not."""
    if spec.release is not None and spec.release not in _releases():
        raise ClaimError(f"SAELens lists no release `{spec.release}`")
    if spec.release is None and (spec.source is None or len(spec.source.parts) != 2):
        return {}
    for name, release in _releases().items():
        is_its_home = release.repo_id == str(spec.source) and spec.id in release.saes_map.values()
        if name == spec.release or is_its_home:
            return dict(release.config_overrides or {})
    return {}
