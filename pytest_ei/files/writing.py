"""Replaces files in one step, and keeps other processes from writing them meanwhile."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import SoftFileLock, Timeout

from pytest_ei.errors import ClaimError

_LOCK_TIMEOUT_SECONDS = 60


class WriteError(OSError, ClaimError):
    """A file could not be written. As a ClaimError, it is shown without a traceback."""


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """An OSError inside names the user's file, and not the temporary file or lock beside it."""
    try:
        yield
    except ClaimError:
        raise
    except OSError as error:
        fault = WriteError(f"{path} could not be written: {error.strerror or error}")
        fault.errno = error.errno
        raise fault from None


def write_whole(path: Path, text: str) -> None:
    """Replace a file in one step, so that a fault leaves the old one intact."""
    write_together({path: text})


def write_together(texts: Mapping[Path, str]) -> None:
    """Replace several files, none until all are on the disk. Links and permissions stay."""
    with ExitStack() as cleanup:
        drafts = {}
        for path, text in texts.items():
            with _naming(path):
                if path.exists() and not path.is_file():  # such as /dev/stdout
                    path.write_text(text, encoding="utf-8", newline="\n")
                    continue
                real = Path(os.path.realpath(path))
                real.parent.mkdir(parents=True, exist_ok=True)
                drafts[real] = draft = real.with_name(f".ei-draft-{uuid.uuid4().hex}")
                cleanup.callback(draft.unlink, missing_ok=True)
                with draft.open("x", encoding="utf-8", newline="\n") as file:
                    if real.exists():
                        shutil.copymode(real, draft)
                    file.write(text)
                    file.flush()
                    os.fsync(file.fileno())
        for real, draft in drafts.items():
            with _naming(real):
                draft.replace(real)


@contextmanager
def locked(*paths: Path) -> Iterator[None]:
    """Lock the files, by a marker beside each that is removed at the end."""
    with ExitStack() as held:
        for path in paths:
            marker = path.with_name(f".{path.name}.busy")
            with _naming(path):
                try:
                    held.enter_context(SoftFileLock(marker, timeout=_LOCK_TIMEOUT_SECONDS))
                except Timeout:
                    raise ClaimError(
                        f"another process is updating {path}; wait for it to end, "
                        f"or if none is running, delete {marker}"
                    ) from None
        yield
