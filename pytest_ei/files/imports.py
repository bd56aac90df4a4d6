"""Runs a file of the user's, which may import the files beside it.

They are read afresh, and not through `sys.path`. There an edit would go unseen, and one
project's `helpers.py` would stand in for another's.
"""

from __future__ import annotations

import builtins
import hashlib
import importlib.util
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_ei.registration.code_digest import is_users_file


def run_file(file: Path) -> ModuleType:
    module = ModuleType(file.stem)
    _Importer(file.parent).run(file, module)
    return module


class _Importer:
    """Stands in for `__import__` in these files, so it also serves imports within a function."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.modules: dict[Path, ModuleType] = {}
        self.beside: dict[str, bool] = {}

    def run(self, file: Path, module: ModuleType) -> None:
        module.__file__ = str(file)
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self}
        # Compiled afresh, as bytecode cached within the same second could be stale.
        exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(module))

    def __call__(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level and globals:
            base = Path(globals["__file__"]).parents[level - 1]
        elif self._is_beside(top):
            base = self.folder
        else:
            return builtins.__import__(name, globals, locals, fromlist or (), level)
        place, module = base, self._module(base) if level else None
        for part in filter(None, name.split(".")):
            place /= part
            parent, module = module, self._module(place)
            if parent and not hasattr(parent, part):
                setattr(parent, part, module)
        assert module is not None
        for part in fromlist or ():
            if not hasattr(module, part) and _source(place / part):
                setattr(module, part, self._module(place / part))
        return module if fromlist else self._module(base / top)

    def _is_beside(self, name: str) -> bool:
        if name not in self.beside:
            place = self.folder / name
            self.beside[name] = bool(_source(place) or place.is_dir()) and not _is_installed(place)
        return self.beside[name]

    def _module(self, place: Path) -> ModuleType:
        if place in self.modules:
            return self.modules[place]
        if not (file := _source(place)):
            if not place.is_dir():
                raise ModuleNotFoundError(f"there is no {place}.py", name=place.name)
            self.modules[place] = folder = ModuleType(place.name)
            folder.__file__ = str(place)  # by which registration knows it for the user's own
            return folder
        # `inspect` and `dataclasses` look a class's module up by name, so it has one of its own.
        name = f"{place.name}_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
        self.modules[place] = sys.modules[name] = module = ModuleType(name)
        try:
            self.run(file, module)
        except BaseException:
            del self.modules[place]
            raise
        return module


def _source(place: Path) -> Path | None:
    return next(filter(Path.is_file, (place / "__init__.py", Path(f"{place}.py"))), None)


def _is_installed(place: Path) -> bool:
    """Whether its name is a library's, or it is a package that Python imports as it is."""
    if place.name in sys.stdlib_module_names:
        return True
    try:
        spec = importlib.util.find_spec(place.name)
    except ValueError:  # a module that was made by hand, and has no spec
        return True
    if spec is None:
        return False
    if (file := _source(place)) is None:  # a mere folder comes last
        return True
    if spec.origin is None:
        return False
    return not is_users_file(spec.origin) or Path(spec.origin) == file == place / "__init__.py"
