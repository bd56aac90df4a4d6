"""Loads a dictionary as SAELens does, with what its list of releases adds to the files."""

from __future__ import annotations

import inspect
from pathlib import Path
from typing import Any

from pytest_ei.errors import ClaimError
from pytest_ei.files.hub import bound_hub_waits
from pytest_ei.spec.models.dictionary import Dictionary, download

_FORMATS_IN_FOLDERS = ("sae_lens", "sparsify")


def load_sae(spec: Dictionary, folder: Path | None) -> tuple[Any, dict[str, Any]]:
    """The dictionary, and what is stated of it: its site, its BOS, how its model was loaded."""
    if folder:
        release, entry = _listing(spec, folder)
        sae = _from_folder(folder, release, entry)
    else:
        release, sae = _releases().get(str(spec.source)), _from_release(spec)
    return sae, sae.cfg.metadata.to_dict() | _overrides(release)


def _from_folder(folder: Path, release: Any, entry: str | None) -> Any:
    from sae_lens import SAE
    from sae_lens.loading import pretrained_sae_loaders as loaders

    is_sparsify = (folder / loaders.SPARSIFY_WEIGHTS_FILENAME).exists()
    loader = loaders.sparsify_disk_loader if is_sparsify else loaders.sae_lens_disk_loader

    def read(*_: Any, **__: Any) -> Any:
        # Always float32: in bfloat16, which is one loader's default, other latents win the top k.
        return loader(folder, "cpu", cfg_overrides=_overrides(release) | {"dtype": "float32"})

    if entry is not None:  # only this route folds in the scale that the list holds
        return SAE.from_pretrained(release.release, entry, converter=lambda **_: (*read(), None))
    sae = SAE.load_from_disk(folder, converter=read)
    if sae.cfg.normalize_activations == "expected_average_only_in":
        raise ClaimError(
            f"the dictionary in {folder} expects its inputs scaled by a factor that its files do "
            "not hold; give its `release`, and name its folder as that release does"
        )
    return sae


def _from_release(spec: Dictionary) -> Any:
    from sae_lens import SAE
    from sae_lens.loading import pretrained_sae_loaders as loaders

    name = str(spec.source)
    if name not in _releases() or spec.id is None:
        raise ClaimError(
            f"dictionary `{name}` is not a folder, nor a SAELens release with an `id`; "
            "correct its `source`, or add `id`"
        )
    release, layout = _releases()[name], loaders.get_conversion_loader_name(name)
    if spec.id not in release.saes_map:
        known = ", ".join(list(release.saes_map)[:5])
        raise ClaimError(
            f"release `{name}` has no id `{spec.id}`; set `id` to one of its own, of "
            f"which the first are: {known}"
        )
    if spec.revision is not None:
        if layout not in _FORMATS_IN_FOLDERS:
            raise ClaimError(
                f"SAELens cannot load release `{name}` at a `revision`; remove that key, "
                "or save the dictionary to a folder and name that"
            )
        within = release.saes_map[spec.id]
        folder = download(release.repo_id, within, spec.revision) / within
        return _from_folder(folder, release, spec.id)
    converter = loaders.NAMED_PRETRAINED_SAE_LOADERS[layout]
    if "torch.load(" in inspect.getsource(converter) and not spec.allow_pickle:
        raise ClaimError(f"release `{name}` is stored as pickles; `allow_pickle: true` loads it")
    bound_hub_waits()
    return SAE.from_pretrained(name, spec.id)


def _listing(spec: Dictionary, folder: Path) -> tuple[Any, str | None]:
    """The listed release that a folder belongs to and its id there, as far as either is known."""
    if spec.release is not None:
        if (release := _releases().get(spec.release)) is None:
            raise ClaimError(
                f"SAELens lists no release `{spec.release}`; correct the dictionary's "
                "`release`, or remove that key"
            )
        ids = (
            entry
            for entry, within in release.saes_map.items()
            if folder.as_posix().endswith((f"/{entry}", f"/{within}"))
        )
        return release, next(ids, None)
    if spec.source is not None and len(spec.source.parts) == 2:
        for release in _releases().values():
            for entry, within in release.saes_map.items():
                if (release.repo_id, within) == (spec.source.as_posix(), spec.id):
                    return release, entry
    return None, None


def _overrides(release: Any) -> dict[str, Any]:
    return dict(release.config_overrides or {}) if release else {}


def _releases() -> dict[str, Any]:
    from sae_lens.loading.pretrained_saes_directory import get_pretrained_saes_directory

    return get_pretrained_saes_directory()
