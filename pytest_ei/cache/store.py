"""Entries on disk: whole or absent, checksummed, and bounded in size."""

from __future__ import annotations

import hashlib
import math
import os
import secrets
from contextlib import suppress
from pathlib import Path

from pytest_ei.errors import ClaimError
from pytest_ei.files.paths import cache_folder

_FORMAT = b"pytest-ei cache 1"
_DEFAULT_MB = 1024
_BLOCK = 4096  # what the smallest file takes on disk
# How much this process may still write under a folder and bound, before it looks at the total.
_allowance: dict[tuple[Path, int], int] = {}


def bound() -> int:
    """In bytes."""
    given = os.environ.get("EI_CACHE_MB") or _DEFAULT_MB
    with suppress(ValueError):
        if 0 <= (megabytes := float(given)) < math.inf:
            return int(megabytes * 1e6)
    raise ClaimError(f"EI_CACHE_MB is {given!r}; give a number of megabytes, such as 500")


def read(key: str) -> bytes | None:
    """None if the entry is absent, damaged or of another format."""
    file = _file(key)
    try:
        head, _, payload = file.read_bytes().partition(b"\n")
    except OSError:
        return None
    if head != _head(key, payload):
        return None
    with suppress(OSError):
        os.utime(file)
    return payload


def write(key: str, payload: bytes) -> None:
    """Keep the entry if it fits the bound. A folder that is read-only or full is no fault."""
    file, head, most = _file(key), _head(key, payload), bound()
    if (size := _on_disk(len(head) + 1 + len(payload))) > most:
        return
    # Not named by process id, which machines that share the folder may have in common.
    draft = file.with_stem(f"{key}.{secrets.token_hex(8)}")
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        _evict_for(size, most)
        try:
            draft.write_bytes(b"\n".join([head, payload]))
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)


def entries() -> list[tuple[Path, int]]:
    """With their sizes, the least recently used first. A killed writer's draft is one of them."""
    found = []
    for file in (cache_folder() / "results").glob("*.entry"):
        with suppress(FileNotFoundError):  # another process has just removed it
            found.append((file.stat(), file))
    found.sort(key=lambda each: each[0].st_mtime_ns)
    return [(file, _on_disk(status.st_size)) for status, file in found]


def _evict_for(size: int, most: int) -> None:
    where = cache_folder(), most
    if _allowance.get(where, 0) < size:
        _allowance[where] = max(size, most // 16)
        kept = entries()
        excess = sum(each for _, each in kept) + _allowance[where] - most
        for file, freed in kept:
            if excess <= 0:
                break
            file.unlink(missing_ok=True)
            excess -= freed
    _allowance[where] -= size


def _file(key: str) -> Path:
    return cache_folder() / "results" / f"{key}.entry"


def _head(key: str, payload: bytes) -> bytes:
    return b" ".join([_FORMAT, key.encode(), hashlib.sha256(payload).hexdigest().encode()])


def _on_disk(size: int) -> int:
    return math.ceil(size / _BLOCK) * _BLOCK
