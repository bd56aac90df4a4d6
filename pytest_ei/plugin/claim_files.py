"""Which files hold claims and label suites, and which are another tool's with the same ending.

It searches the text and does not parse it: a claim with a syntax error must still be collected,
to fail the run. When in doubt a file is ours, as a claim that is passed over leaves the run green.
"""

from __future__ import annotations

import difflib
import json
import re
from pathlib import Path

_MOST_BYTES = 1 << 20
_CLAIM_KEYS = ("claim", "model", "target", "metric", "evidence", "rivals", "predicts", "expect")
_SUITE_KEYS = ("labels", "model", "data", "dictionary", "neurons", "directions")
_KEY = re.compile(
    r"""(?:^|[{,])[ \t-]*["'\u2018\u201c]?(\w[\w-]*+)["'\u2019\u201d]? *[:=]""", re.MULTILINE
)
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_STATEMENT = re.compile(r"^claim: *\S", re.MULTILINE)
_LIST = re.compile(r"\s*(\[|-\s)")
_FILE_NAME = re.compile(r" *[^\s\[{][^\n]{0,500}[./]\w")


def is_claim_file(name: str) -> bool:
    return name.casefold().endswith((".claim.yaml", ".claim.yml"))


def is_suite_file(name: str) -> bool:
    return name.casefold().endswith((".labels.yaml", ".labels.yml"))


def holds_a_claim(path: Path) -> bool:
    text = _text(path)
    keys = {key[1] for key in _KEY.finditer(text)}
    return bool(_STATEMENT.search(text)) or _is_ours(text, keys, keys, _CLAIM_KEYS)


def holds_a_suite(path: Path) -> bool:
    text = _text(path)
    keys, usable = set(), set()
    for key in _KEY.finditer(text):
        keys.add(key[1])
        # Other tools list their labels in place, and may call one `model` or `data`.
        if key[1] != "labels" and not _LIST.match(text, key.end()):
            usable.add(key[1])
        elif key[0] == "labels:" and _FILE_NAME.match(text, key.end()):
            return True
    return _is_ours(text, keys, usable, _SUITE_KEYS)


def _is_ours(text: str, keys: set[str], usable: set[str], known: tuple[str, ...]) -> bool:
    """Two of our keys, however they are spelt, or nothing that another tool could read."""
    if {"apiversion", "kind"} <= keys:
        return False
    if not keys:
        return not (_LIST.match(text.lstrip().removeprefix("---")) or "{{" in text)
    meant = [match for key in usable for match in difflib.get_close_matches(key, known, 1, 0.8)]
    return len(set(meant)) >= 2 or len(meant) == len(keys)


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES)
    except OSError:
        return ""  # its collector says why it cannot be read
    text = content.decode(json.detect_encoding(content), "replace")
    return _COMMENT.sub("", "\n".join(text.replace("\xa0", " ").casefold().splitlines()))
