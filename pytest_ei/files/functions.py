"""The user's own function: itself in Python, and `FILE.py:NAME` in YAML."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import PlainValidator

from pytest_ei.errors import ClaimError
from pytest_ei.files.imports import run_file
from pytest_ei.files.paths import Paths

UserFunction = Callable[..., Any]


class FunctionName(str):
    """`FILE.py:NAME` as a claim holds it. The file is run afresh each time that it is loaded."""

    def load(self, paths: Paths) -> UserFunction:
        file, _, name = self.rpartition(":")
        module = run_file(paths.find(file))
        if not callable(function := getattr(module, name, None)):
            raise ClaimError(f"{file}: defines no function `{name}`; add it, or correct the name")
        return function


def function_or_name(value: Any) -> UserFunction | FunctionName:
    if callable(value):
        return value
    if isinstance(value, str) and ".py:" in value:
        return FunctionName(value)
    raise ValueError("give a function, or FILE.py:NAME")


Function = Annotated[UserFunction | FunctionName, PlainValidator(function_or_name)]


def loaded(value: Any, paths: Paths) -> Any:
    return value.load(paths) if isinstance(value, FunctionName) else value
