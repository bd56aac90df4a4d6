"""The user's Python files: which they are, what they import, and how one is run."""

from __future__ import annotations

import ast
import builtins
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

_INSTALLED = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parents[1]),
    "<frozen",
)


def is_users_file(file: str) -> bool:
    return not file.startswith(_INSTALLED)


def describe_file(file: Path, seen: frozenset[Path] = frozenset()) -> list[Any]:
    """A module's code, and that of the user's modules which it imports."""
    if file in seen or file.suffix != ".py":
        return []
    tree, code = _parsed(file.read_bytes())
    return [code, *(describe_file(each, seen | {file}) for each in imported_files(tree, file))]


@lru_cache(maxsize=256)
def _parsed(source: bytes) -> tuple[ast.Module, str]:
    """With its code free of comments and layout. Every key of the cache asks for the same files."""
    return (tree := ast.parse(source)), ast.unparse(tree)


def imported_files(tree: ast.AST, file: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        package = getattr(node, "module", None) or ""
        members = (f"{package}.{each.name}".strip(".") for each in node.names)
        for name in dict.fromkeys([package, *members]):
            folders = list(file.parents)
            with suppress(ImportError, ValueError):
                if (spec := importlib.util.find_spec(name.partition(".")[0])) and spec.origin:
                    folders += Path(spec.origin).parents[:2]
            endings = [name.replace(".", "/") + end for end in (".py", "/__init__.py") if name]
            found = next((f / end for f in folders for end in endings if (f / end).is_file()), None)
            if found and is_users_file(str(found)):
                yield found


def run_file(file: Path) -> ModuleType:
    """The files beside it are read afresh too, and not through `sys.path`.

    There an edit would go unseen, and one project's `helpers.py` would stand in for another's.
    """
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
