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


def version_of(spec: Frozen, paths: Paths, *files: Path | None) -> str:
    """Every shard asks this of every claim, so unlike registration it hashes no weights."""
    folders = (base / "models" for base in (paths.folder, paths.root))
    pins = [pin for folder in folders for pin in sorted(folder.glob("*.y*ml"))]
    contents = [_content(each) for each in (*files, paths.folder / LOCK_NAME, *pins)]
    return digest([_value(spec, paths), contents])


def _value(value: Any, paths: Paths) -> Any:
    if isinstance(value, Frozen):
        return {name: _value(each, paths) for name, each in value}
    if isinstance(value, tuple):
        return [_value(each, paths) for each in value]
    if isinstance(value, Path):
        return _content(paths.look_for(value))
    if isinstance(value, FunctionName):
        file, _, name = value.rpartition(":")
        return [_content(paths.look_for(file)), name]
    if isinstance(value, str) and value.endswith((".yaml", ".yml")):  # such as a taxonomy
        return _content(paths.look_for(value))
    if isinstance(value, str):
        # Each machine has its own checkout. A name such as lab/model may be a pin's.
        return None if os.path.isabs(value) else [value, _content(paths.pin(value))]
    return value if isinstance(value, int | float) else None


def _content(path: Path | None) -> str | None:
    return file_digest(path) if path and path.is_file() else None
