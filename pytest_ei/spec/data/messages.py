"""A conversation as a row's prompt: a list of turns, each with a `role` and a `content`."""

from __future__ import annotations

import ast
import json
import re
from contextlib import suppress
from typing import Any

from pytest_ei.spec.data.rows import Row

Messages = list[dict[str, Any]]

ROLES = ("system", "developer", "user", "assistant", "tool")
_EXAMPLE = '[{"role": "user", "content": "..."}]'
# As JSON, or as pandas writes a list of dicts into a table.
_PRINTED = re.compile(r"""\s*\[\s*\{\s*["'](role|content)["']\s*:.*\]\s*""", re.I | re.DOTALL)


def is_chat(cell: Any) -> bool:
    if not (isinstance(cell, list) and cell and isinstance(cell[0], dict)):
        return False
    return "role" in map(_plain, cell[0])


def as_text(cell: Any) -> Any:
    """A conversation on one line, for a reader. Any other cell stays as it is."""
    if not is_chat(cell):
        return cell
    return " ".join(f"[{turn['role']}] {turn['content']}" for turn in cell)


def question_in(cell: Any) -> Messages | None:
    """A conversation without the answer that ends it, if it has one."""
    return cell[:-1] if is_chat(cell) and cell[-1]["role"] == "assistant" else None


def with_conversations(row: Row, *, from_messages: bool) -> Row:
    """The row with its prompt and counterfactual checked, if they are conversations.

    A counterfactual that is text stands for the last turn's content.
    """
    if not (from_messages or _may_be_chat(row, "prompt")):
        return row
    prompt = _checked(row, "prompt", "messages" if from_messages else "prompt")
    cells = {"prompt": prompt}
    if isinstance(other := row.get("counterfactual"), str) and not _PRINTED.fullmatch(other):
        cells["counterfactual"] = [*prompt[:-1], prompt[-1] | {"content": other}]
    elif other is not None:
        cells["counterfactual"] = _checked(row, "counterfactual", "counterfactual")
    if from_messages:
        cells["messages"] = prompt
    return row.but(cells)


def _may_be_chat(row: Row, column: str) -> bool:
    cell = row.get(column)
    return is_chat(cell) or bool(row.from_table and _PRINTED.fullmatch(str(cell)))


def _checked(row: Row, column: str, name: str) -> Messages:
    cell = row.need(column)
    for parse in (json.loads, ast.literal_eval):
        if isinstance(cell, str):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                cell = parse(cell.strip())
    if not (isinstance(cell, list) and cell and all(isinstance(each, dict) for each in cell)):
        raise row.error(f"`{name}` is {cell!r:.60}, and not a list of turns; write {_EXAMPLE}")
    turns = [_turn(row, f"turn {n} of `{name}`", each) for n, each in enumerate(cell, 1)]
    # An empty answer asks for what the generation prompt gives anyway.
    if len(turns) > 1 and turns[-1] == {"role": "assistant", "content": ""}:
        return turns[:-1]
    return turns


def _turn(row: Row, name: str, given: dict[Any, Any]) -> dict[str, Any]:
    # A table library fills in the keys that only other turns have.
    turn = {_plain(key): value for key, value in given.items() if value is not None}
    if (role := _plain(turn.get("role", ""))) not in ROLES:
        has = f"the role {turn['role']!r:.40}" if role else f"the keys {', '.join(turn):.60}"
        raise row.error(f"{name} has {has}; give it a `content` and a `role`: {', '.join(ROLES)}")
    content = turn.get("content", "" if "tool_calls" in turn else None)
    if isinstance(content, list) and all(_is_text_part(each) for each in content):
        content = "".join(each["text"] for each in content)
    if not isinstance(content, str):
        raise row.error(f"the `content` of {name} is {content!r:.60}; write it as text")
    # In one order, as rows are compared by their JSON.
    return (
        dict.fromkeys(["role", "content", *sorted(turn)])
        | turn
        | {"role": role, "content": content}
    )


def _is_text_part(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def _plain(word: Any) -> str:
    return str(word).strip().casefold()
