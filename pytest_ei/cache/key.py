"""What the cache's key holds of each input of a claim or suite."""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from pytest_ei.cache.isolation import Uncacheable, mark_models_stale
from pytest_ei.cache.trained import trained_name
from pytest_ei.errors import ClaimError
from pytest_ei.files.functions import FunctionName, loaded
from pytest_ei.files.imports import describe_file
from pytest_ei.files.paths import Paths
from pytest_ei.registration.code_digest import describe_values
from pytest_ei.registration.manifest import Input, Role, manifest
from pytest_ei.registration.own_changes import Entries, Read, as_given
from pytest_ei.registration.weights import folder_digest, weights_digest
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.labels.suite import Suite
from pytest_ei.spec.models.dictionary import Dictionary, folder_of, resolve_dictionary
from pytest_ei.spec.models.model import Model, checkpoint_of, resolve_model
from pytest_ei.spec.models.override import Override

_WEIGHTS = (".safetensors", ".bin")
_MOST_BYTES_READ = 256 << 20
_stamps_seen: dict[Path, list[Any]] = {}


class KeyBuilder:
    """Describes inputs as JSON, or raises `Uncacheable`, and notes the files that it has read.

    A `CacheNamespace` makes one when it opens and another before each write, and compares the two.
    Unlike the lock's hashes it counts names and row order, since a finding shows them.
    """

    def __init__(self) -> None:
        # Any write changes a file's stamp, even one that is undone.
        self.stamps: dict[Path, tuple[int, ...]] = {}
        self.trained: set[str] = set()  # the names of dictionaries that are trained on first use
        self._checkpoints: list[str] = []

    def spec(self, spec: Claim | Suite, paths: Paths) -> list[Any]:
        root = manifest(spec)
        own = [each.own_code for each in root.walk() if each.own_code is not None]
        if own and not spec.cache_own_code:
            raise Uncacheable(
                f"it runs your own code, `{getattr(own[0], '__name__', own[0])}`; if that reads no "
                "file, clock or random number, add the key `cache_own_code: true`"
            )
        return [self._input(root, paths), [self._code(each, paths) for each in own]]

    def model(self, named: str | Model, paths: Paths) -> list[Any]:
        given: Any = named.source if isinstance(named, Model) else named
        is_in_memory = not isinstance(given, str | Path)
        if is_in_memory and not _is_built_in(given):
            raise Uncacheable(
                "a model in memory may carry hooks or other state; save it, and name its folder"
            )
        self._watch_pin(named, paths)
        try:
            model = resolve_model(named, paths)
        except ClaimError:
            if named in self._checkpoints:  # described with the model that lists it
                return [named]
            raise
        self._checkpoints += model.checkpoints
        if is_in_memory:
            where = [given.__module__, given.__name__]
        else:
            where = [str(given), *self._stored(model, by_content=True)]
        checkpoints = [self._checkpoint(named, each, paths) for each in model.checkpoints]
        settings = model.model_dump(exclude={"source", "tokenizer"})
        return [where, settings, weights_digest(model), checkpoints]

    def override(self, override: Override | None, paths: Paths) -> list[Any]:
        if override is None:
            return []
        model = override.model.but(checkpoints=())
        return [self.model(model, paths), sorted(model.model_fields_set), override.refit]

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

    def _input(self, given: Input, paths: Paths) -> Any:
        value = given.value
        match given.role:
            case Role.SECTION:
                # A default that is written out may act otherwise, as `controls` does.
                stated = sorted(value.model_fields_set & given.parts.keys())
                parts = {key: self._input(part, paths) for key, part in given.parts.items()}
                return [type(value).__name__, stated, parts]
            case Role.LIST:
                return [self._input(part, paths) for part in given.parts.values()]
            case Role.MODEL | Role.COMPARED_MODEL:
                return self.model(value, paths)
            case Role.DICTIONARY:
                return self._dictionary(value, paths)
            case Role.FILE:
                return [Path(value).as_posix(), self.file(paths.find(value))]
            case Role.FUNCTION:  # its code is described with the rest of the user's
                return [value if isinstance(value, str) else getattr(value, "__name__", None)]
            case _ if isinstance(value, re.Pattern):
                return [repr(value.pattern), value.flags]
            case _:
                return describe_values(value)

    def _code(self, code: Any, paths: Paths) -> list[Any]:
        """As the lock describes it, from its source, which may be newer than what was imported."""
        whole_file = []  # which shows what the lock leaves out, such as the order of a dict
        if isinstance(code, FunctionName) and self.watch(
            file := paths.find(code.rpartition(":")[0])
        ):
            whole_file = describe_file(file)
        imported: set[str] = set()

        def look(holder: Any, read: Read) -> Entries:
            if isinstance(holder, FunctionType):
                imported.add(json.dumps(_compiled(holder.__code__)))
            return as_given(holder, read)

        return [describe_values(loaded(code, paths), look), sorted(imported), whole_file]

    def _watch_pin(self, named: object, paths: Paths) -> None:
        if isinstance(named, str) and (pin := paths.pin(named)):
            self.watch(pin)

    def _stored(self, model: Model, *, by_content: bool) -> list[Any]:
        if model.tokenizer is not None:
            raise Uncacheable("its `tokenizer` is in memory; save that in the model's folder")
        if isinstance(model.source, Path) and model.source.is_dir():
            return self._folder(model.source, by_content=by_content)
        if type(model.source) is str and re.fullmatch(r"[0-9a-f]{40}", model.revision or ""):
            return [model.source, model.revision]
        raise Uncacheable("its model is neither a hub commit nor a folder")

    def _checkpoint(self, model: str | Model, name: str, paths: Paths) -> list[Any] | None:
        """A model may list many that no check loads, so their weights are not read."""
        try:
            return self._stored(checkpoint_of(model, name, paths), by_content=False)
        except ClaimError:
            return None  # a check that loads it crashes, and is not kept

    def _dictionary(self, named: str | Dictionary, paths: Paths) -> list[Any]:
        self._watch_pin(named, paths)
        spec, paths = resolve_dictionary(named, paths)
        described = [str(named), spec.model_dump(mode="json", exclude={"train"})]
        if spec.train:
            self.trained.add(trained_name(spec.train, paths))
            return [*described, self._input(manifest(spec.train), paths)]
        if (folder := folder_of(spec, paths)) is None:
            raise Uncacheable(
                f"the SAELens release `{spec.source}` is not pinned to a commit; "
                "give its hub repository or a folder as `source`"
            )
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
        raise Uncacheable(
            f"the folder `{folder.name}` takes weights from elsewhere, as an adapter does; "
            "save the whole model in one folder"
        )


def _compiled(code: CodeType) -> list[Any]:
    constants = [
        _compiled(each) if isinstance(each, CodeType) else describe_values(each)
        for each in code.co_consts
    ]
    return [code.co_code.hex(), code.co_names, constants]


def _is_built_in(source: Any) -> bool:
    """A function at the top level of this package, such as the rotation lab's."""
    if not isinstance(source, FunctionType) or not source.__module__.startswith("pytest_ei."):
        return False
    return getattr(sys.modules[source.__module__], source.__name__, None) is source
