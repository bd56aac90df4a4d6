"""The tokens of an answer, as they would follow its prompt."""

from __future__ import annotations

import re
from typing import Any

from pytest_ei.runtime.tokens import Prompt, Tokeniser, Tokens


def continuations(
    tokeniser: Tokeniser, prompt: Prompt, column: str, *, joined: bool
) -> list[Tokens]:
    """The distinct token sequences of a row's answer, or of each in its answer set."""
    given = prompt.row.need(column)
    is_set = isinstance(given, list) and not all(isinstance(each, int) for each in given)
    answers = given if is_set else [given]
    found = [_continuation(tokeniser, prompt, column, each, joined) for each in answers]
    if len(prompt.tokens) + max(map(len, found)) - 1 > tokeniser.subject.context:
        raise prompt.row.error(f"the prompt and `{column}` do not fit the context; shorten them")
    return list(dict.fromkeys(found))


def _continuation(
    tokeniser: Tokeniser, prompt: Prompt, column: str, answer: Any, joined: bool
) -> Tokens:
    row = prompt.row
    if isinstance(answer, int | float) and prompt.text is not None:
        raise row.error(
            f'`{column}` is the number {answer}; write "{answer}" for that text, '
            f"or [{answer}] for a token id"
        )
    if not isinstance(answer, str):
        return tokeniser.checked_ids(answer if isinstance(answer, list) else [answer], row, column)
    text = prompt.text
    if text is None:
        text = tokeniser.tokenizer_for(row).decode(prompt.tokens[prompt.first :])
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
    if joined and (alone := tokeniser.encode(answer, row)):
        return alone
    raise row.error(
        f"`{column}` {answer!r} merges with the prompt's last token; end the prompt at a "
        "token boundary, or set `joined: true` on the data to tokenise them apart"
    )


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
