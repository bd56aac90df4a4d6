"""The tokens of one prompt that an `at` or a `span` names."""

from __future__ import annotations

import re
from typing import Any

from pytest_ei.errors import NoSuchPartError
from pytest_ei.runtime.tokens import Prompt, Tokeniser, Tokens

_PLACE = re.compile(r"(?P<column>.+?)(\[(?P<nth>-?\d+)\])?( ?(?P<step>\+ ?\d+|- \d+|(?<=\])-\d+))?")


def positions(tokeniser: Tokeniser, prompt: Prompt, at: str, *, every_copy: bool = False) -> Tokens:
    """`last`, `all`, or a column that holds a piece of the prompt or token indices."""
    if at == "last":
        return (len(prompt.tokens) - 1,)
    if at == "all":
        return tuple(range(prompt.first, len(prompt.tokens)))
    place = _PLACE.fullmatch(at)
    assert place is not None
    found = _piece(tokeniser, prompt, at, place["column"], place["nth"], every_copy)
    if not place["step"]:
        return found
    # A step is counted from the end of the piece that it leaves.
    step = int(place["step"].replace(" ", ""))
    position = found[-1 if step > 0 else 0] + step
    if not 0 <= position < len(prompt.tokens):
        raise prompt.row.error(f"`{at}` lies outside the prompt", NoSuchPartError)
    return (position,)


def _piece(
    tokeniser: Tokeniser, prompt: Prompt, at: str, column: str, nth: str | None, every_copy: bool
) -> Tokens:
    row = prompt.row
    if column not in row:
        raise row.error(
            f"`{at}` is not `last`, `all` or a column (this row has: {', '.join(row)})",
            NoSuchPartError,
        )
    piece = row[column]
    if (
        row.from_table
        and re.fullmatch(r"-?\d{1,6}", str(piece))
        and int(piece) < len(prompt.tokens)
    ):
        raise row.error(
            f'`{column}` is {piece}; write [{piece}] for that token index, or ["{piece}"] for '
            "that text"
        )
    if isinstance(piece, list) and [type(each) for each in piece] == [str]:
        (piece,) = piece
    if not isinstance(piece, str):
        return _indices(prompt, piece if isinstance(piece, list) else [piece], column)
    copies = _copies(tokeniser, prompt, piece.strip())
    if not copies or (nth and not -len(copies) <= int(nth) < len(copies)):
        message = f"`{at}`: {piece!r} occurs {len(copies)} times in {prompt.text!r}"
        raise row.error(message, NoSuchPartError)
    if nth:
        return copies[int(nth)]
    if len(copies) > 1 and not every_copy:
        raise row.error(
            f"`{column}` {piece!r} occurs {len(copies)} times in the prompt; "
            f"write `{column}[0]` for the first or `{column}[-1]` for the last"
        )
    return tuple(sorted({position for each in copies for position in each}))


def scored(tokeniser: Tokeniser, prompt: Prompt, span: str | tuple[int, int] | None) -> Tokens:
    """The positions whose tokens `loss` scores. The very first has nothing before it."""
    bounds = prompt.row.need(span) if isinstance(span, str) else span
    if bounds is None and prompt.own_text:
        chosen = positions(tokeniser, prompt, "prompt")
    elif bounds is None:
        chosen = tuple(range(prompt.first, len(prompt.tokens)))
    elif isinstance(bounds, str):
        chosen = positions(tokeniser, prompt, str(span))
    elif isinstance(bounds, list | tuple) and len(bounds) == 2 and 0 <= bounds[0] < bounds[1]:
        chosen = _indices(prompt, list(range(*bounds)), "span")
    else:
        raise prompt.row.error(f"the span {bounds!r} is not [start, stop] with start < stop")
    if not (chosen := tuple(position for position in chosen if position > 0)):
        raise prompt.row.error("no token here follows another, so there is none to score")
    return chosen


def _indices(prompt: Prompt, indices: list[Any], column: str) -> Tokens:
    count = len(prompt.tokens)
    if prompt.own_text:
        raise prompt.row.error(f"within a system, give `{column}` as text and not as indices")
    if all(isinstance(each, int) for each in indices):
        found = [each + (prompt.shift if each >= 0 else count) for each in indices]
        if all(0 <= each < count for each in found):
            return tuple(sorted(set(found)))
    message = f"`{column}` reaches outside the prompt's {count - prompt.shift} tokens"
    raise prompt.row.error(message, NoSuchPartError)


def _copies(tokeniser: Tokeniser, prompt: Prompt, piece: str) -> list[Tokens]:
    if prompt.text is None:
        raise prompt.row.error("the prompt is token ids, so name its pieces by token index")
    within = prompt.own_text or (0, len(prompt.text))
    as_word = re.compile(rf"(?<!\w){re.escape(piece)}(?!\w)").finditer(prompt.text, *within)
    matches = list(as_word) or re.compile(re.escape(piece)).finditer(prompt.text, *within)
    offsets = tokeniser.tokenizer_for(prompt.row)(
        prompt.text, add_special_tokens=False, return_offsets_mapping=True
    )["offset_mapping"]
    copies = (
        tuple(
            index + prompt.shift
            for index, (start, stop) in enumerate(offsets)
            if start < match.end() and stop > match.start()
        )
        for match in matches
    )
    return [each for each in copies if each and piece]
