"""Where trained dictionaries are kept. They are never evicted."""

from __future__ import annotations

import atexit
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from pytest_ei.files.digests import digest
from pytest_ei.files.paths import Paths, cache_folder
from pytest_ei.registration.fingerprint import recipe_digest
from pytest_ei.registration.weights import folder_digest
from pytest_ei.spec.models.dictionary import Recipe

# Raise this whenever the same recipe would train another dictionary.
_TRAINER_VERSION = 2
CHECKSUM = "checksum"


def dictionaries_folder() -> Path:
    return cache_folder() / "dictionaries"


@cache
def spare_folder() -> Path:
    """For as long as the process lives, if the cache cannot be written."""
    folder = Path(tempfile.mkdtemp(prefix="pytest-ei-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def trained_name(recipe: Recipe, paths: Paths) -> str:
    return digest([_TRAINER_VERSION, recipe_digest(recipe, paths)])


def find_trained(name: str) -> Path | None:
    spare = [spare_folder() / name] if spare_folder.cache_info().currsize else []
    return next(filter(_is_whole, [dictionaries_folder() / name, *spare]), None)


def _is_whole(folder: Path) -> bool:
    with suppress(OSError):
        return (folder / CHECKSUM).read_bytes() == folder_digest(folder).encode()
    return False
