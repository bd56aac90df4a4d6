"""Takes credentials out of what a run writes down."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatch
from functools import cache
from pathlib import PurePosixPath
from typing import Any

WITHHELD = "[withheld]"

_SECRET_FILES = (
    *(".env", ".env.*", "*.env", ".envrc", "*netrc", ".pypirc", ".npmrc", ".pgpass", "kaggle.json"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.tfvars", "id_rsa*", "id_ecdsa*", "id_ed25519*"),
    *("*credentials*", "secret", "secret.*", "secrets", "secrets.*"),
    *(".secrets*", "*[._-]secrets.*"),
    *("token", "token.*", "*[._-]token", "*hf?token*", "stored_tokens", "*api?key*"),
)
_CREDENTIALS = re.compile(
    r"\b(?:hf_|api_org_|gh[pousr]_|gsk_|npm_)[A-Za-z0-9]{16,}"
    r"|\b(?:sk-|github_pat_|glpat-|pypi-Ag|xox[abprs]-|wandb_v1_|AIza)[\w-]{20,}"
    r"|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}"
    r"|(?<=://)[^\s/\"']+(?=@)"
    r"|(?<=Bearer )[\w.~+/=-]{16,}"
    r"|(?s:-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|\Z))"
)
_SECRET_NAME = r"(?:token|secret|passw(?:or)?d|(?:api|access|secret|private)[_-]?key|credentials?)"
_PLAINLY_SECRET = (
    r"(?:passw(?:or)?d|secret|(?:api|access)[_-]?key|(?:api|access|auth|hf|hub)_token)"
)
# Here a "token" is mostly a piece of text, so the value must look like a key as well.
_ASSIGNED = re.compile(
    rf"(?i)({_SECRET_NAME}[\"'\]]*[ \t]*[:=][ \t]*[\"']?)"
    r"(?:(?=[\w+/%-]*\d)[\w+/%-]{16,}=*)"
    rf"|([?&](?:[\w-]*(?:{_SECRET_NAME}|signature)|key|sig)=)[\w.~%+/=-]{{8,}}"
    rf"|({_PLAINLY_SECRET}[\"'\]]*[ \t]*[:=][ \t]*[\"'])[^\s\"']{{6,}}(?=[\"'])"
    rf"|(^.?(?:export )?[ \t]*\w*{_PLAINLY_SECRET}(?:=|: ))[^\s\"'(\[{{$]{{6,}}(?=\r?$)",
    re.MULTILINE,
)
_SECRET_OPTION = re.compile(rf"(?i)-[\w-]*{_SECRET_NAME}")
_SECRET_VARIABLE = re.compile(rf"(?i)(?:{_SECRET_NAME}|_key|_pat|_pass|_auth)$")
_SHORTEST_SECRET = 8
# Programs read these, and a variable such as CACHE_KEY may hold one of them by chance.
_EXACT = frozenset(
    {"id", "suite", "name", "source", "revision", "dtype", "hash", "commit", "kind"}
    | {"status", "change", "disposition", "expect"}
)


class Redactor:
    """Knows the common forms of credential, and the values of the secret-looking variables."""

    def __init__(self, environment: Mapping[str, str] = os.environ) -> None:
        values = (value for name, value in environment.items() if _SECRET_VARIABLE.search(name))
        long_enough = (each for each in map(str.strip, values) if len(each) >= _SHORTEST_SECRET)
        self.known = sorted(long_enough, key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self.known:
            text = text.replace(secret, WITHHELD)
        text = _CREDENTIALS.sub(WITHHELD, text)
        return _ASSIGNED.sub(lambda found: found[found.lastindex or 0] + WITHHELD, text)

    def arguments(self, arguments: Sequence[str]) -> list[str]:
        def redacted(before: str, argument: str) -> str:
            name, equals, _ = argument.partition("=")
            if equals and _SECRET_OPTION.fullmatch(name):
                return f"{name}={WITHHELD}"
            is_value = _SECRET_OPTION.fullmatch(before) and not argument.startswith("--")
            return WITHHELD if is_value else self.text(argument)

        return list(map(redacted, ["", *arguments], arguments))

    def json(self, value: Any) -> Any:
        """Ids, hashes and verdicts stay. A check's `details` may hold anything under any key."""
        text = cache(self.text)  # thousands of labels share their reasons and scope

        def clean(value: Any, exact: Collection[str], key: str = "") -> Any:
            if isinstance(value, dict):
                exact = () if key == "details" else exact
                return {key: clean(each, exact, key) for key, each in value.items()}
            if isinstance(value, list):
                return [clean(each, exact) for each in value]
            return text(value) if isinstance(value, str) and key not in exact else value

        return clean(value, _EXACT)


def is_secret_file(path: str) -> bool:
    *folders, name = PurePosixPath(path.lower()).parts
    # A Python file or a folder called `token` or `credentials` is usually code.
    named = not name.endswith(".py") and any(fnmatch(name, each) for each in _SECRET_FILES)
    return named or bool({".ssh", ".aws", ".secrets", "secrets"} & set(folders))
