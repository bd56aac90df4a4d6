"""Other weights on which a claim or suite is judged, while its files stay as they are."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_ei.errors import ClaimError
from pytest_ei.files.paths import Paths
from pytest_ei.files.yaml_file import load_yaml
from pytest_ei.frozen import suggest
from pytest_ei.spec.models.model import Model, model_name, resolve_model

_CONFIGS = ("config.json", "adapter_config.json")


@dataclass(frozen=True)
class Override:
    """What stands in for a pinned model during one run."""

    model: Model  # resolved
    refit: bool = False  # what was fitted or found on the pinned model is found afresh

    def instead_of(self, pinned: Model) -> Model:
        """It is run as the pin says, but for what it states itself."""
        own = {"source", "revision", "tokenizer", "allow_pickle", *self.model.model_fields_set}
        if self.model.in_memory:  # a copy in the pin's dtype might not fit beside it
            own.add("dtype")
        return pinned.but(**{key: getattr(self.model, key) for key in own})


class Overrides:
    """Those that a run was given, each as NAME=SOURCE[@REVISION], and the models that they meet."""

    def __init__(self, given: Sequence[str], paths: Paths, *, refit: bool = False) -> None:
        self.by_name: dict[str, Override] = {}
        self._met: set[str] = set()
        for text in given:
            name, source = split(text)
            if name in self.by_name:
                raise ClaimError(
                    f"`{name}` is given twice, and one run judges one checkpoint of a model; "
                    f"to compare several, use `ei run PATH --model {name}=A --model {name}=B`"
                )
            self.by_name[name] = Override(resolve_source(source, paths), refit)

    def of(self, model: str | Model, paths: Paths) -> Override | None:
        """What stands in for the model that a claim or suite names, if anything."""
        if not self.by_name:
            return None
        self._met |= (names := _names(model, paths))
        first, *others = sorted(names & self.by_name.keys()) or [""]
        if others:
            raise ClaimError(f"`{first}` and `{others[0]}` name the same model; give only one")
        return self.by_name.get(first)

    def require_all_used(self) -> None:
        """A misspelt name would leave every claim on its pin, and the run green."""
        for name in sorted(self.by_name.keys() - self._met):
            hint = suggest(name, self._met) if self._met else "none of them names a model"
            raise ClaimError(f"no claim or label suite in this run is about `{name}`; {hint}")


def split(text: str) -> tuple[str, str]:
    name, _, source = text.partition("=")
    if not (name and source):
        raise ClaimError(
            f"write NAME=SOURCE[@REVISION], such as gpt2=runs/step-500, and not `{text}`; "
            "NAME is the `model` that the claims name"
        )
    return name, source


def repeated_names(given: Iterable[str]) -> list[str]:
    names = [split(text)[0] for text in given]
    return [name for name in dict.fromkeys(names) if names.count(name) > 1]


def resolve_source(text: str, paths: Paths) -> Model:
    """A folder, a pin under `models/` or a hub id; the last two may end in @REVISION."""
    source, revision = text, None
    if "@" in text and not paths.look_for(text):
        source, _, revision = text.partition("@")
        if not (source and revision):
            raise ClaimError(f"write SOURCE or SOURCE@REVISION, and not `{text}`")
    model = Model(source=source)
    if not paths.look_for(source) and (pin := paths.pin(source)):
        model, paths = load_yaml(pin, Model), Paths(pin.parent, paths.root)
    model = resolve_model(model.but(revision=revision) if revision else model, paths)
    if revision and not isinstance(model.source, str):
        raise ClaimError(f"`{source}` is not on the hub, so it has no revision; drop @{revision}")
    folder = model.source
    if isinstance(folder, Path) and not any((folder / name).is_file() for name in _CONFIGS):
        raise ClaimError(
            f"{folder} holds no {' or '.join(_CONFIGS)}; name a folder that `save_pretrained` wrote"
        )
    return model


def override_for(own: str | Model, paths: Paths, given: Any, *, refit: bool) -> Override | None:
    """For one claim, whose model need not be named, and may be given as an object."""
    here = Paths(Path.cwd(), paths.root)
    if not isinstance(given, str | Path):
        return Override(resolve_model(Model.parse(given), here), refit)
    if isinstance(given, Path) or "=" not in given or here.look_for(given):
        return Override(resolve_source(str(given), here), refit)
    overrides = Overrides([given], here, refit=refit)
    found = overrides.of(own, paths)
    overrides.require_all_used()
    return found


def _names(model: str | Model, paths: Paths) -> set[str]:
    """As it is written, the last part of that, and the source in its pin."""
    written = model if isinstance(model, str) else model.source
    if not isinstance(written, str | Path):
        return set()
    names = {str(written), model_name(model) or ""}
    if isinstance(model, str) and (pin := paths.pin(model)):
        with suppress(ClaimError):  # a faulty pin is a finding of the claim
            names.add(str(load_yaml(pin, Model).source))
    return names - {""}
