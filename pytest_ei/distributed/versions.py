"""Tells whether two machines hold the same claim, without opening its model."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from pytest_ei.files.digests import digest, file_digest
from pytest_ei.files.functions import FunctionName
from pytest_ei.files.paths import Paths
from pytest_ei.frozen import Frozen
from pytest_ei.registration.lock_file import LOCK_NAME
from pytest_ei.registration.manifest import Input, Role, manifest


def version_of(spec: Frozen, paths: Paths, *files: Path | None) -> str:
    """Every shard asks this of every claim, so unlike registration it hashes no weights."""
    folders = (base / "models" for base in (paths.folder, paths.root))
    pins = [pin for folder in folders for pin in sorted(folder.glob("*.y*ml"))]
    contents = [_content(each) for each in (*files, paths.folder / LOCK_NAME, *pins)]
    return digest([[_stated(each, paths) for each in manifest(spec).walk()], contents])


def _stated(given: Input, paths: Paths) -> Any:
    """Without full paths and objects, which differ between machines."""
    value = given.value
    match given.role:
        case Role.SECTION | Role.LIST:
            return list(given.parts)
        case Role.FILE:
            return _content(paths.look_for(value))
        case Role.FUNCTION if isinstance(value, FunctionName):
            file, _, name = value.rpartition(":")
            return [_content(paths.look_for(file)), name]
        case Role.MODEL | Role.COMPARED_MODEL | Role.DICTIONARY:
            where = getattr(value, "source", value)
            if isinstance(where, Path):
                return _content(paths.look_for(where))
            if isinstance(where, str) and not os.path.isabs(where):
                return [where, _content(paths.pin(where))]
        case Role.VALUE if isinstance(value, str | int | float | tuple):
            return _portable(value)
    return None


def _portable(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_portable, value))
    return None if isinstance(value, str) and os.path.isabs(value) else value


def _content(path: Path | None) -> str | None:
    return file_digest(path) if path and path.is_file() else None
