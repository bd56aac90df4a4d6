"""Text made from a row's cells: a template under `columns`, and the `{}` in a cell."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from pytest_ei.spec.data.rows import Row

SLOT = "{}"
# Not str.format, which would reach into the attributes of a cell.
_BRACES = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")


@lru_cache(maxsize=256)
def _placeholders(name: str) -> tuple[str, ...]:
    return tuple(match[1] for match in _BRACES.finditer(name) if match[1] is not None)


def is_template(name: str) -> bool:
    return bool(_placeholders(name))


def columns_in(name: str) -> tuple[str, ...]:
    """The columns that a template reads, or the one that a plain name stands for."""
    return _placeholders(name) or (name,)


def rendered(template: str, row: Row) -> str:
    return _BRACES.sub(lambda m: m[0][0] if m[1] is None else _text(row, m[1]), template)


def filled(row: Row, column: str, filler: str) -> str:
    """The cell, with the cell of `filler` in place of its `{}`."""
    if (count := row[column].count(SLOT)) > 1:
        raise row.error(
            f"`{column}` has {count} places marked {SLOT}, and `fill` takes one; "
            "write it as a template under `columns`, with the name of a column in each"
        )
    return row[column].replace(SLOT, _text(row, filler))


def has_slot(row: Row, column: str) -> bool:
    return isinstance(cell := row.get(column), str) and SLOT in cell


def subject_beside(prompt_name: str, rows: Sequence[Row]) -> str | None:
    """The field `subject` beside the prompt's, if every row has it and a `{}` for it."""
    for column in columns_in(prompt_name):
        parent, dot, _ = column.rpartition(".")
        subject = f"{parent}{dot}subject"
        if all(has_slot(row, "prompt") and subject in row for row in rows):
            return subject
    return None


def _text(row: Row, column: str) -> str:
    if isinstance(cell := row.need(column), list | dict):
        part = next(iter(cell), "NAME") if isinstance(cell, dict) else 0
        raise row.error(
            f"`{column}` holds several values, and a template takes one; "
            f"name it, as `{column}.{part}`"
        )
    return str(cell)
