"""Where a claim's files are looked for, and how they are read and written."""

from __future__ import annotations

import difflib
import gzip
import io
import json
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pytest_ei.errors import ClaimError

_FENCED = re.compile(r"(\s*)```\w*[ \t]*(\n.*\n)```\s*", re.DOTALL)


class WriteError(OSError, ClaimError):
    """A file could not be written. As a ClaimError, it is shown without a traceback."""


@dataclass(frozen=True)
class Paths:
    """Resolves a relative path in a claim or suite: from its `folder`, then the project's `root`.

    One is made when the claim or suite is loaded, and goes to everything that opens its files.
    """

    folder: Path
    root: Path

    def look_for(self, name: str | Path) -> Path | None:
        """The file or folder of that name, if there is one."""
        return next(filter(os.path.exists, self._candidates(name)), None)

    def pin(self, name: str) -> Path | None:
        """The file in `models/` that defines the model or dictionary of that name."""
        return self.look_for(f"models/{name}.yaml") or self.look_for(f"models/{name}.yml")

    def find(self, name: str | Path) -> Path:
        """The file of that name, which must exist."""
        if (found := self.look_for(name)) is None:
            bases = " and ".join(dict.fromkeys(map(str, (self.folder, self.root))))
            raise ClaimError(f"{name}: no such file; looked in {bases}{self._near_miss(name)}")
        if not found.is_file():
            raise ClaimError(f"{name}: {found} is not a file; if it is a folder, name a file in it")
        return found

    def _candidates(self, name: str | Path) -> list[Path]:
        return [base / os.path.expanduser(name) for base in (self.folder, self.root)]

    def _near_miss(self, name: str | Path) -> str:
        meant = Path(str(name).replace("\\", "/"))
        folders = filter(os.path.isdir, self._candidates(meant.parent))
        names = {each.name.casefold(): each.name for path in folders for each in path.glob("*")}
        close = difflib.get_close_matches(meant.name.casefold()[:255], names, n=1, cutoff=0.8)
        return f". Did you mean {(meant.parent / names[close[0]]).as_posix()}?" if close else ""


def read_text(path: Path, limit: int) -> str:
    """UTF-8, or the UTF-16 that Excel and PowerShell write, with each line ending as a newline."""
    try:
        with (gzip.open if path.suffix.casefold() == ".gz" else open)(path, "rb") as file:
            content = file.read(limit + 1) if path.stat().st_size <= limit else None
        if content is None or len(content) > limit:
            raise ClaimError(
                f"{path.name}: the file is larger than the limit of {limit >> 20} MiB; "
                "split it into smaller files"
            )
        if content.startswith(b"version https://git-lfs."):
            raise ClaimError(
                f"{path.name}: the file is only a Git LFS pointer to its content; "
                "run `git lfs pull` to download that"
            )
        return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ClaimError(
            f"{path.name}: line {line} is not {error.encoding.upper()}; save as UTF-8"
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ClaimError(
            f"{path.name}: this is not a whole gzip file ({error}); download it again, "
            "or remove `.gz` from its name if it is not compressed"
        ) from None
    except OSError as error:
        raise ClaimError(f"{path}: the file cannot be read ({error.strerror})") from None


def unfenced(text: str) -> str:
    """Without the code fence that comes along from a chat or a README. Lines keep their numbers."""
    return match[1] + match[2] if (match := _FENCED.fullmatch(text)) else text


@contextmanager
def writing(path: Path) -> Iterator[None]:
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
            with writing(path):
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
            with writing(real):
                draft.replace(real)
