"""Fills the templates. In HTML and in Markdown, every value is escaped unless it is marked safe."""

from __future__ import annotations

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pytest_ei.report import labels, limits, markdown, terminal

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def environment(*, html: bool) -> Environment:
    made = Environment(
        loader=PackageLoader(__package__),
        autoescape=html,
        finalize=_printable if html else _in_markdown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    made.globals |= {
        "describe": terminal.describe,
        "outcome": terminal.outcome,
        "scope": terminal.scope,
        "steps": markdown.steps,
        "suites": markdown.suites,
        "labels": labels,
        "limits": limits,
    }
    return made


def _printable(value: Any) -> Any:
    if not isinstance(value, str) or not _UNPRINTABLE.search(value):
        return value
    printable = _UNPRINTABLE.sub("\ufffd", value)
    return Markup(printable) if isinstance(value, Markup) else printable


def _in_markdown(value: Any) -> str:
    return value if isinstance(value, Markup) else markdown.escape(str(value))
