"""The hash of a value, and of a file's content."""

from __future__ import annotations

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    """The file is read again only once its size or its times have changed."""
    status = path.stat()
    return _content_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@cache
def _content_digest(path: Path, *_stamps: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
