"""Hashes of all that can change a claim's result, and of nothing else.

A lock entry is compared under the cover that it was registered with. Cover 1 leaves out a model's
chat templates, an adapter's base, and some of the values that a function reads. Cover 0 is the
same, but from when claims had fewer keys, which shows if a function names a claim or a part of one.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_ei.files.digests import digest as digest
from pytest_ei.files.digests import file_digest
from pytest_ei.files.functions import FunctionName, loaded
from pytest_ei.files.paths import Paths
from pytest_ei.frozen import Frozen, listed
from pytest_ei.registration.code_digest import describe_code, describe_fixtures
from pytest_ei.registration.own_changes import watching
from pytest_ei.registration.values_read import describe_values, is_users_class
from pytest_ei.registration.weights import folder_digest as folder_digest
from pytest_ei.registration.weights import own_weights_digest
from pytest_ei.registration.weights import weights_digest as weights_digest
from pytest_ei.spec.claims.kinds import Kind
from pytest_ei.spec.claims.located import Located
from pytest_ei.spec.claims.taxonomy import load_taxonomy
from pytest_ei.spec.data.declared import Data
from pytest_ei.spec.data.items import load_items
from pytest_ei.spec.models.dictionary import Dictionary, Recipe, folder_of, resolve_dictionary
from pytest_ei.spec.models.model import Model, beside, checkpoint_of, resolve_model

COVER = 2
_DICTIONARY_KEYS = ("dictionary", "dictionaries", "span_with")


def fingerprint(located: Located, cover: int = COVER) -> dict[str, str]:
    """One hash for each key of the claim, so that a change can be named."""
    claim, paths, parts = located.claim, located.paths, _Parts(located, cover)
    described = parts.fields(claim, skip=("expect", "model"))
    described["model"] = _model(claim.model, paths, cover)
    others = [
        *claim.across.models,
        *(checkpoint_of(claim.model, c, paths) for c in claim.across.checkpoints),
    ]
    if others:
        described["other models"] = [_model(each, paths, cover) for each in others]
    if claim.source and claim.source.taxonomy:
        rules = load_taxonomy(claim.source.taxonomy, paths)
        described["taxonomy"] = rules.model_dump(include={"groups", "factors"})
    if claim.own_checks:
        described["code"] = {
            own.name: [
                [own.gate, own.family, own.rival, own.negative],
                parts.code(own.function),
                describe_fixtures(own.function, located.paths.folder, located.root),
            ]
            for own in claim.own_checks
        }
    return {key: digest(value) for key, value in described.items()}


class Fingerprints:
    """A claim's fingerprint under any cover, each worked out once."""

    def __init__(self, located: Located) -> None:
        self.located = located
        self._parts: dict[int, dict[str, str]] = {}

    def parts(self, cover: int = COVER) -> dict[str, str]:
        if cover not in self._parts:
            self._parts[cover] = fingerprint(self.located, cover)
        return self._parts[cover]

    def like(self, entry: Mapping[str, Any]) -> dict[str, str]:
        """Under the cover of this lock entry. One that names none has cover 0 or 1."""
        if "cover" in entry:
            return self.parts(entry["cover"])
        is_older = self.parts(1) != entry["parts"] and self.parts(0) == entry["parts"]
        return self.parts(0 if is_older else 1)


def target_digest(located: Located) -> str:
    return digest(_Parts(located, COVER).describe(located.claim.target))


@contextmanager
def running(located: Located) -> Iterator[None]:
    """What the claim's functions change meanwhile, such as a cache, changes no hash."""
    claim = located.claim
    with watching() as look:
        for code in [*_code_in(claim), *(own.function for own in claim.own_checks)]:
            # The user's file can raise anything, and the gate that needs it reports that.
            with suppress(Exception):
                describe_values(loaded(code, located.paths), look)
        yield


def _code_in(value: Any) -> Iterator[Any]:
    if isinstance(value, Model):
        yield from _source_classes(value)
    elif isinstance(value, Frozen):
        if isinstance(value, Kind) and not _is_built_in(value):
            yield type(value)
        yield from _code_in(tuple(vars(value).values()))
    elif isinstance(value, tuple):
        for each in value:
            yield from _code_in(each)
    elif isinstance(value, FunctionName) or callable(value):
        yield value


def models_of(located: Located) -> list[Model]:
    """Every model that the claim names, resolved, its own first."""
    claim, paths = located.claim, located.paths
    named = [*claim.across.checkpoints, *claim.across.models, *_named_models(claim)]
    others = (beside(claim.model, each, paths) for each in named)
    return list(dict.fromkeys([resolve_model(claim.model, paths), *others]))


def _named_models(value: Any) -> Iterator[str | Model]:
    if isinstance(value, Frozen):
        yield from filter(None, (getattr(value, key) for key in getattr(value, "model_keys", ())))
        value = tuple(vars(value).values())
    for each in value if isinstance(value, tuple) else ():
        yield from _named_models(each)


def _model(model: str | Model, paths: Paths, cover: int) -> list[Any]:
    exact = resolve_model(model, paths)
    if cover < 2:
        return [own_weights_digest(exact), exact.dtype, exact.bos, *exact.checkpoints]
    code = map(describe_values, _source_classes(model) if isinstance(model, Model) else ())
    return [weights_digest(exact), exact.dtype, exact.bos, *exact.checkpoints, *code]


def _source_classes(model: Model) -> Iterator[type]:
    if model.is_source and is_users_class(kind := type(model.source.source)):
        yield kind


def recipe_digest(recipe: Recipe, paths: Paths, cover: int = COVER) -> str:
    items = load_items(recipe.data, paths)
    prompts = sorted(set(items.identities(["prompt"])))
    settings = recipe.model_dump(exclude={"model", "data"})
    return digest([_model(recipe.model, paths, cover), prompts, settings])


def _is_built_in(kind: Kind) -> bool:
    return type(kind).__module__.startswith("pytest_ei.")


@dataclass(frozen=True)
class _Parts:
    """Describes the parts of one claim under one cover."""

    located: Located
    cover: int

    def fields(self, spec: Frozen, skip: tuple[str, ...] = ()) -> dict[str, Any]:
        own_model, paths = self.located.claim.model, self.located.paths
        # Defaults are left out, so that a key added by a later release changes no hash.
        return {
            name: [self._dictionary(each) for each in listed(value)]
            if name in _DICTIONARY_KEYS
            else _model(beside(own_model, value, paths), paths, self.cover)
            if name in getattr(spec, "model_keys", ())
            else self.describe(value)
            for name, field in type(spec).model_fields.items()
            if name not in skip and (value := getattr(spec, name)) != field.default
        }

    def describe(self, value: Any) -> Any:
        paths = self.located.paths
        if isinstance(value, Model):
            return None  # hashed by its weights, apart
        if isinstance(value, re.Pattern):
            return [value.pattern, value.flags]
        if isinstance(value, Data):
            items = load_items(value, paths, like=self.located.claim.data)
            rows = sorted(json.dumps(row.cells, sort_keys=True) for row in items.rows)
            return [digest(rows), items.unit, items.span, items.joined]
        if isinstance(value, Kind):
            code = None if _is_built_in(value) else self.code(type(value))
            return [value.kind, self.fields(value), code]
        if isinstance(value, Frozen):
            return self.fields(value)
        if isinstance(value, tuple):
            return [self.describe(each) for each in value]
        if isinstance(value, Path):
            return file_digest(paths.find(value))
        value = loaded(value, paths)
        return self.code(value) if callable(value) else describe_code(value)

    def code(self, value: Any) -> Any:
        return describe_code(value, cover=self.cover) if self.cover < 2 else describe_values(value)

    def _dictionary(self, dictionary: str | Dictionary) -> list[Any]:
        spec, paths = resolve_dictionary(dictionary, self.located.paths)
        folder = folder_of(spec, paths)
        stated = spec.model_dump(
            include={"release", "site", "centred", "bos", "explains"}, exclude_defaults=True
        )
        if spec.train:
            return [recipe_digest(spec.train, paths, self.cover), stated]
        if folder:
            return [folder_digest(folder), stated]
        pinned = [spec.revision] if spec.revision and self.cover >= 2 else []
        return [[spec.source, spec.id, *pinned], stated]
