"""Hashes of all that can change a claim's result, and of nothing else."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_ei.spec.base import Frozen, listed
from pytest_ei.spec.code_digest import describe_code, describe_fixtures
from pytest_ei.spec.data import Data
from pytest_ei.spec.dictionary import Dictionary, Recipe, folder_of, resolve_dictionary
from pytest_ei.spec.digests import file_digest
from pytest_ei.spec.functions import loaded
from pytest_ei.spec.items import load_items
from pytest_ei.spec.kinds import Kind
from pytest_ei.spec.located import Located
from pytest_ei.spec.model import Model, beside, checkpoint_of, resolve_model
from pytest_ei.spec.paths import Paths
from pytest_ei.spec.taxonomy import load_taxonomy

_DICTIONARY_KEYS = ("dictionary", "dictionaries", "span_with")
_MODEL_FILES = (".json", ".safetensors", ".bin", ".model", ".txt")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


def fingerprint(located: Located) -> dict[str, str]:
    """One hash for each key of the claim, so that a change can be named."""
    claim = located.claim
    described, paths = _fields(claim, located, skip=("expect", "model")), located.paths
    described["model"] = _model(claim.model, paths)
    others = [
        *claim.across.models,
        *(checkpoint_of(claim.model, c, paths) for c in claim.across.checkpoints),
    ]
    if others:
        described["other models"] = [_model(each, paths) for each in others]
    if claim.source and claim.source.taxonomy:
        rules = load_taxonomy(claim.source.taxonomy, paths)
        described["taxonomy"] = rules.model_dump(include={"groups", "factors"})
    if claim.own_checks:
        described["code"] = {
            own.name: [
                [own.gate, own.family, own.rival, own.negative],
                describe_code(own.function),
                describe_fixtures(own.function, located.paths.folder, located.root),
            ]
            for own in claim.own_checks
        }
    return {key: digest(value) for key, value in described.items()}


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


def _model(model: str | Model, paths: Paths) -> list[Any]:
    model = resolve_model(model, paths)
    return [weights_digest(model), model.dtype, model.bos, *model.checkpoints]


def weights_digest(model: Model) -> str:
    """Identifies a resolved model's weights, configuration and tokenizer."""
    if isinstance(model.source, str):
        return str(model.revision)
    if isinstance(model.source, Path):
        return folder_digest(model.source)
    if model.is_source:
        return digest(model.source.content)
    weights = hashlib.sha256()
    for name, tensor in model.source.state_dict().items():
        weights.update(name.encode())
        weights.update(tensor.detach().cpu().float().contiguous().numpy().data)
    config = getattr(model.source, "original_model", model.source).config
    # Only what differs from the defaults, so that a setting added by transformers changes no hash.
    usual = type(config)().to_dict()
    settings = {k: v for k, v in config.to_dict().items() if v != usual.get(k) and k[0] != "_"}
    for stamped_on_saving in ("architectures", "dtype"):
        settings.pop(stamped_on_saving, None)
    vocabulary = None if model.tokenizer is None else model.tokenizer.get_vocab()
    return digest([weights.hexdigest(), str(sorted(settings.items())), vocabulary])


def folder_digest(folder: Path) -> str:
    files = [each for each in folder.iterdir() if each.suffix in _MODEL_FILES]
    return digest({each.name: file_digest(each) for each in files})


def recipe_digest(recipe: Recipe, paths: Paths) -> str:
    items = load_items(recipe.data, paths)
    prompts = sorted(set(items.identities(["prompt"])))
    settings = recipe.model_dump(exclude={"model", "data"})
    return digest([_model(recipe.model, paths), prompts, settings])


def _dictionary(dictionary: str | Dictionary, paths: Paths) -> list[Any]:
    spec, paths = resolve_dictionary(dictionary, paths)
    folder = folder_of(spec, paths)
    content = recipe_digest(spec.train, paths) if spec.train else folder and folder_digest(folder)
    stated = spec.model_dump(
        include={"release", "site", "centred", "bos", "explains"}, exclude_defaults=True
    )
    return [content or [spec.source, spec.id], stated]


def _fields(spec: Frozen, located: Located, skip: tuple[str, ...] = ()) -> dict[str, Any]:
    # Defaults are left out, so that a key added by a later release changes no hash.
    return {
        name: [_dictionary(each, located.paths) for each in listed(value)]
        if name in _DICTIONARY_KEYS
        else _model(beside(located.claim.model, value, located.paths), located.paths)
        if name in getattr(spec, "model_keys", ())
        else _describe(value, located)
        for name, field in type(spec).model_fields.items()
        if name not in skip and (value := getattr(spec, name)) != field.default
    }


def _describe(value: Any, located: Located) -> Any:
    if isinstance(value, Model):
        return None  # hashed by its weights, apart
    if isinstance(value, re.Pattern):
        return [value.pattern, value.flags]
    if isinstance(value, Data):
        items = load_items(value, located.paths, like=located.claim.data)
        rows = sorted(json.dumps(row.cells, sort_keys=True) for row in items.rows)
        return [digest(rows), items.unit, items.span, items.joined]
    if isinstance(value, Kind):
        built_in = type(value).__module__.startswith("pytest_ei.")
        code = None if built_in else describe_code(type(value))
        return [value.kind, _fields(value, located), code]
    if isinstance(value, Frozen):
        return _fields(value, located)
    if isinstance(value, tuple):
        return [_describe(each, located) for each in value]
    if isinstance(value, Path):
        return file_digest(located.paths.find(value))
    return describe_code(loaded(value, located.paths))
