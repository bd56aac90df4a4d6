"""Rows to tokens: BOS, windows, answers, and the positions that `at` and `span` name."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from pytest_ei.errors import ClaimError, NoSuchPartError
from pytest_ei.runtime.subject import Subject
from pytest_ei.spec.items import Items, Row

Tokens = tuple[int, ...]

_PLACE = re.compile(r"(?P<column>.+?)(\[(?P<nth>-?\d+)\])?( ?(?P<step>\+ ?\d+|- \d+|(?<=\])-\d+))?")


@dataclass(frozen=True)
class Prompt:
    """A row's prompt or counterfactual, or one window of a long passage."""

    row: Row
    index: int  # of the row among the items
    tokens: Tokens
    first: int  # the first position that is not BOS
    shift: int  # what to add to an index into the prompt as it was written
    text: str | None
    trailing: str = ""  # spaces that belong to the answer
    own_text: tuple[int, int] | None = None  # where the row's text lies in a system's context


def _misspaced(text: str, trailing: str, answer: str, from_table: bool) -> str | None:
    """What is wrong with an answer's spaces, which would otherwise be scored as other tokens."""
    if re.match(r"[\xa0\u202f]\w", answer):
        return "begins with a no-break space; type a plain one"
    if re.fullmatch(r"[\u201c\u2018] .*[\u201d\u2019]", answer):
        return "is in curly quotes, which would be scored too; use straight ones"
    if answer.strip() and answer.endswith(" "):
        return "ends in a space, which would be scored too; remove it, or give token ids"
    end, start = text[-1:], (trailing + answer)[:1]
    # A spreadsheet drops the space before a number.
    if _is_cased(end) and (_is_cased(start) or (from_table and start.isdigit())):
        return (
            f"has no leading space, so the text would read {text[-12:] + answer!r}; "
            f"write {' ' + answer!r}, or give the data `joined: true`"
        )
    return None


def _is_cased(letter: str) -> bool:
    return letter.lower() != letter.upper()


class Tokeniser:
    """`strict` also drops a BOS that the row itself holds, when BOS is off."""

    def __init__(
        self,
        subject: Subject,
        *,
        bos: bool,
        strict: bool = False,
        wrap: Callable[[Row, str], str] | None = None,
        context: int | None = None,
    ) -> None:
        self.context = min(context or subject.context, subject.context)
        self.subject, self.bos, self.strict, self.wrap = subject, bos, strict, wrap
        tokenizer, config = subject.tokenizer, subject.network.config
        candidates = (
            getattr(tokenizer, "bos_token_id", None),
            getattr(config, "bos_token_id", None),
            getattr(tokenizer, "eos_token_id", None),
        )
        known = (each for each in candidates if isinstance(each, int) and each < subject.vocabulary)
        self.bos_id = next(known, None)
        if bos and self.bos_id is None:
            raise ClaimError(f"{subject.name} has no BOS token; set `bos: false` on the model")

    def prompts(self, items: Items, column: str, *, window: bool = False) -> list[Prompt]:
        """One prompt for each row; with `window`, as many as a long passage needs."""
        return [
            prompt
            for index, row in enumerate(items.rows)
            for prompt in self._prompts(row, index, column, window)
        ]

    def _prompts(self, row: Row, index: int, column: str, window: bool) -> list[Prompt]:
        given, text, trailing, own_text = row.need(column), None, "", None
        if isinstance(given, str):
            text = given.rstrip(" ") if "answer" in row else given
            trailing = given[len(text) :]
            if self.wrap:
                bare, text = text, self.wrap(row, text)
                start = max(text.rfind(bare), 0)
                own_text = start, start + len(bare)
                trailing *= text.endswith(bare)
            written = self._encode(text, row)
        elif self.wrap:
            raise row.error(f"a system puts text around `{column}`, so it must be text too")
        else:
            written = self._ids(given, row, column)
        body = written[1:] if written[:1] == (self.bos_id,) else written
        if not body:
            raise row.error(f"`{column}` is empty")
        keeps_bos = self.bos or (len(body) < len(written) and not self.strict)
        head = (self.bos_id,) if keeps_bos and self.bos_id is not None else ()
        room = (self.context if window else self.subject.context) - len(head)
        if len(body) > room and not window:
            raise row.error(
                f"`{column}` has {len(head + body)} tokens and the model's context holds "
                f"{self.subject.context}; shorten it"
            )
        # Windows of equal length, so that the last is not a stub with nothing to score.
        count = -(-len(body) // room)
        ends = [len(body) * each // count for each in range(count + 1)]
        shift = len(head + body) - len(written)
        return [
            Prompt(row, index, head + body[start:stop], len(head), shift, text, trailing, own_text)
            for start, stop in pairwise(ends)
        ]

    def continuations(self, prompt: Prompt, column: str, *, joined: bool) -> list[Tokens]:
        """The distinct token sequences of a row's answer, or of each in its answer set."""
        given = prompt.row.need(column)
        is_set = isinstance(given, list) and not all(isinstance(each, int) for each in given)
        answers = given if is_set else [given]
        found = [self._continuation(prompt, column, each, joined) for each in answers]
        if len(prompt.tokens) + max(map(len, found)) - 1 > self.subject.context:
            raise prompt.row.error(
                f"the prompt and `{column}` do not fit the context; shorten them"
            )
        return list(dict.fromkeys(found))

    def _continuation(self, prompt: Prompt, column: str, answer: Any, joined: bool) -> Tokens:
        row = prompt.row
        if isinstance(answer, int | float) and prompt.text is not None:
            raise row.error(
                f'`{column}` is the number {answer}; write "{answer}" for that text, '
                f"or [{answer}] for a token id"
            )
        if not isinstance(answer, str):
            return self._ids(answer if isinstance(answer, list) else [answer], row, column)
        text = prompt.text
        if text is None:
            text = self._tokenizer(row).decode(prompt.tokens[prompt.first :])
        if not joined and prompt.trailing and answer.startswith(" "):
            raise row.error(
                f"the prompt ends in a space and `{column}` {answer!r} begins with one; keep one"
            )
        if not joined and (fault := _misspaced(text, prompt.trailing, answer, row.from_table)):
            raise row.error(f"`{column}` {answer!r} {fault}")
        answer = prompt.trailing + answer
        before, whole = self._encode(text, row), self._encode(text + answer, row)
        if whole[: len(before)] == before and len(whole) > len(before):
            return whole[len(before) :]
        if joined and (alone := self._encode(answer, row)):
            return alone
        raise row.error(
            f"`{column}` {answer!r} merges with the prompt's last token; end the prompt at a "
            "token boundary, or set `joined: true` on the data to tokenise them apart"
        )

    def positions(self, prompt: Prompt, at: str, *, every_copy: bool = False) -> Tokens:
        """`last`, `all`, or a column that holds a piece of the prompt or token indices."""
        if at == "last":
            return (len(prompt.tokens) - 1,)
        if at == "all":
            return tuple(range(prompt.first, len(prompt.tokens)))
        place = _PLACE.fullmatch(at)
        assert place is not None
        found = self._piece(prompt, at, place["column"], place["nth"], every_copy)
        if not place["step"]:
            return found
        # A step is counted from the end of the piece that it leaves.
        step = int(place["step"].replace(" ", ""))
        position = found[-1 if step > 0 else 0] + step
        if not 0 <= position < len(prompt.tokens):
            raise prompt.row.error(f"`{at}` lies outside the prompt", NoSuchPartError)
        return (position,)

    def _piece(
        self, prompt: Prompt, at: str, column: str, nth: str | None, every_copy: bool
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
            return self._indices(prompt, piece if isinstance(piece, list) else [piece], column)
        copies = self._copies(prompt, piece.strip())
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

    def scored(self, prompt: Prompt, span: str | tuple[int, int] | None) -> Tokens:
        """The positions whose tokens `loss` scores. The very first has nothing before it."""
        bounds = prompt.row.need(span) if isinstance(span, str) else span
        if bounds is None and prompt.own_text:
            chosen = self.positions(prompt, "prompt")
        elif bounds is None:
            chosen = tuple(range(prompt.first, len(prompt.tokens)))
        elif isinstance(bounds, str):
            chosen = self.positions(prompt, str(span))
        elif isinstance(bounds, list | tuple) and len(bounds) == 2 and 0 <= bounds[0] < bounds[1]:
            chosen = self._indices(prompt, list(range(*bounds)), "span")
        else:
            raise prompt.row.error(f"the span {bounds!r} is not [start, stop] with start < stop")
        if not (chosen := tuple(position for position in chosen if position > 0)):
            raise prompt.row.error("no token here follows another, so there is none to score")
        return chosen

    def _indices(self, prompt: Prompt, indices: list[Any], column: str) -> Tokens:
        count = len(prompt.tokens)
        if prompt.own_text:
            raise prompt.row.error(f"within a system, give `{column}` as text and not as indices")
        if all(isinstance(each, int) for each in indices):
            found = [each + (prompt.shift if each >= 0 else count) for each in indices]
            if all(0 <= each < count for each in found):
                return tuple(sorted(set(found)))
        message = f"`{column}` reaches outside the prompt's {count - prompt.shift} tokens"
        raise prompt.row.error(message, NoSuchPartError)

    def _copies(self, prompt: Prompt, piece: str) -> list[Tokens]:
        if prompt.text is None:
            raise prompt.row.error("the prompt is token ids, so name its pieces by token index")
        within = prompt.own_text or (0, len(prompt.text))
        as_word = re.compile(rf"(?<!\w){re.escape(piece)}(?!\w)").finditer(prompt.text, *within)
        matches = list(as_word) or re.compile(re.escape(piece)).finditer(prompt.text, *within)
        offsets = self._tokenizer(prompt.row)(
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

    def _tokenizer(self, row: Row) -> Any:
        if self.subject.tokenizer is None:
            raise row.error("this is text, and the model has no tokenizer; add one, or give ids")
        return self.subject.tokenizer

    def _encode(self, text: str, row: Row) -> Tokens:
        return tuple(self._tokenizer(row).encode(text, add_special_tokens=False, verbose=False))

    def _ids(self, given: Any, row: Row, column: str) -> Tokens:
        size = self.subject.vocabulary
        if isinstance(given, list) and all(type(i) is int and 0 <= i < size for i in given):
            return tuple(given)
        raise row.error(f"`{column}` must be text, or a list of token ids below {size}")
