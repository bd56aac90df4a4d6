"""Fields within fields, named with dots: `rewrite.target.text`, or `answers.0`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

EMPTY: tuple[Any, ...] = (None, "", [])


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    return name.strip().strip("\ufeff\u200b").casefold()


def field_at(value: Any, path: str) -> Any:
    """None if it is absent or empty. Of a list of objects, a name takes that field of each."""
    for step in column_key(path).split("."):
        value = _field(value, step)
    return None if value in EMPTY else value


def _field(value: Any, name: str) -> Any:
    if isinstance(value, Mapping):
        if name in value:
            return value[name]
        return next((each for key, each in value.items() if column_key(key) == name), None)
    if not isinstance(value, list):
        return None
    if name.isdecimal():
        return value[int(name)] if int(name) < len(value) else None
    fields = [_field(each, name) for each in value]
    return None if None in fields else fields


def leaves(value: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each field that is no object, with its dotted name."""
    for name, each in value.items():
        if isinstance(each, Mapping):
            yield from ((f"{name}.{inner}", leaf) for inner, leaf in leaves(each))
        else:
            yield name, each
