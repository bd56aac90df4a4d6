"""Where a claim's files are looked for, and where the cache is kept."""

from __future__ import annotations

import difflib
import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from pytest_ei.errors import ClaimError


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


def cache_folder() -> Path:
    """`EI_CACHE`, or else the user's cache folder on this platform."""
    return Path(os.environ.get("EI_CACHE") or platformdirs.user_cache_dir("pytest-ei")).expanduser()
