"""What is left of a prompt without its case, spacing and punctuation, by which copies are known."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from pytest_ei.spec.data.messages import is_chat

# Brackets and signs stay, since for arithmetic or code they are the item.
_TRIVIAL = "\\s.,;:!?'\"`_\u00a1\u00bf\u00ab\u00bb\u2010-\u2015\u2018-\u201f\u3001\u3002-"
_NUMBER_OR_TRIVIA = re.compile(rf"((?:-\s*)?\d+(?:[.,]\d+)*)|[{_TRIVIAL}]")


def essence(prompt: Any) -> str:
    """What is left of a text, a list of token ids or any other prompt without its spelling."""
    if isinstance(prompt, str):
        return _essence_of_text(prompt)
    if is_chat(prompt):
        return "".join(_essence_of_text(turn["content"]) for turn in prompt)
    if isinstance(prompt, Mapping):
        return "".join(f"{key}\x02{essence(prompt[key])}\x03" for key in sorted(prompt))
    if isinstance(prompt, list):
        return "".join(map(essence, prompt))
    return _whole(json.dumps(prompt))


@lru_cache(maxsize=1 << 14)
def _essence_of_text(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).casefold()
    if not plain.isascii():
        plain = "".join(each for each in plain if unicodedata.category(each) != "Cf")
    kept = _NUMBER_OR_TRIVIA.sub(lambda found: _whole(found[1]) if found[1] else "", plain)
    return kept or plain.strip() or text


def _whole(number: str) -> str:
    """Marked at both ends, so that 12 is no part of 112."""
    return f"\x02{''.join(number.split())}\x03"
