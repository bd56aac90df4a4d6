"""A label's entry in the record."""

from __future__ import annotations

from typing import Any

from pytest_ei.gates.declared.wording import refused_term, under_the_ceiling
from pytest_ei.spec.labels.suite import Label
from pytest_ei.verdict import Status

Json = dict[str, Any]


def quoted(context: str) -> str:
    """The guillemets may cut a refused term in two; then they go."""
    marked: str = under_the_ceiling(context)
    bare = marked.replace("«", "").replace("»", "")
    return under_the_ceiling(bare) if refused_term(bare) else marked


def entry(
    label: Label,
    status: Status,
    reason: str,
    *,
    red: bool,
    change: str | None = None,
    next_step: str = "",
) -> Json:
    return {
        "index": label.index,
        "name": label.name,
        "description": under_the_ceiling(label.description),
        "status": status,
        "change": change,
        "reason": reason,
        "next_step": next_step,
        "red": red,
    }
