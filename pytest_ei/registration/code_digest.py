"""The user's code as text that changes when its behaviour can, and not with its layout.

`describe_code` is what covers 0 and 1 hash, so it must return what it did on Python 3.11. Claims
are now registered with `values_read`, which sees more.
"""

from __future__ import annotations

import ast
import functools
import hashlib
import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePath
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

from pytest_ei.errors import ClaimError
from pytest_ei.files.imports import describe_file, imported_files
from pytest_ei.files.imports import is_users_file as is_users_file
from pytest_ei.registration.first_keys import printed_form

_OUR_FIXTURES = {"activations", "ei_setup", "load_model", "model"}
_MUTATORS = {"add", "append", "extend", "setdefault", "update"}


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
    for name, member in vars(kind).items():
        function = getattr(member, "__func__", None)
        if name == "_generate_next_value_" or getattr(function, "__name__", "") == "_proto_hook":
            member = function or member
        if inspect.isfunction(member) and name != "__replace__" and not is_generated(name, member):
            yield member


def is_generated(name: str, member: Any) -> bool:
    """Python keeps annotations in a function, and `dataclass` writes methods with no source."""
    if name in ("__annotate__", "__annotate_func__"):
        return True
    inner = inspect.unwrap(member) if isinstance(member, FunctionType | staticmethod) else None
    return isinstance(inner, FunctionType) and inner.__code__.co_filename == "<string>"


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
    printed = printed_form(value, cover)
    return type(value).__name__ if " at 0x" in printed else printed


def describe_fixtures(function: Any, folder: Path, root: Path) -> list[Any]:
    """Every conftest file above a check that asks for a fixture other than the tool's own."""
    marks = (mark for mark in getattr(function, "pytestmark", ()) if mark.name == "parametrize")
    given = {name for mark in marks for name in str(mark.args[0]).replace(",", " ").split()}
    if not set(inspect.signature(function).parameters) - _OUR_FIXTURES - given:
        return []
    files = (
        each / "conftest.py" for each in (folder, *folder.parents) if each.is_relative_to(root)
    )
    return [describe_file(file) for file in files if file.is_file()]


def _is_users(definition: Any) -> bool:
    try:
        return is_users_file(inspect.getfile(definition))
    except (TypeError, OSError):
        return getattr(definition, "__module__", None) == "__main__"


def source_of(definition: Any) -> str:
    try:
        lines, first = inspect.getsourcelines(definition)
        if getattr(definition, "co_name", None) != "<lambda>":
            # Indented under a statement, as dedenting would alter a multi-line string.
            block: Any = ast.parse(f"if 1:\n{textwrap.indent(''.join(lines), ' ')}").body[0]
            return ast.unparse(block.body[0])
        whole = ast.walk(ast.parse("".join(inspect.findsource(definition)[0])))
        lambdas = (n for n in whole if isinstance(n, ast.Lambda) and n.lineno == first)
        return "\n".join(map(ast.unparse, lambdas))
    except (OSError, TypeError, SyntaxError):
        name = getattr(definition, "co_name", None) or definition.__name__
        raise ClaimError(
            f"the source of `{name}` cannot be read, so it has no hash; define it in a file"
        ) from None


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


def written_names(tree: ast.AST) -> set[str]:
    written = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Global | ast.Nonlocal):
            written |= set(node.names)
        stores = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        mutates = isinstance(node, ast.Attribute) and node.attr in _MUTATORS
        if (stores or mutates) and isinstance(owner := getattr(node, "value", None), ast.Name):
            written.add(owner.id)
    return written


def _names(code: CodeType) -> set[str]:
    nested = (_names(each) for each in code.co_consts if inspect.iscode(each))
    # pytest's assertion rewriting adds names that begin with "@".
    return {name for name in code.co_names if name.isidentifier()}.union(*nested)
