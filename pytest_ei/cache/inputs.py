"""Describes a claim or suite with all that it names. What is not known here is not cached."""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
from enum import Enum
from pathlib import Path
from types import FunctionType
from typing import Any, get_args

from pytest_ei.cache.isolation import Uncacheable, mark_models_stale
from pytest_ei.cache.purity import describe_pure
from pytest_ei.cache.trained import trained_name
from pytest_ei.errors import ClaimError
from pytest_ei.files.functions import FunctionName
from pytest_ei.files.paths import Paths
from pytest_ei.frozen import Frozen
from pytest_ei.registration.code_digest import describe_file
from pytest_ei.registration.fingerprint import folder_digest, weights_digest
from pytest_ei.spec.models.dictionary import Dictionary, folder_of, resolve_dictionary
from pytest_ei.spec.models.model import Model, checkpoint_of, resolve_model

_STORED_KEYS = {"source", "revision", "dtype", "bos", "allow_pickle", "checkpoints"}
_WEIGHTS = (".safetensors", ".bin")
_MOST_BYTES_READ = 256 << 20
_FILE_NAME = re.compile(r".{1,200}\.\w+")
_stamps_seen: dict[Path, list[Any]] = {}


class Inputs:
    def __init__(self) -> None:
        # Any write changes a file's stamp, even one that is undone.
        self.stamps: dict[Path, tuple[int, ...]] = {}
        self.trained: set[str] = set()
        self._checkpoints: list[str] = []

    def describe(self, value: Any, paths: Paths, annotation: Any = None) -> Any:
        """`annotation` tells the name of a model or dictionary from other text."""
        if isinstance(value, FunctionName):
            self.watch(paths.find(value.rpartition(":")[0]))
            return [value, describe_pure(value.load(paths))]
        if isinstance(value, Enum):
            return repr(value)
        if isinstance(value, Model) or (isinstance(value, str) and _admits(annotation, Model)):
            return self.model(value, paths)
        if isinstance(value, Dictionary) or (
            isinstance(value, str) and _admits(annotation, Dictionary)
        ):
            return self._dictionary(value, paths)
        if isinstance(value, Frozen):
            return self._fields(value, paths)
        if isinstance(value, tuple):
            return [self.describe(each, paths, annotation) for each in value]
        if isinstance(value, Path):
            return [value.as_posix(), self.file(paths.find(value))]
        if isinstance(value, str):
            # Some text names a file, as a taxonomy's does.
            found = paths.look_for(value) if _FILE_NAME.fullmatch(value) else None
            return [value, self.file(found)] if found and found.is_file() else value
        if isinstance(value, list | dict):  # could hold names that the walk would not see
            raise Uncacheable(f"the claim holds a {type(value).__name__}")
        return [describe_pure(value)]

    def model(self, named: str | Model, paths: Paths) -> list[Any]:
        if isinstance(named, Model) and named.in_memory and not _is_built_in(named.source):
            raise Uncacheable("a model in memory may carry hooks or state that no key covers")
        self._watch_pin(named, paths)
        try:
            model = resolve_model(named, paths)
        except ClaimError:
            if named in self._checkpoints:  # described with the model that lists it
                return [named]
            raise
        self._checkpoints += model.checkpoints
        if isinstance(named, Model) and named.in_memory:
            stored: Any = [named.source.__module__, named.source.__name__]
        else:
            stored = self._stored(model, by_content=True)
        checkpoints = [self._checkpoint(named, each, paths) for each in model.checkpoints]
        written = self._fields(named, paths, "source") if isinstance(named, Model) else named
        said = str(named.source) if isinstance(named, Model) and not named.in_memory else None
        resolved = self._fields(model, paths, "source")
        return [written, said, resolved, stored, weights_digest(model), checkpoints]

    def options(self, options: Any) -> dict[str, str]:
        """Those of a run's options that can change a result, if only by rounding."""
        return {k: repr(v) for k, v in vars(options).items() if k not in ("progress", "cache")}

    def file(self, file: Path) -> str:
        self.watch(file)
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()

    def code_around(self, file: Path | None, paths: Paths) -> list[Any]:
        """The claim's module and each conftest.py above it, as they can change the libraries."""
        above = (f for f in (paths.folder, *paths.folder.parents) if f.is_relative_to(paths.root))
        files = [*filter(None, [file]), *(folder / "conftest.py" for folder in above)]
        return [describe_file(each) for each in files if self.watch(each)]

    def watch(self, file: Path) -> tuple[int, ...]:
        """Its stamp, which is empty if it does not exist."""
        self.stamps[file] = ()
        if file.exists():
            status = file.stat()
            self.stamps[file] = (
                status.st_ino,
                status.st_size,
                status.st_mtime_ns,
                status.st_ctime_ns,
            )
        return self.stamps[file]

    def _fields(self, spec: Frozen, paths: Paths, *skip: str) -> list[Any]:
        kind = type(spec)
        if not kind.__module__.startswith("pytest_ei."):
            raise Uncacheable(f"`{kind.__name__}` is your own kind, and may read anything")
        fields = {
            name: self.describe(getattr(spec, name), paths, field.annotation)
            for name, field in kind.model_fields.items()
            if name not in skip
        }
        return [kind.__module__, kind.__name__, sorted(spec.model_fields_set), fields]

    def _watch_pin(self, named: object, paths: Paths) -> None:
        if isinstance(named, str) and (pin := paths.pin(named)):
            self.watch(pin)

    def _stored(self, model: Model, *, by_content: bool) -> list[Any]:
        if others := model.model_dump(exclude=_STORED_KEYS, exclude_defaults=True):
            raise Uncacheable(f"no key covers a model's `{min(others)}`")
        if isinstance(model.source, Path) and model.source.is_dir():
            return self._folder(model.source, by_content=by_content)
        if type(model.source) is str and re.fullmatch(r"[0-9a-f]{40}", model.revision or ""):
            return [model.source, model.revision]
        raise Uncacheable("the subject is neither a hub commit nor a folder")

    def _checkpoint(self, model: str | Model, name: str, paths: Paths) -> list[Any] | None:
        """A model may list many that no check loads, so their weights are not read."""
        try:
            return self._stored(checkpoint_of(model, name, paths), by_content=False)
        except ClaimError:
            return None  # a check that loads it crashes, and is not kept

    def _dictionary(self, named: str | Dictionary, paths: Paths) -> list[Any]:
        self._watch_pin(named, paths)
        spec, paths = resolve_dictionary(named, paths)
        described = [str(named), str(spec.source), self._fields(spec, paths, "source")]
        if spec.train:
            self.trained.add(trained_name(spec.train, paths))
            return described
        if (folder := folder_of(spec, paths)) is None:
            raise Uncacheable(f"the SAELens release `{spec.source}` is not pinned to a commit")
        # A sparsify dictionary takes its context length from the training run's settings.
        stored = self._folder(folder, folder.parent / "config.json", by_content=True)
        return [*described, stored, folder_digest(folder)]

    def _folder(self, folder: Path, *beside: Path, by_content: bool) -> list[Any]:
        _require_self_contained(folder)
        listed = [*folder.iterdir(), *folder.glob("additional_chat_templates/*"), *beside]
        stamps = {file: self.watch(file) for file in sorted(listed) if file.is_file()}
        if _stamps_seen.setdefault(folder, [stamps]) != [stamps]:
            # What was loaded from it is known by its weights, and not by files such as a template.
            _stamps_seen[folder] = [stamps]
            mark_models_stale()

        def content(file: Path) -> Any:
            if by_content and file.suffix in _WEIGHTS:
                return None  # in the folder's digest, which is worked out once in a process
            is_read = by_content and file.stat().st_size <= _MOST_BYTES_READ
            return self.file(file) if is_read else stamps[file]

        return [folder.name, {os.path.relpath(file, folder): content(file) for file in stamps}]


def _require_self_contained(folder: Path) -> None:
    indices = (json.loads(each.read_bytes()) for each in folder.glob("*.index.json"))
    shards = {Path(name) for index in indices for name in index["weight_map"].values()}
    if (folder / "adapter_config.json").exists() or any(
        len(shard.parts) > 1 or shard.suffix not in _WEIGHTS for shard in shards
    ):
        raise Uncacheable(f"`{folder.name}` takes weights from elsewhere")


def _admits(annotation: Any, kind: type) -> bool:
    return annotation is kind or any(_admits(each, kind) for each in get_args(annotation))


def _is_built_in(source: Any) -> bool:
    """A function at the top level of this package, such as the rotation lab's."""
    if not isinstance(source, FunctionType) or not source.__module__.startswith("pytest_ei."):
        return False
    return getattr(sys.modules[source.__module__], source.__name__, None) is source
