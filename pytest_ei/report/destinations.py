"""Writes the views of a record where the user asked, for a run and for `ei report` alike."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_ei.errors import ClaimError
from pytest_ei.files.writing import write_whole

HTML = (".html", ".htm")
MARKDOWN = (".md", ".markdown", "")


@contextmanager
def writing(option: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # From the number, which is all that `write_whole` keeps of the system's own error.
        cause = os.strerror(error.errno) if error.errno else error
        raise ClaimError(
            f"{option}: cannot write {path} ({cause}); free some space, or name another place"
        ) from None


def check_file(option: str, path: Path, suffixes: tuple[str, ...]) -> None:
    """An option whose value was forgotten takes the next argument, which may be a claim."""
    with writing(option, path):
        if path.is_dir():
            raise ClaimError(f"{option}: {path} is a folder; name a file")
        if path.exists() and path.suffix.lower() not in suffixes:
            raise ClaimError(
                f"{option}: {path} exists and is another kind of file, so it was left alone; "
                f"name a {suffixes[0]} file"
            )
        if path.exists():
            path.open("a").close()
        else:
            check_folder(option, path.parent)


def check_folder(option: str, path: Path) -> None:
    """Whether a file could be written in it. Nothing is left behind."""
    with writing(option, path):
        nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
        if not nearest.is_dir():
            raise ClaimError(f"{option}: {nearest} is a file; name a folder")
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as trial:
            trial.write(b"\n")


def write_html(option: str, path: Path, page: str) -> None:
    with writing(option, path):
        write_whole(path, page)


def append_markdown(option: str, path: Path, text: str) -> None:
    with writing(option, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        gap = "\n" if path.exists() and path.stat().st_size else ""
        with path.open("a", encoding="utf-8") as file:
            file.write(gap + text)
