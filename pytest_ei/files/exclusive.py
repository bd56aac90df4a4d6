"""Keeps other processes from writing a file between our reading it and writing it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import SoftFileLock, Timeout

from pytest_ei.errors import ClaimError
from pytest_ei.files.paths import writing

_PATIENCE_SECONDS = 60


@contextmanager
def alone_with(*paths: Path) -> Iterator[None]:
    """Lock the files, by a marker beside each that is removed at the end."""
    with ExitStack() as held:
        for path in paths:
            marker = path.with_name(f".{path.name}.busy")
            with writing(path):
                try:
                    held.enter_context(SoftFileLock(marker, timeout=_PATIENCE_SECONDS))
                except Timeout:
                    raise ClaimError(
                        f"another process is updating {path}; wait for it to end, "
                        f"or if none is running, delete {marker}"
                    ) from None
        yield
