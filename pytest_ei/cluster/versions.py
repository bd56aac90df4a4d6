"""Tells whether two machines hold the same claim, without opening its model."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import Any

from pytest_ei.spec.base import Frozen
from pytest_ei.spec.fingerprint import digest
from pytest_ei.spec.functions import FunctionName
from pytest_ei.spec.lock import LOCK_NAME
from pytest_ei.spec.paths import Paths


class Versions:
    """Every shard asks this of every claim, so unlike registration it hashes no weights."""

    def __init__(self) -> None:
        self._files: dict[Path, str | None] = {}

    def of(self, spec: Frozen, file: Path | None, paths: Paths) -> str:
        pins = [
            pin for base in (paths.folder, paths.root) for pin in sorted(base.glob("models/*.yaml"))
        ]
        files = [self._file(each) for each in (file, paths.folder / LOCK_NAME, *pins)]
        return digest([self._value(spec, paths), files])

    def _value(self, value: Any, paths: Paths) -> Any:
        if isinstance(value, Frozen):
            return {name: self._value(each, paths) for name, each in value}
        if isinstance(value, tuple):
            return [self._value(each, paths) for each in value]
        if isinstance(value, Path):
            return self._file(paths.look_for(value))
        if isinstance(value, FunctionName):
            file, _, name = value.rpartition(":")
            return [self._file(paths.look_for(file)), name]
        if isinstance(value, str) and value.endswith((".yaml", ".yml")):  # such as a taxonomy
            return self._file(paths.look_for(value))
        if isinstance(value, str):
            return None if os.path.isabs(value) else value  # each machine has its own checkout
        return value if isinstance(value, int | float) else None

    def _file(self, path: Path | None) -> str | None:
        if path is None or not path.is_file():
            return None
        if path not in self._files:
            with path.open("rb") as file:
                self._files[path] = hashlib.file_digest(file, "sha256").hexdigest()
        return self._files[path]
