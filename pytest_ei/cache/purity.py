"""Describes a function of the user's, if its arguments and constants alone decide its result.

It may name only what is listed here, so it has no way to a file, a clock or a random number.
"""

from __future__ import annotations

import dis
import re
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pytest_ei.cache.isolation import Uncacheable

_BUILTINS = "abs all any bool enumerate float int len list max min range round sorted str sum zip"
_MODULES = "math numpy re torch"
_ATTRIBUTES = """
    casefold count endswith find join lower lstrip partition replace rstrip split startswith strip
    upper get items keys values findall fullmatch group match search sub I IGNORECASE
    abs argmax double exp float indices item log log_softmax logsumexp max mean min norm sigmoid
    softmax sqrt std sum tolist topk
"""


def describe_pure(value: Any, depth: int = 0) -> Any:
    """From the code that will run, which a file edited since its import does not show."""
    inner, kind = partial(describe_pure, depth=depth + 1), type(value)
    if depth > 16:
        raise Uncacheable("a function of yours calls itself, or nests too deeply")
    if value is None or value is ... or kind in (bool, int, float, str, bytes, slice):
        return repr(value)
    if kind in (tuple, list):
        return [kind.__name__, *map(inner, value)]
    if kind in (set, frozenset):
        return [kind.__name__, sorted(str(inner(each)) for each in value)]
    if kind is dict:
        return ["dict", *map(inner, value.items())]
    if kind is re.Pattern:
        return ["pattern", repr(value.pattern), value.flags]
    if kind is ModuleType and value.__name__ in _MODULES.split():
        return ["module", value.__name__]
    if kind is partial:
        return ["partial", inner((value.func, value.args, value.keywords))]
    if kind is CodeType:
        counts = value.co_argcount, value.co_kwonlyargcount, value.co_flags
        names = value.co_names, value.co_varnames, value.co_freevars
        return [inner((value.co_code, value.co_exceptiontable, value.co_consts)), counts, names]
    if kind is FunctionType:
        named = {name: _global(value, name) for name in _globals(value.__code__)}
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        defaults = value.__defaults__, value.__kwdefaults__
        return [value.__name__, inner((value.__code__, named, cells, defaults, vars(value)))]
    raise _unlisted(getattr(value, "__name__", kind.__name__))


def _unlisted(name: str) -> Uncacheable:
    return Uncacheable(f"your code uses `{name}`, which may read what no key covers")


def _global(function: FunctionType, name: str) -> Any:
    if name in function.__globals__:
        return [function.__globals__[name]]
    if name in _BUILTINS.split():
        return None
    raise _unlisted(name)


def _globals(code: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        is_listed = (
            step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval in _ATTRIBUTES.split()
        )
        if step.opname == "LOAD_GLOBAL":
            yield step.argval
        elif step.opcode in dis.hasname and not is_listed:
            raise _unlisted(step.argval)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals(constant)
