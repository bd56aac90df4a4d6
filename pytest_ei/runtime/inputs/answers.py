"""The tokens of an answer, as they would follow its prompt."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from pytest_ei.runtime.inputs.tokens import Prompt, TextTokeniser, Tokens, is_cased
from pytest_ei.spec.data.answer_cells import SpacedWord
from pytest_ei.spec.data.rows import Row

# An answer is tokenised after one of these, as some tokenizers put a space before a text.
_ANCHORS = ("", "\n", ".", "0")
_BEFORE_A_SPACE = ",:;?!"


def choices(
    tokeniser: TextTokeniser, prompt: Prompt, columns: Sequence[str], *, joined: bool
) -> list[list[Tokens]]:
    """The continuations that a metric scores: the answer's, and perhaps the foil's."""
    return [continuations(tokeniser, prompt, column, joined=joined) for column in columns]


def by_stem(sides: Sequence[Sequence[Tokens]]) -> dict[Tokens, list[Tokens]]:
    """Continuations that agree in all but their last token are scored on one sequence."""
    found: dict[Tokens, list[Tokens]] = {}
    for choice in (each for side in sides for each in side):
        found.setdefault(choice[:-1], []).append(choice)
    return found


def continuations(
    tokeniser: TextTokeniser, prompt: Prompt, column: str, *, joined: bool
) -> list[Tokens]:
    """The token sequences of a row's answer or answer set, of which no two can both follow."""
    given = prompt.row.need(column)
    is_set = isinstance(given, list) and not all(isinstance(each, int) for each in given)
    answers = given if is_set else [given]
    found = [_continuation(tokeniser, prompt, column, each, joined) for each in answers]
    tokeniser.require_embedded(tuple(map(max, found)), prompt.row, column)
    # An answer's probability already holds that of each longer one that begins with it.
    distinct = dict.fromkeys(found)
    found = [x for x in distinct if not any(x[:end] in distinct for end in range(1, len(x)))]
    if len(prompt.tokens) + max(map(len, found)) - 1 > tokeniser.subject.context:
        raise prompt.row.error(f"the prompt and `{column}` do not fit the context; shorten them")
    return found


def _continuation(
    tokeniser: TextTokeniser, prompt: Prompt, column: str, answer: Any, joined: bool
) -> Tokens:
    row = prompt.row
    if isinstance(answer, int | float) and prompt.text is not None:
        raise row.error(
            f"`{column}` is the number {answer}; give the data `answers_as: ids` if it is a "
            "token id, or `answers_as: words` if it is text that follows a space"
        )
    if isinstance(answer, dict):
        raise row.error(
            f"`{column}` holds an object; under `columns`, name one of its fields "
            f"({', '.join(answer)}) after a dot"
        )
    if answer in ("", []):
        raise row.error(f"one of the answers in `{column}` is empty; remove it")
    if not isinstance(answer, str):
        return tokeniser.checked_ids(answer if isinstance(answer, list) else [answer], row, column)
    text = prompt.text
    if text is None:
        text = tokeniser.tokenizer_for(row).decode(prompt.tokens[prompt.first :])
    if isinstance(answer, SpacedWord) and text[-1:].isspace():
        answer = answer[1:]  # it follows a chat template's line break, and not the row's text
    if not joined and prompt.trailing and answer.startswith(" "):
        raise row.error(
            f"the prompt ends in a space and `{column}` {answer!r} begins with one; keep one"
        )
    if not joined and (fault := _misspaced(text, prompt.trailing, answer, row.from_table)):
        raise row.error(f"`{column}` {answer!r} {fault}")
    answer = prompt.trailing + answer
    before, whole = tokeniser.encode(text, row), tokeniser.encode(text + answer, row)
    if whole[: len(before)] == before and len(whole) > len(before):
        return whole[len(before) :]
    if not joined:
        raise row.error(
            f"`{column}` {answer!r} merges with the prompt's last token; give the data "
            f"{_forms(answer, row.from_table)}, or `joined: true` if the text is to read "
            f"{text[-12:] + answer!r}"
        )
    if apart := _tokenised_apart(tokeniser, row, answer, before, whole):
        return apart
    raise row.error(
        f"no tokens were found that spell `{column}` {answer!r} straight after the prompt; "
        "give its token ids"
    )


def _tokenised_apart(
    tokeniser: TextTokeniser, row: Row, answer: str, before: Tokens, whole: Tokens
) -> Tokens | None:
    """Tokens that read, after those of the prompt, as the two texts do together."""
    decode = partial(tokeniser.tokenizer_for(row).decode, clean_up_tokenization_spaces=False)
    wanted = decode(whole)
    for anchor in _ANCHORS:
        tokens = tokeniser.encode(anchor + answer, row)[len(tokeniser.encode(anchor, row)) :]
        if tokens and decode(before + tokens) == wanted:
            return tokens
    return None


def _misspaced(text: str, trailing: str, answer: str, from_table: bool) -> str | None:
    """What is wrong with an answer's spaces, which would otherwise be scored as other tokens."""
    if re.match(r"[\xa0\u202f]\w", answer):
        return "begins with a no-break space; type a plain one"
    if re.fullmatch(r"[\u201c\u2018] .*[\u201d\u2019]", answer):
        return "is in curly quotes, which would be scored too; use straight ones"
    if answer.strip() and answer.endswith(" "):
        return "ends in a space, which would be scored too; remove it, or give token ids"
    end, start = text.rstrip(_BEFORE_A_SPACE)[-1:], (trailing + answer)[:1]
    # A spreadsheet drops the space before a number.
    if is_cased(end) and (is_cased(start) or (from_table and start.isdigit())):
        return (
            f"has no leading space, so the text would read {text[-12:] + answer!r}; "
            f"give the data {_forms(answer, from_table)}. If that text is meant, see "
            "Items in docs/files.md"
        )
    return None


def _forms(answer: str, from_table: bool) -> str:
    words = "`answers_as: words` to put a space before each answer"
    if from_table and answer.isdecimal():
        return f"`answers_as: ids` if it is a token id, or else {words}"
    return words
