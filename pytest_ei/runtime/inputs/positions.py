"""The tokens of one prompt or counterfactual that an `at` or a `span` names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pytest_ei.errors import NoSuchPartError
from pytest_ei.runtime.inputs.alignment import Alignment
from pytest_ei.runtime.inputs.context import NOWHERE, Characters
from pytest_ei.runtime.inputs.tokens import Prompt, Tokeniser, Tokens, is_cased
from pytest_ei.spec.data.place import Piece, Place, place_in


def positions(tokeniser: Tokeniser, prompt: Prompt, at: str, *, every_copy: bool = False) -> Tokens:
    """A keyword, a role, or a column that holds a piece of the prompt or token indices."""
    if (place := place_in(prompt.row, at)) is None:
        return _all(tokeniser, prompt) if at == "all" else (len(prompt.tokens) - 1,)
    if (original := prompt.original) is None or (place.own.is_role and not place.counterfactual):
        return _named(tokeniser, prompt, at, place.own, every_copy)
    if place.counterfactual:
        return _named(tokeniser, prompt, at, place.counterfactual, every_copy)
    is_text = isinstance(_cell(original, place.own.column), str)
    if is_text and len(prompt.tokens) != len(original.tokens):
        return _looked_up_again(tokeniser, prompt, at, place.own, every_copy)
    own = _named(tokeniser, original, at, place.own, every_copy)
    if is_text and not all(map(Alignment(original.tokens, prompt.tokens).stays, own)):
        raise prompt.row.error(
            f"`{at}` is not at the same place in the counterfactual, where the words are "
            f"shifted; {_own_column(at)}"
        )
    return _aligned(prompt, own, f"`{at}`", _own_column(at))


def scored(tokeniser: Tokeniser, prompt: Prompt, span: str | tuple[int, int] | None) -> Tokens:
    """The positions whose tokens `loss` scores. The very first has nothing before it."""
    if span is not None:
        chosen = _span(tokeniser, prompt, span)
    elif prompt.own_text or prompt.turns:
        chosen = sum(_tokens_of(tokeniser, prompt, _own_texts(prompt)), ())
        chosen = tuple(sorted(set(chosen)))
    else:
        chosen = tuple(range(len(prompt.tokens)))
    if not (chosen := tuple(position for position in chosen if position > 0)):
        raise prompt.row.error(
            "the text to score is only the sequence's first token, which nothing "
            "predicts; lengthen the text or its `span`, or set `bos: true` on the model"
        )
    return chosen


def _all(tokeniser: Tokeniser, prompt: Prompt) -> Tokens:
    if len(prompt.tokens) <= tokeniser.first_of_all:
        raise prompt.row.error(
            "`all` leaves out a sequence's first token, and this has no other; lengthen it, "
            "or set `bos: true`",
            NoSuchPartError,
        )
    return tuple(range(tokeniser.first_of_all, len(prompt.tokens)))


def _span(tokeniser: Tokeniser, prompt: Prompt, span: str | tuple[int, int]) -> Tokens:
    bounds: Any = span
    if isinstance(span, str):
        place = place_in(prompt.row, span) or Place(Piece(span))
        piece = place.own
        if place.counterfactual and prompt.original:
            prompt, piece = replace(prompt, original=None), place.counterfactual
        if piece.is_role:
            return _named(tokeniser, prompt, span, piece, every_copy=False)
        if isinstance(bounds := prompt.row.need(piece.column), str):
            return _looked_up_again(tokeniser, prompt, span, piece, every_copy=False)
        if piece.end or piece.step is not None:
            raise prompt.row.error(
                f"`{piece.column}` is [start, stop], of which `{span}` cannot take one token; "
                "give that token's own [start, stop]"
            )
    if not (isinstance(bounds, list | tuple) and len(bounds) == 2 and 0 <= bounds[0] < bounds[1]):
        raise prompt.row.error(f"the span {bounds!r} is not [start, stop] with start < stop")
    own = _indices(prompt.original or prompt, list(range(*bounds)), "span")
    advice = "give each side's span in a column, as `span: COLUMN vs OTHER_COLUMN`"
    return _aligned(prompt, own, "the span", advice)


def _looked_up_again(
    tokeniser: Tokeniser, prompt: Prompt, at: str, piece: Piece, every_copy: bool
) -> Tokens:
    """If a counterfactual has more or fewer copies of a piece, its nth may be another one."""
    found = _named(tokeniser, prompt, at, piece, every_copy)
    if (original := prompt.original) is None or piece.nth is None:
        return found
    text = str(_cell(prompt, piece.column)).strip()
    own, theirs = (_copies(tokeniser, each, text, piece) for each in (original, prompt))
    if len(own) != len(theirs):
        meant = _piece(tokeniser, original, at, piece, every_copy)
        if tuple(map(Alignment(original.tokens, prompt.tokens).of, meant)) != theirs[piece.nth]:
            raise prompt.row.error(
                f"the prompt has {len(own)} of {text!r} and the counterfactual {len(theirs)}, "
                f"so `{at}` may be another one there; {_own_column(at)}"
            )
    return found


def _aligned(prompt: Prompt, own: Tokens, name: str, advice: str) -> Tokens:
    """Where the original's positions lie in its counterfactual. At equal length, as they are."""
    if (original := prompt.original) is None or len(original.tokens) == len(prompt.tokens):
        return own
    found = list(map(Alignment(original.tokens, prompt.tokens).of, own))
    if None in found:
        raise prompt.row.error(
            f"the prompt has {len(original.tokens)} tokens and the counterfactual "
            f"{len(prompt.tokens)}, and it is not clear where {name} lies in that; {advice}"
        )
    return tuple(each for each in found if each is not None)


def _own_column(at: str) -> str:
    return f"name the counterfactual's own piece in a column, and write `{at} vs COLUMN`"


def _named(tokeniser: Tokeniser, prompt: Prompt, at: str, piece: Piece, every_copy: bool) -> Tokens:
    found = _piece(tokeniser, prompt, at, piece, every_copy)
    if piece.end:
        found = found[:1] if piece.end == "first" else found[-1:]
    if piece.step is None:
        return found
    # A step is counted from the end of the piece that it leaves.
    position = found[-1 if piece.step > 0 else 0] + piece.step
    if not 0 <= position < len(prompt.tokens):
        raise prompt.row.error(
            f"`{at}` steps to a token outside the prompt, which has {len(prompt.tokens)} "
            "tokens; use a smaller step, or lengthen the prompt",
            NoSuchPartError,
        )
    return (position,)


def _cell(prompt: Prompt, column: str) -> str | list[Any]:
    """A piece of text, or token indices."""
    row = prompt.row
    if column not in row:
        raise row.error(
            f"`{column}` is not `last`, `all`, `response` or a column "
            f"(this row has: {', '.join(row)})",
            NoSuchPartError,
        )
    cell = row[column]
    if row.from_table and re.fullmatch(r"-?\d{1,6}", str(cell)) and int(cell) < len(prompt.tokens):
        raise row.error(
            f'`{column}` is {cell}; write [{cell}] for that token index, or ["{cell}"] for '
            "that text"
        )
    if isinstance(cell, list) and len(cell) == 1 and isinstance(cell[0], str):
        (cell,) = cell
    return cell if isinstance(cell, str | list) else [cell]


def _piece(tokeniser: Tokeniser, prompt: Prompt, at: str, piece: Piece, every_copy: bool) -> Tokens:
    row, column, nth = prompt.row, piece.column, piece.nth
    if piece.is_role:
        return _turns(tokeniser, prompt, at, piece)
    if not isinstance(text := _cell(prompt, column), str):
        if nth is not None and len(text) > 1:
            raise row.error(
                f"`{column}` holds token indices, and `[{nth}]` chooses among copies of a text; "
                f"write `first of {column}` or `last of {column}`, or give the index a column"
            )
        return _indices(prompt, text, column)
    copies = _copies(tokeniser, prompt, text.strip(), piece)
    if not copies or (nth is not None and not -len(copies) <= nth < len(copies)):
        message = f"`{at}`: {text!r} occurs {len(copies)} times in {prompt.text!r}"
        if at == "response":
            message += "; to mean the keyword `response`, rename this column"
        elif prompt.original and " vs " not in at:
            message += f"; {_own_column(at)}"
        raise row.error(message, NoSuchPartError)
    if nth is not None:
        return copies[nth]
    if len(copies) > 1 and not every_copy:
        raise row.error(
            f"`{column}` {text!r} occurs {len(copies)} times in the prompt; "
            f"write `{column}[0]` for the first or `{column}[-1]` for the last"
        )
    return tuple(sorted({position for each in copies for position in each}))


def _turns(tokeniser: Tokeniser, prompt: Prompt, at: str, piece: Piece) -> Tokens:
    """The content of the role's nth turn, or of all its turns, without the template's tokens."""
    own, nth = [turn for turn in prompt.turns if turn.role == piece.column], piece.nth
    if not own or (nth is not None and not -len(own) <= nth < len(own)):
        raise prompt.row.error(
            f"`{at}` names a turn that is not there, as the roles are "
            f"{', '.join(turn.role for turn in prompt.turns)}; turns are counted from 0, and what "
            "the model goes on to write is `response`",
            NoSuchPartError,
        )
    chosen = [_kept(prompt, turn.characters) for turn in (own if nth is None else [own[nth]])]
    if not (found := sum(_tokens_of(tokeniser, prompt, chosen), ())):
        raise prompt.row.error(f"the turn that `{at}` names is empty; fill it in", NoSuchPartError)
    return tuple(sorted(set(found)))


def _indices(prompt: Prompt, indices: list[Any], column: str) -> Tokens:
    count = len(prompt.tokens)
    if prompt.own_text or prompt.turns:
        raise prompt.row.error(
            f"`{column}` holds token indices, which shift when a chat template or "
            "`system` adds text around the prompt; give it as a piece of the prompt's "
            "text"
        )
    if all(isinstance(each, int) for each in indices):
        found = [each + (prompt.shift if each >= 0 else count) for each in indices]
        if all(0 <= each < count for each in found):
            return tuple(sorted(set(found)))
    message = f"`{column}` reaches outside the prompt's {count - prompt.shift} tokens"
    raise prompt.row.error(message, NoSuchPartError)


def _copies(tokeniser: Tokeniser, prompt: Prompt, text: str, piece: Piece) -> list[Tokens]:
    if (whole := prompt.text) is None:
        raise prompt.row.error("the prompt is token ids, so name its pieces by token index")
    if not text:
        return []
    # The template's own text is blanked out, so that nothing is found in it.
    own, offsets = "", _offsets(tokeniser, prompt)
    for start, stop in _own_texts(prompt):
        own = own.ljust(start, "\0") + whole[start:stop]

    def found(pattern: str) -> list[Characters]:
        return [each.span() for each in re.finditer(pattern, own)]

    # Digits, and scripts that have no spaces, make no words: "24" is a piece of "1324".
    matches = found(rf"(?<!\w){re.escape(text)}(?!\w)") or found(re.escape(text))
    apart = [each for each in matches if not _cuts_a_word(own, *each)]
    if matches and not apart:
        apart = [each for each in matches if _is_whole_tokens(whole, offsets, each)]
        if not apart or piece.nth is None:
            advice = f"write `{piece.column}[0]` if that part of it is meant, or " if apart else ""
            shown = " ".join(filter(None, own.split("\0")))
            raise prompt.row.error(
                f"`{piece.column}` {text!r} occurs only inside a word of {shown!r}; "
                f"{advice}give the whole word",
                NoSuchPartError,
            )
    return list(filter(None, (_overlapping(offsets, each, prompt.shift) for each in apart)))


def _cuts_a_word(text: str, start: int, stop: int) -> bool:
    cuts = (each for each in (start, stop) if 0 < each < len(text))
    return any(is_cased(text[cut - 1]) and is_cased(text[cut]) for cut in cuts)


def _is_whole_tokens(text: str, offsets: Sequence[Characters], piece: Characters) -> bool:
    if not (tokens := _overlapping(offsets, piece, 0)):
        return False
    return text[offsets[tokens[0]][0] : offsets[tokens[-1]][1]].strip() == text[slice(*piece)]


def _own_texts(prompt: Prompt) -> list[Characters]:
    if prompt.turns:
        return [_kept(prompt, turn.characters) for turn in prompt.turns]
    return [_kept(prompt, prompt.own_text or (0, len(prompt.text or "")))]


def _kept(prompt: Prompt, characters: Characters | None) -> Characters:
    if characters is None or characters == NOWHERE:
        raise prompt.row.error(
            "the chat template does not keep this row's text in one place, so no piece of it "
            "can be named; use `last`, `response` or `all`"
        )
    return characters


def _tokens_of(tokeniser: Tokeniser, prompt: Prompt, texts: Sequence[Characters]) -> list[Tokens]:
    offsets = _offsets(tokeniser, prompt)
    return [_overlapping(offsets, each, prompt.shift) for each in texts if each[0] < each[1]]


def _offsets(tokeniser: Tokeniser, prompt: Prompt) -> list[Characters]:
    return tokeniser.tokenizer_for(prompt.row)(
        prompt.text, add_special_tokens=False, return_offsets_mapping=True
    )["offset_mapping"]


def _overlapping(offsets: Sequence[Characters], piece: Characters, shift: int) -> Tokens:
    return tuple(
        index + shift
        for index, (start, stop) in enumerate(offsets)
        if start < piece[1] and stop > piece[0]
    )
