"""Where a claim's items come from, and what their columns are called."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    PlainValidator,
    StringConstraints,
    field_validator,
    model_validator,
)

from pytest_ei.frozen import AnyCase, Frozen, Text
from pytest_ei.spec.data.templates import columns_in, is_template
from pytest_ei.verdict import strict_json

AnswerForm = Literal["text", "words", "ids", "id_sets"]


def _name_or_template(text: str) -> str:
    """A template keeps the spaces around it."""
    if not all(column.strip() for column in columns_in(text)):
        raise ValueError(
            "a column's name is missing; give one, or in a template one in each pair of braces, "
            "as {subject}"
        )
    return text if is_template(text) else text.strip()


_Column = Annotated[str, AfterValidator(_name_or_template)]


class Columns(Frozen):
    """For each column that the tool reads, the file's own name or a template over its names."""

    prompt: _Column | None = None
    messages: _Column | None = None
    counterfactual: _Column | None = None
    answer: _Column | None = None
    foil: _Column | None = None
    label: _Column | None = None

    def named(self) -> dict[str, str]:
        return {role: name for role, name in self if name is not None}


class Fill(Frozen):
    """The column whose text stands for the `{}` in a prompt, and in a counterfactual."""

    positional = "prompt"

    prompt: Text
    counterfactual: Text | None = None

    def named(self) -> dict[str, str]:
        return {"prompt": self.prompt, "counterfactual": self.counterfactual or self.prompt}


def _span(value: Any) -> str | tuple[int, int] | None:
    if value is None or isinstance(value, str):
        return value
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("write [start, stop] in tokens, or the name of a column")
    return int(value[0]), int(value[1])


class Data(Frozen):
    """Where items come from, a file or rows, and how to read them.

    With neither `path` nor `rows`, it stands for the claim's own data, with these changes.
    """

    positional = "path"

    path: Path | None = None
    rows: tuple[str, ...] | None = None  # each as JSON, so that the claim stays hashable
    under: Text | None = None
    columns: Columns = Columns()
    fill: Annotated[Fill, BeforeValidator(Fill.parse)] | None = None
    answers_as: Annotated[AnswerForm, AnyCase] | None = None
    answer_separator: Annotated[str, StringConstraints(min_length=1)] | None = None
    unit: Text | None = None
    span: Annotated[str | tuple[int, int] | None, PlainValidator(_span)] = None
    joined: bool = False

    def __init__(self, source: Any = None, /, **keys: Any) -> None:
        if source is not None:
            keys["path" if isinstance(source, str | Path) else "rows"] = source
        super().__init__(**keys)

    @field_validator("rows", mode="before")
    @classmethod
    def _freeze(cls, rows: Any) -> tuple[str, ...] | None:
        if rows is None or isinstance(rows, _FrozenRows):
            return rows
        if hasattr(rows, "to_dict") and hasattr(rows, "iloc"):
            rows = rows.to_dict("records")
        if isinstance(rows, str | Mapping) or not hasattr(rows, "__iter__"):
            raise ValueError("give a list of rows, each a prompt or a mapping of columns")
        mappings = (row if isinstance(row, Mapping) else {"prompt": row} for row in rows)
        return tuple(json.dumps(strict_json(row)) for row in mappings)

    @field_validator("rows")
    @classmethod
    def _mark(cls, rows: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return None if rows is None else _FrozenRows(rows)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path is not None and self.rows is not None:
            raise ValueError("give `path` or `rows`, not both")
        if self.joined and self.answers_as == "words":
            raise ValueError("`answers_as: words` adds a space and `joined` means none; keep one")
        return self

    @property
    def has_source(self) -> bool:
        return self.path is not None or self.rows is not None

    @property
    def name(self) -> str:
        return "the given rows" if self.path is None else self.path.as_posix()

    def over(self, base: Data | None) -> Data:
        """Itself if it has a source, and otherwise `base` with these changes."""
        if self.has_source or base is None:
            return self
        changes = {name: getattr(self, name) for name in self.model_fields_set - {"path", "rows"}}
        return base.but(**changes | {"columns": base.columns.named() | self.columns.named()})


class _FrozenRows(tuple[str, ...]):
    """Rows that are JSON already, so that a copy of the data does not encode them again."""


DataLike = Annotated[Data, BeforeValidator(Data.parse)]
