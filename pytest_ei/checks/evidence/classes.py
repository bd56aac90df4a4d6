"""Which rows a column marks as holding the construct."""

from __future__ import annotations

from collections.abc import Hashable

from pytest_ei.errors import ClaimError
from pytest_ei.spec.data.items import Items
from pytest_ei.spec.data.rows import Row


def marks(items: Items, column: str, present: str | None, *, any_needed: bool = True) -> list[bool]:
    """`present` is the construct's class: by default 1, in a column of 0 and 1."""
    labels = [row.category(column) for row in items.rows]
    mark = Row("`present`", 1, {"it": present or "1"}).category("it")
    if (any_needed and mark not in labels) or not (present or set(labels) <= {"0", "1"}):
        raise ClaimError(
            f"`{column}` holds {', '.join(sorted(set(labels))[:5])}; "
            "name the one that marks the construct, as `present: ...`"
        )
    return [label == mark for label in labels]


def sides(items: Items, column: str, present: str | None) -> list[tuple[Hashable, Hashable]]:
    if not items.has(column):
        return []
    marked = zip(items.identities(["prompt"]), marks(items, column, present), strict=True)
    return [(prompt, None) if is_present else (None, prompt) for prompt, is_present in marked]
