"""Answers and foils as other tools write them, to text, token ids, or a set of either."""

from __future__ import annotations

import ast
import re
import warnings
from typing import Any

from pytest_ei.spec.data.declared import AnswerForm
from pytest_ei.spec.data.messages import is_chat
from pytest_ei.spec.data.rows import Row

ANSWER_COLUMNS = ("answer", "foil")

_LITERAL = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|\d++"""
_MEMBER = rf"(?:np\.\w+\((?:{_LITERAL})\)|{_LITERAL})"
# A list, tuple or set as Python prints it, or an array as NumPy does, with no commas.
_MEMBERS = rf"\s*+{_MEMBER}(?:[,\s]++{_MEMBER})*+[,\s]*+"
_PRINTED = re.compile(rf"\[{_MEMBERS}\]|\((?=['\"].*,){_MEMBERS}\)|\{{(?=['\"]){_MEMBERS}\}}")
_EACH_LITERAL = re.compile(rf"np\.\w+\(|({_LITERAL})")
_BROKEN_LIST = re.compile(r"\[['\"].*\]", re.DOTALL)
_WHOLE_NUMBER = re.compile(r"\s*([0-9]{1,9})(\.0+)?\s*")
_NAMES_IDS = re.compile(r"(^|[_. -])(token)?(ids?|idxs?|index)$", re.IGNORECASE)


class SpacedWord(str):
    """An answer that `answers_as: words` put a space before."""


def answer_cell(row: Row, column: str, form: AnswerForm | None, separator: str | None) -> Any:
    cell = row[column]
    if isinstance(cell, str) and row.from_table and form != "text":
        cell = _printed_list(row.need(column), row, column)
    if isinstance(cell, str) and separator and separator in cell:
        cell = [each for each in cell.split(separator) if each.strip()] or cell
    if form == "words":
        return _spaced(cell, row["prompt"])
    if form == "id_sets" and isinstance(cell, list):
        return [_ids(each, row, column) for each in cell]
    if form in ("ids", "id_sets"):
        return _ids(cell, row, column)
    return cell


def looks_like_ids(name: str, cell: Any) -> bool:
    """A table has no types, so only the column's name tells a token id from a number in text."""
    return isinstance(cell, str) and bool(_NAMES_IDS.search(name) and _WHOLE_NUMBER.fullmatch(cell))


def _printed_list(text: str, row: Row, column: str) -> Any:
    """The members of a list that Python or NumPy printed. Other text stays as it is."""
    try:
        if _PRINTED.fullmatch(text):
            # One at a time, as Python would join NumPy's ['a' 'b'] into 'ab'.
            with warnings.catch_warnings(action="ignore"):
                return [ast.literal_eval(each) for each in _EACH_LITERAL.findall(text) if each]
        if not _BROKEN_LIST.fullmatch(text):
            return text
    except (SyntaxError, ValueError):
        pass
    raise row.error(
        f"`{column}` {text!r:.60} begins as a list and cannot be read as one; "
        'write it as [" one", " two"], or give the data `answers_as: text` if it is text'
    )


def _spaced(cell: Any, prompt: Any) -> Any:
    if isinstance(cell, list):
        return [_spaced(each, prompt) if isinstance(each, str) else each for each in cell]
    if is_chat(prompt):
        prompt = prompt[-1]["content"] if prompt[-1]["role"] == "assistant" else ""
    if type(cell) is int and isinstance(prompt, str):
        cell = str(cell)
    is_after_space = isinstance(prompt, str) and prompt[-1:].isspace()
    if isinstance(cell, str) and cell[:1].strip() and not is_after_space:
        return SpacedWord(f" {cell}")
    return cell


def _ids(cell: Any, row: Row, column: str) -> list[Any]:
    if isinstance(cell, list):
        return [_ids(x, row, column) if isinstance(x, list) else _id(x, row, column) for x in cell]
    return [_id(cell, row, column)]


def _id(cell: Any, row: Row, column: str) -> int:
    if match := _WHOLE_NUMBER.fullmatch(str(cell)):
        return int(match[1])
    raise row.error(
        f"`{column}` holds {cell!r:.40}, and `answers_as` says that it is a token id; "
        "write a whole number, or give this data `answers_as: words` or `text`"
    )
