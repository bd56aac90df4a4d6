"""The lock's hashes: of all that can change a claim's result, and of nothing else.

A cover is a version of these hashes, and a lock entry is compared under the one that it has.
Cover 1 leaves out a model's chat templates, an adapter's base, and some of the values that a
function reads. Cover 0 is the same, but from when claims had fewer keys, which shows if a function
names a claim or a part of one.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_ei.files.digests import digest, file_digest
from pytest_ei.files.functions import loaded
from pytest_ei.files.paths import Paths
from pytest_ei.registration.code_digest import describe_fixtures, describe_values, is_users_class
from pytest_ei.registration.early_covers import describe_code
from pytest_ei.registration.manifest import Input, Role, manifest
from pytest_ei.registration.own_changes import watching
from pytest_ei.registration.weights import folder_digest, own_weights_digest, weights_digest
from pytest_ei.spec.claims.kinds import Kind
from pytest_ei.spec.claims.located import Located
from pytest_ei.spec.claims.taxonomy import load_taxonomy
from pytest_ei.spec.data.declared import Data
from pytest_ei.spec.data.items import load_items
from pytest_ei.spec.models.dictionary import Dictionary, Recipe, folder_of, resolve_dictionary
from pytest_ei.spec.models.model import Model, beside, checkpoint_of, resolve_model

COVER = 2


def fingerprint(located: Located, cover: int = COVER) -> dict[str, str]:
    """One hash for each key of the claim, so that a change can be named."""
    claim, paths, parts = located.claim, located.paths, _Parts(located, cover)
    described = parts.fields(manifest(claim))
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
    """A claim's fingerprint under each cover that its lock asks for, worked out once."""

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
    return digest(_Parts(located, COVER).describe(manifest(located.claim).parts["target"]))


@contextmanager
def running(located: Located) -> Iterator[None]:
    """What the claim's functions change meanwhile, such as a cache, changes no hash."""
    claim = located.claim
    with watching() as look:
        for code in [*_own_code(manifest(claim)), *(own.function for own in claim.own_checks)]:
            # The user's file can raise anything, and the gate that needs it reports that.
            with suppress(Exception):
                describe_values(loaded(code, located.paths), look)
        yield


def _own_code(root: Input) -> Iterator[Any]:
    for each in root.walk():
        if isinstance(each.value, Model):
            yield from _source_classes(each.value)
        if each.own_code is not None:
            yield each.own_code


def models_of(located: Located) -> list[Model]:
    """Every model that the claim names, resolved, its own first."""
    claim, paths = located.claim, located.paths
    compared = (each.value for each in manifest(claim).walk() if each.role is Role.COMPARED_MODEL)
    named = [*claim.across.checkpoints, *claim.across.models, *compared]
    others = (beside(claim.model, each, paths) for each in named)
    return list(dict.fromkeys([resolve_model(claim.model, paths), *others]))


def _model(model: str | Model, paths: Paths, cover: int) -> list[Any]:
    exact = resolve_model(model, paths)
    if cover < 2:
        return [own_weights_digest(exact), exact.registered_dtype, exact.bos, *exact.checkpoints]
    code = map(describe_values, _source_classes(model) if isinstance(model, Model) else ())
    return [weights_digest(exact), exact.registered_dtype, exact.bos, *exact.checkpoints, *code]


def _source_classes(model: Model) -> Iterator[type]:
    if model.is_source and is_users_class(kind := type(model.source.source)):
        yield kind


def recipe_digest(recipe: Recipe, paths: Paths, cover: int = COVER) -> str:
    items = load_items(recipe.data, paths)
    prompts = sorted(set(items.identities(["prompt"])))
    settings = recipe.model_dump(exclude={"model", "data"})
    return digest([_model(recipe.model, paths, cover), prompts, settings])


@dataclass(frozen=True)
class _Parts:
    """Describes the inputs of one claim under one cover."""

    located: Located
    cover: int

    def fields(self, section: Input) -> dict[str, Any]:
        declared = type(section.value).model_fields
        # Defaults are left out, so that a key added by a later release changes no hash.
        return {
            key: self.describe(part)
            for key, part in section.parts.items()
            if part.value != declared[key].default
        }

    def describe(self, given: Input) -> Any:
        claim, paths = self.located.claim, self.located.paths
        value = given.value
        match given.role, value:
            case Role.SECTION, Data():
                items = load_items(value, paths, like=claim.data)
                rows = sorted(json.dumps(row.cells, sort_keys=True) for row in items.rows)
                return [digest(rows), items.unit, items.span, items.joined]
            case Role.SECTION, Kind():
                code = self.code(given.own_code) if given.own_code else None
                return [value.kind, self.fields(given), code]
            case Role.SECTION, _:
                return self.fields(given)
            case Role.LIST, _:
                return [self.describe(part) for part in given.parts.values()]
            case Role.MODEL, Model():
                return None  # hashed by its weights, apart
            case Role.COMPARED_MODEL, _:
                return _model(beside(claim.model, value, paths), paths, self.cover)
            case Role.DICTIONARY, _:
                return self._dictionary(value)
            case Role.FILE, Path():
                return file_digest(paths.find(value))
            case Role.FUNCTION, _:
                return self.code(loaded(value, paths))
            case _, re.Pattern():
                return [value.pattern, value.flags]
            case _:
                return describe_code(value)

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
