"""A suite of published labels, and the file that lists them."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, model_validator

from pytest_ei.errors import ClaimError
from pytest_ei.spec.base import Frozen, OneOrMore, Text
from pytest_ei.spec.data import DataLike
from pytest_ei.spec.dictionary import DictionaryLike
from pytest_ei.spec.functions import Function
from pytest_ei.spec.items import Row, category, row_of
from pytest_ei.spec.model import Model, ModelLike
from pytest_ei.spec.paths import Paths
from pytest_ei.spec.tables import column_key, read_records

MAX_LABELS = 200_000
# Rows that differ in one of these columns label different dictionaries.
_SOURCES = ("layer", "component", "modelid")
_PREFIXED_INDEX = re.compile(r"(.*[a-z].*)/(\d+)", re.IGNORECASE)
_EMBEDDER = Model(
    source="sentence-transformers/all-MiniLM-L6-v2",
    revision="1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
)


class LabelColumns(Frozen):
    index: Text = "index"
    description: Text = "description"


class Meaning(Frozen):
    """Asks for each label to be tested on `data` that it was not written from."""

    data: DataLike
    auroc: Annotated[float, Field(gt=0.5, lt=1)] = 0.7
    matters: PositiveFloat = 0.01  # nats of KL
    judge: Function | None = None  # (description, texts) -> a score for each text
    embedder: ModelLike = _EMBEDDER


def _pairs(value: Any) -> Any:
    if not isinstance(value, Mapping | tuple):
        raise ValueError("write columns and their values, as {component: resid}")
    return tuple(dict(value).items())


_Choice = tuple[Text, Annotated[tuple[Text, ...], OneOrMore]]


class Suite(Frozen):
    """Published labels, each guarded against a change in the feature that it describes."""

    labels: Path
    model: ModelLike
    data: DataLike
    dictionary: DictionaryLike | None = None
    neurons: NonNegativeInt | None = None  # the layer
    directions: Path | None = None  # [labels, width], at `site`
    site: Text | None = None
    columns: LabelColumns = LabelColumns()
    layer: Text | None = None  # the one to take from an export of several
    where: Annotated[tuple[_Choice, ...], BeforeValidator(_pairs)] = ()  # the rows to take
    outputs: bool = True
    meaning: Meaning | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [self.dictionary, self.neurons, self.directions].count(None) != 2:
            raise ValueError("give exactly one of `dictionary`, `neurons` and `directions`")
        if (self.directions is None) != (self.site is None):
            raise ValueError("`directions` and `site` go together")
        return self


@dataclass(frozen=True)
class Label:
    index: int
    description: str
    name: str  # its test's: the index, numbered on if the latent has several labels


def load_labels(suite: Suite, paths: Paths) -> list[Label]:
    name, columns = suite.labels.as_posix(), suite.columns
    records = read_records(paths.find(suite.labels), name, {column_key(columns.index)}, prose=True)
    rows = [row for number, record in records if (row := row_of(name, number, record))]
    rows = _chosen([_unprefixed(row, columns.index) for row in rows], suite)
    if not 0 < len(rows) <= MAX_LABELS:
        raise ClaimError(f"{name}: holds {len(rows)} labels; a suite takes 1 to {MAX_LABELS}")
    pairs = dict.fromkeys(
        (_index(row, columns.index), " ".join(str(row.need(columns.description)).split()))
        for row in _described(rows, columns.description)
    )
    labels, seen = [], Counter[int]()
    for index, description in sorted(pairs):
        seen[index] += 1
        labels.append(Label(index, description, f"{index}" + f"-{seen[index]}" * (seen[index] > 1)))
    return labels


def _unprefixed(row: Row, column: str) -> Row:
    """An index such as `resid_5/3036` names its own layer."""
    if not (match := _PREFIXED_INDEX.fullmatch(str(row.get(column)).strip()[:200])):
        return row
    return Row(row.source, row.number, {**row, "layer": match[1], column_key(column): match[2]})


def _chosen(rows: list[Row], suite: Suite) -> list[Row]:
    """The rows of one dictionary."""
    choices = {column_key(column): values for column, values in suite.where}
    if suite.layer is not None:
        choices["layer"] = (suite.layer,)
    name = suite.labels.as_posix()
    for column, values in choices.items():
        wanted, found = set(map(category, values)), _values(rows, column)
        rows = [row for row in rows if column in row and category(row[column]) in wanted]
        if not rows:
            hint = f"it is one of: {', '.join(found[:12])}" if found else "check the column's name"
            raise ClaimError(f"{name}: no label has `{column}` {' or '.join(values)}; {hint}")
    for column in _SOURCES:
        if column not in choices and len(found := _values(rows, column)) > 1:
            key = f"layer: {found[0]}" if column == "layer" else f"where: {{{column}: {found[0]}}}"
            raise ClaimError(
                f"{name}: holds several {column}s ({', '.join(found[:12])}); choose, as `{key}`"
            )
    return rows


def _values(rows: list[Row], column: str) -> list[str]:
    return sorted(set(map(category, {str(row[column]) for row in rows if column in row})))


def _described(rows: list[Row], column: str) -> list[Row]:
    """Exports list features that nobody has labelled. Those claim nothing, so they are left out."""
    described = [row for row in rows if _has_text(row.get(column))]
    if not described:
        raise rows[0].error(
            f"no `{column}`, here or in any row; name its column under `columns` "
            f"(this row has: {', '.join(rows[0])})"
        )
    if blank := [str(row.number) for row in rows if not _has_text(row.get(column))]:
        warnings.warn(
            f"{rows[0].source}: {len(blank)} of {len(rows)} rows have no `{column}` and are not "
            f"guarded: row {', '.join(blank[:5])}{', ...' * (len(blank) > 5)}",
            stacklevel=1,
        )
    return described


def _has_text(cell: Any) -> bool:
    is_nan = cell != cell  # which pandas writes for a blank
    return cell is not None and not is_nan and bool(str(cell).strip())


def _index(row: Row, column: str) -> int:
    text, written = row.category(column), str(row[column]).strip()
    if re.fullmatch(r"[1-9]\d{0,2}\.000", written):
        raise row.error(f"`{column}` is {written}; write {text} or {text}000")
    if not re.fullmatch(r"\d{1,12}", text) or written.isalpha():
        raise row.error(f"`{column}` is {row[column]!r:.40}; write a whole number from 0")
    return int(text)
