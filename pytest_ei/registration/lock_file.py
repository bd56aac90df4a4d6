"""Reads and writes `ei.lock`: what was registered in a folder, and what was retired."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from pytest_ei.errors import ClaimError
from pytest_ei.files.text import one_line, read_text
from pytest_ei.files.writing import locked, write_together
from pytest_ei.frozen import describe_problem
from pytest_ei.registration.fingerprint import COVER
from pytest_ei.verdict import Disposition

LOCK_NAME = "ei.lock"
LOCK_VERSION = 1
_MAX_BYTES = 64 << 20

Entry = dict[str, Any]


class _Shape(BaseModel):
    """Only checks an entry. What is used and written back is the entry itself, whole."""

    model_config = ConfigDict(defer_build=True)


class _Amendment(_Shape):
    date: str
    reason: str
    changed: list[str]
    was: dict[str, Any] = {}


class _Entry(_Shape):
    hash: str
    expect: Disposition
    registered: str
    parts: dict[str, str]
    amendments: list[_Amendment]
    run_before: str | None = None
    earlier_names: list[str] = []


class _Retired(_Shape):
    name: str
    date: str
    reason: str
    entry: _Entry


class _File(_Shape):
    claims: dict[str, _Entry]
    retired: list[_Retired] = []


@dataclass
class Lock:
    """One folder's lock file. Runs get it from `read_lock`, and `ei register` from `editing`."""

    folder: Path
    claims: dict[str, Entry] = field(default_factory=dict)  # by `Located.key`
    retired: list[dict[str, Any]] = field(default_factory=list)

    @property
    def text(self) -> str:
        lock = {"version": LOCK_VERSION, "claims": dict(sorted(self.claims.items()))}
        if self.retired:
            lock["retired"] = self.retired
        text = json.dumps(lock, indent=2, ensure_ascii=False) + "\n"
        # A file name that is not UTF-8 is kept as JSON's own escapes.
        return text.encode(errors="backslashreplace").decode()


def cover_of(entry: Entry) -> int:
    return entry.get("cover", 1)


def lock_path(folder: Path) -> Path:
    return Path(os.path.realpath(folder / LOCK_NAME))


def read_lock(folder: Path) -> Lock:
    """Parsed once for as long as the file is untouched. It is shared, so change nothing in it."""
    if not (path := lock_path(folder)).exists():
        return Lock(folder)
    status = path.stat()
    return _parsed_once(
        folder, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    )


@lru_cache(maxsize=64)
def _parsed_once(folder: Path, *_stamps: int) -> Lock:
    return _parsed(folder)


@contextmanager
def editing(folders: Iterable[Path]) -> Iterator[dict[Path, Lock]]:
    """The locks by their paths. Those that are changed are written together, unless it raises."""
    by_path = dict(sorted((lock_path(folder), folder) for folder in set(folders)))
    with locked(*by_path):
        locks = {path: _parsed(folder) for path, folder in by_path.items()}
        before = {path: lock.text for path, lock in locks.items()}
        yield locks
        after = {path: lock.text for path, lock in locks.items()}
        write_together({path: text for path, text in after.items() if text != before[path]})


def _parsed(folder: Path) -> Lock:
    if not (path := lock_path(folder)).exists():
        return Lock(folder)
    text = read_text(path, _MAX_BYTES)
    if "\n<<<<<<< " in text:
        raise ClaimError(f"{path} holds a merge conflict; resolve it, keeping every amendment")
    try:
        lock = json.loads(text, object_pairs_hook=_each_key_once)
    except ClaimError as error:
        raise ClaimError(f"{path} {error}") from None
    except (ValueError, RecursionError) as error:
        raise _damaged(path, str(error)) from None
    if not isinstance(lock, dict) or not isinstance(lock.get("version"), int | float):
        raise _damaged(path, "it has no number for its `version`")
    if lock["version"] != LOCK_VERSION:
        raise ClaimError(
            f"{path} has format version {lock['version']}; upgrade pytest-ei to read it"
        )
    try:
        _File.model_validate(lock)
    except ValidationError as error:
        first = error.errors()[0]
        problem = "expected keys and values" if first["type"] == "model_type" else first["msg"]
        raise _damaged(path, describe_problem(first["loc"], problem)) from None
    entries = [*lock["claims"].values(), *(each["entry"] for each in lock.get("retired", ()))]
    if any(cover_of(entry) not in range(1, COVER + 1) for entry in entries):
        raise ClaimError(f"{path} holds hashes of a later release; upgrade pytest-ei to read it")
    return Lock(folder, lock["claims"], lock.get("retired", []))


def _damaged(path: Path, why: str) -> ClaimError:
    return ClaimError(f"{path} is damaged ({one_line(why)}); restore it from version control")


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise ClaimError(
                f"holds `{one_line(key)}` twice, as a merge can leave it; "
                "keep one, with the amendments of both"
            )
        found[key] = value
    return found
