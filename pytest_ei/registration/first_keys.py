"""Prints a part of a claim as an early cover hashed it, whatever keys it has gained since."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import yaml

from pytest_ei.frozen import Frozen


def printed_form(value: Any, cover: int) -> str:
    if isinstance(value, tuple) and type(value).__repr__ is tuple.__repr__:
        inside = ", ".join(printed_form(each, cover) for each in value)
        return f"({inside},)" if len(value) == 1 else f"({inside})"
    if not isinstance(value, Frozen) or (name := type(value).__name__) not in _keys(cover):
        return repr(value)
    given = {key: printed_form(each, cover) for key, each in value if key in value.model_fields_set}
    keys = _keys(cover)[name] | given
    return f"{name}({', '.join(f'{key}={each}' for key, each in keys.items())})"


@cache
def _keys(cover: int) -> dict[str, dict[str, str | None]]:
    by_cover = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
    return by_cover[1] | by_cover[cover]
