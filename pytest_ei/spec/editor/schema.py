"""JSON Schema for the YAML files, drawn from their classes and the registries of kinds.

pydantic's own schema would miss the short forms, which live in validators. A field with a validator
that is not known here takes its declared type, and a list also takes a single item.
"""

from __future__ import annotations

import collections.abc
import inspect
import json
import sys
from collections.abc import Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import AfterValidator, BeforeValidator, PlainValidator, TypeAdapter
from pydantic.fields import FieldInfo

from pytest_ei.files.functions import FunctionName
from pytest_ei.frozen import Frozen, Text
from pytest_ei.spec.claims.checks import EVIDENCE, PREDICTIONS, Rival
from pytest_ei.spec.claims.kinds import Kind, Registry
from pytest_ei.spec.claims.metric import METRICS, Generated, Metric
from pytest_ei.spec.claims.signature import Associate, Exclusion
from pytest_ei.spec.claims.targets import TARGETS, TargetSpec
from pytest_ei.spec.data.declared import Data
from pytest_ei.spec.editor.hints import HINTS

Json = dict[str, Any]

_NULL: Json = {"type": "null"}
_TEXT: Json = {"type": ["string", "number", "boolean"]}  # the reader keeps each scalar as text
_FUNCTION: Json = {"type": "string", "pattern": r"\.py:"}


def schema_of(file: type[Frozen]) -> Json:
    builder = _Builder()
    top = builder.keys_of(file)
    dialect = "http://json-schema.org/draft-07/schema#"
    return {"$schema": dialect, **top, "definitions": builder.definitions}


def schema_text(file: type[Frozen]) -> str:
    return json.dumps(schema_of(file), indent=1) + "\n"


def _either(*forms: Json) -> Json:
    flat = [each for form in forms for each in (form["anyOf"] if [*form] == ["anyOf"] else [form])]
    distinct = [each for place, each in enumerate(flat) if each not in flat[:place]]
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _list(item: Json) -> Json:
    return {"type": "array", "items": item}


def _by_name(value: Json) -> Json:
    return {"type": "object", "additionalProperties": value}


def _closed(properties: Json, **rules: Any) -> Json:
    return {"type": "object", "properties": properties, "additionalProperties": False, **rules}


def _description(spec: type[Frozen]) -> str:
    """A check's module is about that check alone."""
    module = sys.modules[spec.__module__]
    is_alone = issubclass(spec, Kind) and module.__name__.startswith("pytest_ei.checks.")
    texts = [module.__doc__ if is_alone else None, vars(spec).get("__doc__")]
    return "\n\n".join(inspect.cleandoc(text) for text in texts if text)


class _Builder:
    """Turns types into schemas, and collects each class's in `definitions` to be referred to."""

    def __init__(self) -> None:
        self.definitions: Json = {}
        self._names: dict[object, str] = {}

    def keys_of(self, spec: type[Frozen], without: Sequence[str] = ()) -> Json:
        fields = {n: field for n, field in spec.model_fields.items() if n not in without}
        keys = {field.alias or name: self._field(spec, name) for name, field in fields.items()}
        required = [field.alias or name for name, field in fields.items() if field.is_required()]
        return _closed(keys, required=required, description=_description(spec))

    def _field(self, spec: type[Frozen], name: str) -> Json:
        field = spec.model_fields[name]
        if (spec, name) == (Data, "rows"):
            form = _list({})
        else:
            form = self._value(field.annotation, field.metadata)
        hint = field.description or HINTS.get((spec.__name__, name)) or HINTS.get(("", name))
        has_default = isinstance(field.default, str | int | float)
        notes = {"description": hint, "default": field.default if has_default else None}
        return form | {key: note for key, note in notes.items() if note is not None}

    def _value(self, declared: Any, marks: Sequence[Any] = ()) -> Json:
        origin, arguments = get_origin(declared), get_args(declared)
        if origin is Annotated:
            return self._value(arguments[0], [*arguments[1:], *marks])
        is_parsed = any(isinstance(mark, BeforeValidator | PlainValidator) for mark in marks)
        if get_args(Metric)[1] in marks:
            return _either({"enum": list(METRICS)}, _FUNCTION, self._spec(Generated, False))
        if origin in (Union, UnionType):
            return _either(*(self._value(each, marks) for each in arguments))
        if origin is tuple:
            return self._tuple(arguments, marks, is_parsed)
        if origin is dict:
            return _by_name(self._value(arguments[1]))
        if origin is collections.abc.Callable or declared is FunctionName:
            return _FUNCTION
        if isinstance(declared, type) and issubclass(declared, Frozen):
            return self._spec(declared, is_parsed)
        return _scalar(declared, marks)

    def _tuple(self, items: tuple[Any, ...], marks: Sequence[Any], is_parsed: bool) -> Json:
        if items[-1] is not Ellipsis:
            size = {"minItems": len(items), "maxItems": len(items)}
            return _list(_either(*map(self._value, items))) | size
        item, inner = items[0], get_args(items[0])
        if item is Rival:
            named = _either(_TEXT, _by_name(self._rival()))
            return _either(named, _list(named), _NULL)
        if is_parsed and get_origin(item) is tuple and inner[0] in (str, Text):
            value = self._value(inner[1])  # pairs, which are written as a mapping
            return _either(_by_name(value), _TEXT) if value == _TEXT else _by_name(value)
        # A validator that replaces pydantic's for the whole list reads each item too.
        one = self._value(item, [mark for mark in marks if isinstance(mark, PlainValidator)])
        if item in (Associate, Exclusion):
            named = _by_name(_either(self._value(TargetSpec), self.keys_of(item, without=["name"])))
            return _either(named, _list(one))
        return _either(one, _list(one), _NULL) if is_parsed else _list(one)

    def _spec(self, spec: type[Frozen], is_parsed: bool) -> Json:
        if spec is TARGETS.base:
            kinds = TARGETS.kinds.values()
            return self._shared(spec, lambda: _either(*(self._spec(k, False) for k in kinds)))
        registries: list[Registry[Any]] = [EVIDENCE, PREDICTIONS]
        for registry in registries:
            if spec is registry.base:
                return self._shared(spec, lambda r=registry: self._entry(r))
        forms = [self._shared(spec, lambda: self.keys_of(spec))]
        if is_parsed and spec.positional:
            fields = spec.model_fields.items()
            first = next(f for name, f in fields if spec.positional in (name, f.alias))
            bare = self._value(first.annotation, first.metadata)
            forms.append(bare or _TEXT)
            if spec is Data:
                forms.append(_list({}))
        elif is_parsed and "parse" in vars(spec):
            forms.append({"type": "string"})
        return _either(*forms)

    def _kinds(self, registry: Registry[Any]) -> Json:
        return {
            name: _either(self._spec(kind, True), _NULL) | {"description": _description(kind)}
            for name, kind in sorted(registry.kinds.items())
        }

    def _entry(self, registry: Registry[Any]) -> Json:
        return _closed(self._kinds(registry), minProperties=1, maxProperties=1)

    def _rival(self) -> Json:
        own = self.keys_of(Rival, without=["name", "measure"])["properties"]
        return self._shared(
            Rival, lambda: _either(_TEXT, _NULL, _closed(own | self._kinds(EVIDENCE)))
        )

    def _shared(self, spec: type, build: collections.abc.Callable[..., Json]) -> Json:
        if spec not in self._names:
            name = spec.__name__
            if name in self._names.values():
                name = f"{spec.__module__}.{name}"
            self._names[spec] = name
            self.definitions[name] = build()
        return {"$ref": f"#/definitions/{self._names[spec]}"}


def _scalar(declared: Any, marks: Sequence[Any]) -> Json:
    if declared is NoneType:
        return _NULL
    if declared is str:
        is_parsed = any(isinstance(mark, BeforeValidator) for mark in marks)
        # A head or a neuron may also be written as [layer, index].
        return _either(_TEXT, _list({"type": "integer"})) if is_parsed else _TEXT
    validators = BeforeValidator | PlainValidator | AfterValidator
    nested = (mark.metadata if isinstance(mark, FieldInfo) else [mark] for mark in marks)
    bounds = [each for group in nested for each in group if not isinstance(each, validators)]
    form = TypeAdapter(Annotated[declared, *bounds] if bounds else declared).json_schema()
    if "enum" not in form and form.get("type") == "string":
        return _TEXT
    return {key: each for key, each in form.items() if key not in ("title", "description")}
