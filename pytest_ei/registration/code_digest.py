"""The user's code with every value that it reads, as text that its layout does not change."""

from __future__ import annotations

import ast
import dis
import functools
import hashlib
import inspect
import json
import sys
import textwrap
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import Path, PurePath
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from pytest_ei.errors import ClaimError
from pytest_ei.files.digests import file_digest
from pytest_ei.files.imports import describe_file, imported_files, is_users_file
from pytest_ei.frozen import Frozen
from pytest_ei.registration.manifest import NOT_INPUTS
from pytest_ei.registration.own_changes import Entries, Look, as_given, note_if_a_cache

_OUR_FIXTURES = {"activations", "ei_setup", "load_model", "model"}
_MUTATORS = {"add", "append", "extend", "setdefault", "update"}
_WEIGHTS = ("_modules", "_parameters", "_buffers")
# What libraries keep on the user's classes and functions, and may change with their version.
_BOOKKEEPING = {"_abc_impl", "_is_protocol", "ei_claims", "model_config", "pytestmark"}


def describe_values(value: Any, look: Look = as_given) -> Any:
    return _Walk(look).describe(value)


def is_users_class(kind: type) -> bool:
    # A class from `FILE.py:NAME` has no module, or the name of another's.
    module = sys.modules.get(kind.__module__)
    if module is None or kind.__module__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return bool(file and is_users_file(file)) or any(map(_is_users_function, vars(kind).values()))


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
            f"the source of `{name}` cannot be read, so the claim cannot be hashed; "
            "define it in a file"
        ) from None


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


def is_generated(name: str, member: Any) -> bool:
    """Python keeps annotations in a function, and `dataclass` writes methods with no source."""
    if name in ("__annotate__", "__annotate_func__"):
        return True
    inner = inspect.unwrap(member) if isinstance(member, FunctionType | staticmethod) else None
    return isinstance(inner, FunctionType) and inner.__code__.co_filename == "<string>"


class _Walk:
    """Describes one value with all that it reaches. What can change is read through `look`."""

    def __init__(self, look: Look) -> None:
        self.look = look
        self.within: set[int] = set()

    def describe(self, value: Any) -> Any:
        if value is None or type(value) in (str, int, float, bool):
            return value
        if id(value) in self.within:
            return "itself"
        self.within.add(id(value))
        try:
            return self._describe(value)
        finally:
            self.within.remove(id(value))

    def _describe(self, value: Any) -> Any:
        if isinstance(value, type):
            return self._class(value) if is_users_class(value) else value.__name__
        if isinstance(value, ModuleType):
            return describe_file(file) if (file := _users_file(value)) else value.__name__
        if isinstance(value, Frozen):
            return [self.describe(type(value)), self._named(_stated(value))]
        if isinstance(value, Enum):
            return [self.describe(type(value)), value.name, self.describe(value.value)]
        if _is_users_function(value):
            return self._function(value)
        if (inside := _wrapped(value)) is not None:
            return list(map(self.describe, inside))
        if is_users_class(type(value)) or isinstance(value, SimpleNamespace):
            attributes = self._named(self.look(value, _attributes))
            return [self.describe(type(value)), attributes, self._contents(value)]
        contents = self._contents(value)
        return self._library_object(value) if contents is None else contents

    def _contents(self, value: Any) -> Any:
        """None, unless it is a container or an array."""
        if isinstance(value, Mapping):
            pairs = self.look(value, dict).items()
            entries = sorted(([*map(self.describe, pair)] for pair in pairs), key=json.dumps)
            default = value.default_factory if isinstance(value, defaultdict) else None
            return {"entries": entries, "default": self.describe(default)}
        if isinstance(value, list | tuple | deque):
            return [self.describe(each) for _, each in sorted(self.look(value, _indexed).items())]
        if isinstance(value, set | frozenset):
            return sorted(map(self.describe, self.look(value, _members)), key=json.dumps)
        if isinstance(value, str | int | float):
            return str(value)
        return self.look(value, _array) if hasattr(value, "tolist") else None

    def _library_object(self, value: Any) -> Any:
        if isinstance(value, PurePath):
            return file_digest(Path(value)) if Path(value).is_file() else value.name
        if inspect.isroutine(value) or inspect.isdatadescriptor(value):
            return getattr(value, "__name__", None)
        if hasattr(value, "get_params"):  # scikit-learn prints nothing of what it has fitted
            return [type(value).__name__, self._named(self.look(value, _public_attributes))]
        if hasattr(value, "state_dict") and hasattr(value, "_parameters"):
            return [type(value).__name__, [self.describe(vars(value)[key]) for key in _WEIGHTS]]
        return self.look(value, _summary)

    def _named(self, entries: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.describe(each) for name, each in entries.items()}

    def _class(self, kind: type) -> list[Any]:
        own = {k: v for k, v in self.look(kind, _namespace).items() if not is_generated(k, v)}
        attributes = {
            name: each
            for name, each in own.items()
            if not _is_bookkeeping(name) or _is_users_function(each)
        }
        fields = own.get("__dataclass_fields__") or own.get("__pydantic_fields__") or {}
        defaults = {
            name: [fields[name].default, fields[name].default_factory]
            for name in (_annotated_names(kind) if fields else ())
            if name in fields
        }
        return [kind.__name__, *map(self.describe, (attributes, defaults, kind.__bases__))]

    def _function(self, function: FunctionType) -> list[Any]:
        tree = ast.parse(source_of(function.__code__))
        variables = self._variables(function)
        for name in written_names(tree) & variables.keys():
            note_if_a_cache(variables[name])
        attributes = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        inputs = {
            name: [self.describe(value), self._in_module(value, attributes)]
            for name, value in variables.items()
        }
        own = {k: v for k, v in self.look(function, _namespace).items() if not _is_bookkeeping(k)}
        marks = [
            [mark.name, mark.args, mark.kwargs] for mark in getattr(function, "pytestmark", ())
        ]
        imports = imported_files(tree, Path(function.__code__.co_filename))
        return [
            _without_its_claim(tree),
            [describe_file(each) for each in imports],
            inputs,
            self.describe([function.__defaults__, function.__kwdefaults__, marks, own]),
        ]

    def _variables(self, function: FunctionType) -> dict[str, Any]:
        code, scope = function.__code__, self.look(function.__globals__, dict)
        variables = {name: _imported(scope[name]) for name in _globals_read(code) if name in scope}
        for name in inspect.signature(function).parameters:
            if hasattr(scope.get(name), "__wrapped__"):  # a fixture in the same module
                variables[name] = scope[name]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            variables[name] = self.look(cell, _cell).get("contents")
        return variables

    def _in_module(self, value: Any, names: set[str]) -> dict[str, Any]:
        """The values of a user's module under these names, which its code alone may not fix."""
        if not (isinstance(value, ModuleType) and _users_file(value)):
            return {}
        scope = self.look(vars(value), dict)
        read = {k: _imported(scope[k]) for k in names & scope.keys() if not _is_bookkeeping(k)}
        return {
            name: [self.describe(each), self._in_module(each, names - {name})]
            for name, each in read.items()
        }


def _without_its_claim(tree: ast.Module) -> str:
    """`@claim.check(...)` is hashed apart, and names a variable that may be renamed."""
    for function in tree.body:
        if isinstance(function, ast.FunctionDef):
            function.decorator_list = [
                each
                for each in function.decorator_list
                if not (isinstance(each, ast.Call) and getattr(each.func, "attr", "") == "check")
            ]
    return ast.unparse(tree)


def _globals_read(code: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        # pytest's assertion rewriting adds names that begin with "@".
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval.isidentifier():
            if not step.argval.startswith("__"):  # such as __file__, which a checkout decides
                yield step.argval
        elif inspect.iscode(step.argval):
            yield from _globals_read(step.argval)


def _wrapped(value: Any) -> list[Any] | None:
    """What a library's wrapper holds."""
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if inspect.isbuiltin(value) and not isinstance(value.__self__, ModuleType):
        return [value.__name__, value.__self__]  # such as TABLE.get
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if not is_users_class(type(value)) and hasattr(value, "__wrapped__"):
        fixture = getattr(value, "_fixture_function_marker", None)
        return [value.__wrapped__, getattr(fixture, "params", None)]
    return None


def _users_file(module: ModuleType) -> Path | None:
    file = vars(module).get("__file__")
    return Path(file) if file and is_users_file(file) else None


def _is_users_function(value: Any) -> bool:
    return isinstance(value, FunctionType) and is_users_file(value.__code__.co_filename)


def _annotated_names(kind: type) -> list[str]:
    """An annotation may name what is not defined, so none is evaluated."""
    if sys.version_info < (3, 14):
        return list(inspect.get_annotations(kind))
    from annotationlib import Format, get_annotations

    return list(get_annotations(kind, format=Format.STRING))


def _imported(value: Any) -> Any:
    """A `lazy import` leaves a stand-in in its module until the name is first used."""
    if type(value).__name__ == "lazy_import":
        with suppress(ImportError):
            return value.resolve()
    return value


def _is_bookkeeping(name: str) -> bool:
    return name in _BOOKKEEPING or (name.startswith("_") and name.endswith("_"))


def _stated(spec: Frozen) -> dict[str, Any]:
    fields, given = type(spec).model_fields, spec.model_fields_set.difference(NOT_INPUTS)
    return {
        name: each.name if isinstance(each, Path) else each  # which only its claim can find
        for name, each in spec
        if name in given and each is not fields[name].default
    }


def _indexed(sequence: Any) -> Entries:
    return dict(enumerate(sequence))


def _members(members: Any) -> Entries:
    return dict.fromkeys(members)


def _namespace(holder: Any) -> Entries:
    return dict(vars(holder))


def _cell(cell: CellType) -> Entries:
    with suppress(ValueError):
        return {"contents": cell.cell_contents}
    return {}


def _attributes(value: Any) -> Entries:
    slots = (vars(kind).items() for kind in type(value).__mro__)
    names = (name for each in slots for name, slot in each if inspect.ismemberdescriptor(slot))
    found = {name: getattr(value, name, None) for name in names} | getattr(value, "__dict__", {})
    if "_parameters" in found:  # a torch module's hooks vary with the version of torch
        found = {k: v for k, v in found.items() if not (k.startswith("_") and "_hook" in k)}
    return {name: each for name, each in found.items() if not name.startswith("__")}


def _public_attributes(value: Any) -> Entries:
    return {name: each for name, each in vars(value).items() if not name.startswith("_")}


def _array(array: Any) -> Entries:
    labels = list(map(repr, array.index)) if hasattr(array, "iloc") else None
    if hasattr(array, "detach"):
        tensor = array.detach().cpu().to_dense()
        # NumPy has no bfloat16.
        is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
        array = (tensor.float() if is_narrow else tensor).numpy()
    is_numeric = hasattr(array, "tobytes") and hasattr(array, "dtype") and not array.dtype.hasobject
    content = array.tobytes() if is_numeric else repr([labels, array.tolist()]).encode()
    return {"array": f"{getattr(array, 'shape', '')} {hashlib.sha256(content).hexdigest()}"}


def _summary(value: Any) -> Entries:
    """A library's own object counts by its printed form, unless that holds an address."""
    if hasattr(value, "iloc"):  # a DataFrame prints only its first and last rows
        return {"table": value.to_csv()}
    if hasattr(value, "get_vocab"):
        return {"vocabulary": repr(sorted(value.get_vocab().items()))}
    if hasattr(value, "state_dict"):
        return {"state": json.dumps(describe_values(value.state_dict()))}
    printed = repr(value)
    return {"printed": type(value).__name__ if " at 0x" in printed else printed}
