"""How covers 0 and 1 describe the user's code. Lock files hold its hashes, so it never changes.

It must give what it gave on Python 3.11. Every cover also uses it for an activation source, and for
a list or dict in a kind of the user's.
"""

from __future__ import annotations

import ast
import functools
import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePath
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import yaml

from pytest_ei.files.imports import describe_file, imported_files, is_users_file
from pytest_ei.frozen import Frozen
from pytest_ei.registration.code_digest import is_generated, source_of, written_names


def describe_code(value: Any, seen: frozenset[int] = frozenset(), cover: int = 1) -> Any:
    """A function's source, with the helpers, constants and closed-over values that it names."""
    if value is None or isinstance(value, str | int | float):
        return value
    if id(value) in seen:
        return "itself"
    inner = functools.partial(describe_code, seen=seen | {id(value)}, cover=cover)
    if isinstance(value, Mapping):
        return {str(key): inner(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [inner(each) for each in value]
    if isinstance(value, set | frozenset):
        return sorted(str(inner(each)) for each in value)
    if isinstance(value, functools.partial):
        return inner([value.func, value.args, value.keywords])
    if inspect.ismethod(value):
        return inner([value.__func__, value.__self__])
    if inspect.isfunction(value) and is_users_file(value.__code__.co_filename):
        return _function(value, inner)
    if inspect.ismodule(value):
        return describe_file(Path(value.__file__ or "")) if _is_users(value) else value.__name__
    if inspect.isclass(value):
        if not _is_users(value):
            return value.__name__
        return [source_of(value), inner([list(_methods(value)), value.__bases__])]
    if hasattr(value, "__wrapped__"):
        return inner(value.__wrapped__)
    return _object(value, inner, cover)


def _methods(kind: type) -> Iterator[FunctionType]:
    """The functions that Python 3.11 kept in a class. Later ones add some, and wrap others."""
    for name, member in list(vars(kind).items()):  # pydantic adds some as they are read
        function = getattr(member, "__func__", None)
        if name == "_generate_next_value_" or getattr(function, "__name__", "") == "_proto_hook":
            member = function or member
        if inspect.isfunction(member) and name != "__replace__" and not is_generated(name, member):
            yield member


def _object(value: Any, inner: Callable[[Any], Any], cover: int) -> Any:
    if hasattr(value, "tolist"):
        return hashlib.sha256(repr(value.tolist()).encode()).hexdigest()
    if isinstance(value, PurePath):
        file = Path(value)
        return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else file.name
    if hasattr(value, "state_dict"):
        return inner([type(value), value.state_dict()])
    if isinstance(value, SimpleNamespace) or _is_users(type(value)):
        slots = [getattr(value, name, None) for name in getattr(value, "__slots__", ())]
        return inner([type(value), slots, getattr(value, "__dict__", None)])
    if inspect.isroutine(value):
        return value.__name__
    # A library's own object counts by its printed form, unless that holds an address.
    printed = _printed_form(value, cover)
    return type(value).__name__ if " at 0x" in printed else printed


def _is_users(definition: Any) -> bool:
    try:
        return is_users_file(inspect.getfile(definition))
    except (TypeError, OSError):
        return getattr(definition, "__module__", None) == "__main__"


def _function(function: FunctionType, inner: Callable[[Any], Any]) -> list[Any]:
    code = function.__code__
    source = source_of(code)
    tree = ast.parse(source)
    cells = (cell.cell_contents for cell in function.__closure__ or ())
    names = _names(code) | set(inspect.signature(function).parameters)
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    used |= dict(zip(code.co_freevars, cells, strict=True))
    # What the function fills as it runs, such as a cache, is its result and not its input.
    filled = written_names(tree)
    inputs = {
        name: used[name]
        for name in sorted(used)
        if name not in filled or inspect.ismodule(used[name])
    }
    marks = [[mark.args, mark.kwargs] for mark in getattr(function, "pytestmark", ())]
    imports = [describe_file(each) for each in imported_files(tree, Path(code.co_filename))]
    return [source, imports, inner([inputs, function.__defaults__, function.__kwdefaults__, marks])]


def _names(code: CodeType) -> set[str]:
    nested = (_names(each) for each in code.co_consts if inspect.iscode(each))
    # pytest's assertion rewriting adds names that begin with "@".
    return {name for name in code.co_names if name.isidentifier()}.union(*nested)


def _printed_form(value: Any, cover: int) -> str:
    """A part of a claim is printed with the keys that it had then, whatever it has gained since."""
    if isinstance(value, tuple) and type(value).__repr__ is tuple.__repr__:
        inside = ", ".join(_printed_form(each, cover) for each in value)
        return f"({inside},)" if len(value) == 1 else f"({inside})"
    if not isinstance(value, Frozen) or (name := type(value).__name__) not in _keys(cover):
        return repr(value)
    stated = value.model_fields_set - {"cache_own_code"}
    given = {key: _printed_form(each, cover) for key, each in value if key in stated}
    keys = _keys(cover)[name] | given
    return f"{name}({', '.join(f'{key}={each}' for key, each in keys.items())})"


@functools.cache
def _keys(cover: int) -> dict[str, dict[str, str | None]]:
    by_cover = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
    return by_cover[1] | by_cover[cover]
