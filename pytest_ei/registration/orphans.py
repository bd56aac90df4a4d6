"""Which entries of a lock file have lost their claim. Nothing is imported to find out."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pytest_ei.registration.lock_file import LOCK_NAME, Lock
from pytest_ei.spec.claims.claim import named_claims
from pytest_ei.spec.claims.located import project_root

_FILE = re.compile(r".*?\.(?:ya?ml|py)(?=::|\Z)", re.IGNORECASE | re.DOTALL)
_VARIABLE = re.compile(r"[^\W\d]\w*(?=-|::|\Z)")
_NOT_THE_PROJECTS = ("__pycache__", "node_modules", "site-packages")


def id_of(key: str, folder: Path, root: Path) -> str:
    """The id of the claim that a folder's lock file knows by this key."""
    if not (file := _FILE.match(key)):
        return key  # from a notebook
    return Path(os.path.relpath(folder / file[0], root)).as_posix() + key[file.end() :]


def orphans(lock: Lock) -> list[str]:
    """Only those that are surely gone: a notebook's claim, for one, cannot be looked for."""
    files = set(os.listdir(lock.folder)) if lock.claims else set()
    modules: dict[str, _Module] = {}
    gone = []
    for key in lock.claims:
        if not (match := _FILE.match(key)):
            continue
        file, name = match[0], key[match.end() + 2 :]
        if name and file not in modules:
            modules[file] = _Module(lock.folder / file)
        if file not in files or (name and modules[file].has_lost(name)):
            gone.append(key)
    return gone


def folders_with_locks(top: Path) -> Iterator[Path]:
    """At or below `top`, without hidden folders, installed packages and other projects."""
    project = project_root(top)
    for folder, inside, files in os.walk(top):
        inside[:] = sorted(n for n in inside if n[0] != "." and n not in _NOT_THE_PROJECTS)
        if "pyvenv.cfg" in files:
            inside.clear()
        if LOCK_NAME in files and project_root(Path(folder)) == project:
            yield Path(folder)


class _Module:
    def __init__(self, file: Path) -> None:
        self.file = file

    def has_lost(self, name: str) -> bool:
        # A claim that has no variable is known by its statement, which code may put together.
        if not (variable := _VARIABLE.match(name)) or self._tree is None or name in self._texts:
            return False
        if variable[0] not in self._variables:
            return not {"*", "globals"} & self._variables
        value = self._loaded.get(variable[0])
        return value is not None and not isinstance(value, type) and name not in self._claims

    @cached_property
    def _tree(self) -> ast.Module | None:
        with suppress(OSError, SyntaxError, ValueError):
            return ast.parse(self.file.read_bytes())
        return None

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return list(ast.walk(self._tree)) if self._tree else []

    @cached_property
    def _texts(self) -> set[object]:
        calls = (node for node in self._nodes if isinstance(node, ast.Call))
        given = (
            argument
            for call in calls
            for argument in (*call.args[:1], *(k.value for k in call.keywords if k.arg == "claim"))
        )
        return {each.value for each in given if isinstance(each, ast.Constant)}

    @cached_property
    def _variables(self) -> set[str]:
        """Those of the top level, and any sign that it gets more in ways that cannot be read."""
        found = {"globals" for node in self._nodes if getattr(node, "id", None) == "globals"}
        found.update(n for node in self._nodes if isinstance(node, ast.Global) for n in node.names)
        pending: list[ast.AST] = [self._tree] if self._tree else []
        while pending:
            match node := pending.pop():
                case ast.Name(ctx=ast.Store()):
                    found.add(node.id)
                case ast.alias():
                    found.add(node.asname or node.name)
                case ast.ClassDef():
                    found.add(node.name)
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    pass
                case _:
                    pending.extend(ast.iter_child_nodes(node))
        return found

    @cached_property
    def _loaded(self) -> dict[str, Any]:
        """Its variables if it has been imported: only they show what a list or dict holds."""
        # A script that is still running may not have made its later claims.
        names = (n for n in list(sys.modules) if n.endswith(self.file.stem) and n != "__main__")
        scopes = (getattr(sys.modules[name], "__dict__", {}) for name in names)
        return next((each for each in scopes if each.get("__file__") == str(self.file)), {})

    @cached_property
    def _claims(self) -> set[str]:
        scope = self._loaded
        return {key for name in scope for key, _ in named_claims(name, scope[name], scope)}
