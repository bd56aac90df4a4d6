"""Which sparse dictionary is meant: a folder, a hub release, or a recipe for training one."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, PlainValidator, PositiveInt, model_validator

from pytest_ei.errors import ClaimError
from pytest_ei.files.hub import bound_hub_waits
from pytest_ei.files.paths import Paths
from pytest_ei.files.yaml_file import load_yaml
from pytest_ei.frozen import Frozen, Text
from pytest_ei.spec.data.declared import DataLike
from pytest_ei.spec.models.model import ModelLike


class Recipe(Frozen):
    """A TopK dictionary, trained on `samples` draws from the model's activations on `data`."""

    model: ModelLike
    site: Text
    data: DataLike
    latents: PositiveInt = 1024
    k: PositiveInt = 16
    samples: Annotated[int, Field(ge=1024)] = 500_000
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _sparse(self) -> Self:
        if self.k > self.latents:
            raise ValueError(f"`k` may not exceed `latents`; lower it to {self.latents} or less")
        return self


class Dictionary(Frozen):
    """A sparse dictionary, as a claim, a suite or a file in `models/` states it.

    `site`, `centred` and `bos` come from the release; give them only where it is silent.
    """

    positional = "source"

    source: Path | None = None  # a folder, a hub repository, or a release that SAELens lists
    id: Text | None = None  # which of its dictionaries
    revision: Text | None = None
    release: Text | None = None  # for a folder that is a copy of a listed release
    train: Recipe | None = None
    site: Text | None = None
    centred: bool | None = None
    bos: bool | None = None
    explains: Annotated[float, Field(ge=0.5, lt=1)] = 0.5
    allow_pickle: bool = False

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.source is None) == (self.train is None):
            raise ValueError("give exactly one of `source` and `train`")
        return self

    def __str__(self) -> str:
        if self.train:
            return f"{self.train.latents} latents, seed {self.train.seed}"
        return "/".join(filter(None, [self.source and self.source.name, self.id]))  # type: ignore[list-item]


def _dictionary(value: Any) -> str | Dictionary:
    return value if isinstance(value, str) else Dictionary.parse(value)


DictionaryLike = Annotated[str | Dictionary, PlainValidator(_dictionary)]


def resolve_dictionary(dictionary: str | Dictionary, paths: Paths) -> tuple[Dictionary, Paths]:
    """A name's pin, and the places from which its own paths are found."""
    if isinstance(dictionary, Dictionary):
        return dictionary, paths
    if pin := paths.pin(dictionary):
        return load_yaml(pin, Dictionary), Paths(pin.parent, paths.root)
    if paths.look_for(dictionary):
        return Dictionary(source=Path(dictionary)), paths
    raise ClaimError(
        f"dictionary `{dictionary}`: there is no such folder, and no models/{dictionary}.yaml; "
        "write one, or give `dictionary: {source: FOLDER_OR_RELEASE}`"
    )


def folder_of(dictionary: Dictionary, paths: Paths) -> Path | None:
    """Where its files are, downloaded if need be. None for a recipe, or a release's name."""
    if (source := dictionary.source) is None:
        return None
    if (folder := paths.look_for(source)) is None:
        if len(source.parts) == 1:
            return None
        if len(source.parts) > 2 or source.is_absolute():
            raise ClaimError(
                f"dictionary `{source}`: no such folder in {paths.folder}; give a folder, "
                "a hub repository as OWNER/NAME, or a SAELens release"
            )
        folder = download(source.as_posix(), dictionary.id, dictionary.revision)
    if not (folder := folder / (dictionary.id or "")).joinpath("cfg.json").is_file():
        inside = sorted(each.parent.name for each in folder.glob("*/cfg.json"))
        advice = "check `id`, or for another format give its SAELens release as `source`"
        if inside:
            advice = f"name one with `id`: {', '.join(inside[:5])}"
        raise ClaimError(f"dictionary `{source}`: {folder} holds no cfg.json; {advice}")
    return folder


def download(repository: str, subfolder: str | None, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    bound_hub_waits()
    within = f"{subfolder}/" if subfolder else ""
    names = ("cfg.json", "sae_weights.safetensors", "sae.safetensors")
    wanted = ["config.json", *(within + name for name in names)]
    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=wanted))
    except Exception as error:
        raise ClaimError(
            f"dictionary `{repository}` is neither a folder nor reachable on the hub "
            f"({type(error).__name__}); check `source`, `revision` and the network"
        ) from error
