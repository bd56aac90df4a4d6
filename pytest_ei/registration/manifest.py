"""The one walk over a claim or a label suite, which finds its inputs and opens none of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, get_args

from pytest_ei.files.functions import FunctionName
from pytest_ei.frozen import Frozen, listed
from pytest_ei.spec.models.dictionary import Dictionary
from pytest_ei.spec.models.model import Model

# They say what is done with a result, and cannot change it.
NOT_INPUTS = ("expect", "cache_own_code")
_DICTIONARY_KEYS = ("dictionary", "dictionaries", "span_with")


class Role(Enum):
    SECTION = auto()  # keys and values, such as the claim itself, its data, or a check
    LIST = auto()
    MODEL = auto()  # a `Model`, or its name
    COMPARED_MODEL = auto()  # one that a check, target or rung names; it may be a checkpoint
    DICTIONARY = auto()  # a `Dictionary`, or its name
    FILE = auto()  # a path, or the name of a taxonomy's file
    FUNCTION = auto()  # itself, or FILE.py:NAME
    VALUE = auto()


@dataclass(frozen=True, eq=False)
class Input:
    """A value in a claim or suite, with the role that it has there and the inputs inside it.

    `manifest` makes the tree. Its three readers differ in what they ask of each role: the lock's
    hashes ignore names and row order, the cache's key counts every byte, and a shard's version
    opens no model.
    """

    role: Role
    value: Any
    parts: Mapping[Any, Input] = field(default_factory=dict)  # by key, or by index

    def walk(self) -> Iterator[Input]:
        """Itself, then all that is inside it, in the order of the keys."""
        yield self
        for part in self.parts.values():
            yield from part.walk()

    @property
    def own_code(self) -> Any:
        """The user's function or class that stands here, or None."""
        if self.role is Role.FUNCTION:
            return self.value
        kind = type(self.value)
        if isinstance(self.value, Frozen) and not kind.__module__.startswith("pytest_ei."):
            return kind
        return None


def manifest(spec: Frozen) -> Input:
    return Input(Role.SECTION, spec, _fields(spec, *NOT_INPUTS))


def _fields(spec: Frozen, *skipped: str) -> dict[str, Input]:
    return {key: _field(spec, key) for key in type(spec).model_fields if key not in skipped}


def _field(spec: Frozen, key: str) -> Input:
    value = getattr(spec, key)
    if key in _DICTIONARY_KEYS:
        named = (_named(Role.DICTIONARY, each) for each in listed(value))
        return Input(Role.LIST, value, dict(enumerate(named)))
    if key in getattr(spec, "model_keys", ()) and value is not None:
        return _named(Role.COMPARED_MODEL, value)
    if key == "taxonomy" and isinstance(value, str) and value.endswith((".yaml", ".yml")):
        return Input(Role.FILE, value)
    return _input(value, _admits_model(type(spec).model_fields[key].annotation))


def _input(value: Any, text_is_a_model: bool) -> Input:
    if isinstance(value, Model) or (text_is_a_model and isinstance(value, str)):
        return _named(Role.MODEL, value)
    if isinstance(value, Frozen):
        return Input(Role.SECTION, value, _fields(value))
    if isinstance(value, Path):
        return Input(Role.FILE, value)
    if isinstance(value, FunctionName) or callable(value):
        return Input(Role.FUNCTION, value)
    if isinstance(value, tuple) and (text_is_a_model or not _is_plain(value)):
        parts = (_input(each, text_is_a_model) for each in value)
        return Input(Role.LIST, value, dict(enumerate(parts)))
    return Input(Role.VALUE, value)


def _named(role: Role, value: Any) -> Input:
    """Where it is kept is no part: each reader resolves that as far as it needs to."""
    if isinstance(value, Model | Dictionary):
        return Input(role, value, _fields(value, "source", "tokenizer"))
    return Input(role, value)


def _is_plain(values: tuple[Any, ...]) -> bool:
    """Rows and vectors may be long, so each is one value."""
    return all(type(each) in (str, int, float) for each in values)


def _admits_model(annotation: Any) -> bool:
    return annotation is Model or any(map(_admits_model, get_args(annotation)))
