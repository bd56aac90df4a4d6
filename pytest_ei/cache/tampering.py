"""Whether this process may compute something other than its files say."""

from __future__ import annotations

import ast
import inspect
import operator
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

from pytest_ei.registration.code_digest import is_users_file

_CONSTANTS = re.compile(r"^([A-Z_][A-Z0-9_, ]*) = (.+)$", re.MULTILINE)
_INSTALLED = re.compile(r"\b(site|dist)-packages\b")
_found_clean: dict[str, list[Any]] = {}  # what each module held when it was last looked through


class Uncacheable(Exception):
    """No key can be shown to cover all that decides the result. Says why."""


@dataclass
class Loans:
    """The times that loaded models were open to code which no key covers."""

    open: int = 0
    ended: int = 0
    ended_before_loading: int = 0


LOANS = Loans()


@contextmanager
def lent_out() -> Iterator[None]:
    """Meanwhile the cache is shut. Afterwards no model loaded so far makes an entry."""
    LOANS.open += 1
    try:
        yield
    finally:
        LOANS.open -= 1
        LOANS.ended += 1


def require_untampered() -> None:
    if LOANS.open:
        raise Uncacheable("a model is lent to a test")
    if (torch := sys.modules.get("torch")) and _has_changed_arithmetic(torch):
        raise Uncacheable("torch has a global hook, autocast, or another default precision")
    for name, module in list(sys.modules.items()):
        if name.startswith("pytest_ei.") and (patched := _patched(module)):
            raise Uncacheable(f"{name}.{patched} has been replaced")


def _has_changed_arithmetic(torch: Any) -> bool:
    modules, backends = torch.nn.modules.module, torch.backends
    products = backends.cuda.matmul, backends.mkldnn.matmul
    return (
        torch.get_default_dtype() is not torch.float32
        or any(each.fp32_precision not in ("none", "ieee") for each in products)
        or any(map(torch.is_autocast_enabled, ("cpu", "cuda")))
        or bool(modules._global_forward_hooks or modules._global_forward_pre_hooks)
    )


def _patched(module: Any) -> str | None:
    names = dict(vars(module))
    for owner, kind in list(names.items()):
        if isinstance(kind, type) and kind.__module__ == module.__name__:
            names |= {f"{owner}.{name}": value for name, value in vars(kind).items()}
    known = _found_clean.get(module.__name__, [])
    if len(known) == len(names) and all(map(operator.is_, known, names.values())):
        return None
    written = _constants(module.__file__)
    changed = [name for name, value in written.items() if names.get(name, value) != value]
    if replaced := changed or [name for name, value in names.items() if _is_foreign(value)]:
        return replaced[0]
    _found_clean[module.__name__] = list(names.values())
    return None


@cache
def _constants(file: str) -> dict[str, Any]:
    """The numbers, texts and tuples that a module's source assigns."""
    found: dict[str, Any] = {}
    for left, right in _CONSTANTS.findall(Path(file).read_text(encoding="utf-8")):
        with suppress(ValueError, SyntaxError, TypeError):
            hash(value := ast.literal_eval(right))
            names = left.split(", ")
            found |= zip(names, value if len(names) > 1 else [value], strict=True)
    return found


def _is_foreign(value: Any) -> bool:
    """Whether it is a mock, or the user's own function, class or object."""
    if isinstance(value, partial):
        return _is_foreign(value.func)
    if isinstance(value, property):
        return _is_foreign(value.fget)
    if isinstance(value, MethodType | classmethod | staticmethod):
        return _is_foreign(value.__func__)
    if isinstance(value, FunctionType):
        home = value.__globals__
    else:
        kind = value if inspect.isclass(value) else type(value)
        home = getattr(sys.modules.get(kind.__module__), "__dict__", {})
    file = home.get("__file__")
    is_users = bool(file and is_users_file(file) and not _INSTALLED.search(file))
    return is_users or home.get("__name__") in ("__main__", "unittest.mock")
