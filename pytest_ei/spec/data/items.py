"""The rows of a data set, with the claim's column names applied."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import product
from typing import Any

from pytest_ei.errors import ClaimError
from pytest_ei.files.nested import EMPTY, column_key, field_at, leaves
from pytest_ei.files.paths import Paths
from pytest_ei.files.tables import TABLES, format_of, read_records
from pytest_ei.frozen import suggest
from pytest_ei.spec.data.answer_cells import ANSWER_COLUMNS, answer_cell, looks_like_ids
from pytest_ei.spec.data.declared import Data, Fill
from pytest_ei.spec.data.templates import (
    columns_in,
    filled,
    has_slot,
    is_template,
    rendered,
    subject_beside,
)

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#ERROR!")
_NO_VALUE = {"", "n/a", "nan", "inf", "-inf", "infinity", "-infinity"}
_NO_VALUE |= {each.casefold() for each in _SPREADSHEET_ERRORS}


@dataclass(frozen=True)
class Row(Mapping[str, Any]):
    """One item. Column names ignore case, dots reach into a cell, and an empty cell is absent."""

    source: str
    number: int
    cells: Mapping[str, Any]

    def __getitem__(self, column: str) -> Any:
        if (key := column_key(column)) in self.cells:
            return self.cells[key]
        if "." in key and (cell := field_at(self.cells, key)) is not None:
            return cell
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self.cells)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def from_table(self) -> bool:
        """Whether its cells are untyped text, which a spreadsheet may have rewritten."""
        return format_of(self.source) in TABLES

    def but(self, changes: Mapping[str, Any]) -> Row:
        return Row(self.source, self.number, {**self.cells, **changes}) if changes else self

    def error(self, message: str, kind: type[ClaimError] = ClaimError) -> ClaimError:
        return kind(f"{self.source}, row {self.number}: {message}")

    def need(self, column: str) -> Any:
        if column not in self:
            raise self.error(
                f"no `{column}`; fill it in, or name its column under `columns` "
                f"(this row has: {', '.join(name for name, _ in leaves(self.cells)):.300})"
            )
        if self[column] in _SPREADSHEET_ERRORS and self.from_table:
            raise self.error(
                f"`{column}` is {self[column]}: a spreadsheet took it for a formula; "
                "restore it, in a column formatted as text"
            )
        return self[column]

    def category(self, column: str) -> str:
        if (text := str(self.need(column)).strip().casefold()) in _NO_VALUE:
            raise self.error(f"`{column}` is {text}, which is no value; mend or remove the row")
        return category(text)


def category(cell: Any) -> str:
    """A label or unit, the same however its format or letter case spells it."""
    text = str(cell).strip().casefold()
    # Decimal would read the names 1_12 and 11_2 as one number.
    if "_" not in text:
        with suppress(ArithmeticError):
            return str(Decimal(text).normalize() + 0)
    return {"true": "1", "false": "0"}.get(text, text)


@dataclass(frozen=True)
class Items:
    name: str
    rows: tuple[Row, ...]
    unit: str | None = None
    span: str | tuple[int, int] | None = None
    joined: bool = False
    set_aside: int = 0  # how many more rows of the file went to discovery

    def __len__(self) -> int:
        return len(self.rows)

    def has(self, column: str) -> bool:
        return any(column in row for row in self.rows)

    def only(self, keep: Iterable[bool]) -> Items:
        return replace(self, rows=tuple(r for r, kept in zip(self.rows, keep, strict=True) if kept))

    def units(self) -> list[str] | None:
        return None if self.unit is None else [row.category(self.unit) for row in self.rows]

    def identities(self, columns: Iterable[str]) -> list[str]:
        """A key that is equal for rows that agree in these columns, padding aside."""
        names = list(columns)
        return [json.dumps([_unpadded(row.get(name)) for name in names]) for row in self.rows]

    def ties_to(self, other: Items, ties: Ties | None = None) -> list[set[str]]:
        """For each row, the texts and groups that it shares with any row of `other`."""
        ties = ties or Items.ties
        seen = {tie for row in ties(other) for tie in row}
        return [row & seen for row in ties(self)]

    def ties(self) -> list[set[str]]:
        """For each row, what binds it to others: its prompt, its counterfactual and its unit."""
        ties = [
            {
                json.dumps(_unpadded(row[text]))
                for text in ("prompt", "counterfactual")
                if text in row
            }
            for row in self.rows
        ]
        for tie, unit in zip(ties, self.units() or (), strict=False):
            tie.add(f"{self.unit} {unit}")
        return ties


Ties = Callable[[Items], list[set[str]]]


def _unpadded(cell: Any) -> Any:
    return cell.strip() if isinstance(cell, str) else cell


def load_items(data: Data, paths: Paths, like: Data | None = None) -> Items:
    """Read `data`. Another file is read as `like` is, where it has the same columns."""
    data = data.over(like)
    if not data.has_source:
        raise ClaimError("`data` needs a `path` or `rows`")
    like = like or Data()
    rows = _read(data, like, paths)
    own, fill = data.columns.named(), data.fill.named() if data.fill else {}
    for key, name in [*own.items(), ("unit", data.unit), *(("fill", n) for n in fill.values())]:
        if name is not None and (column := _missing(name, rows)):
            present = {each for row in rows[:100] for each, _ in leaves(row.cells)}
            raise ClaimError(
                f"{data.name}: no column `{column}` for `{key}`; {suggest(column, present)}"
            )
    roles = _usable(like.columns.named(), rows) | own
    unit = data.unit
    if unit is None and like.unit and not _missing(like.unit, rows):
        unit = like.unit
    prompt_name = roles.get("prompt", "prompt")
    for row, column in product(rows, columns_in(prompt_name)):
        row.need(column)
    rows = [_with_roles(row, roles) for row in rows]
    if len(rows) == 1 and _is_a_column(rows[0]["prompt"]):
        raise ClaimError(
            f"{data.name}: `prompt` holds a whole column; write one object for each row, "
            'as pandas does with to_json(orient="records")'
        )
    fill = fill or _usable(like.fill.named() if like.fill else {}, rows)
    if not fill and (subject := subject_beside(prompt_name, rows)):
        fill = Fill(prompt=subject).named()
    rows = _with_answers([_with_slots_filled(row, fill) for row in rows], roles, data, like)
    return Items(data.name, tuple(rows), unit, data.span, data.joined)


def _read(data: Data, like: Data, paths: Paths) -> list[Row]:
    records: Iterable[tuple[int, Any]]
    if data.path is None:
        records = enumerate(map(json.loads, data.rows or ()), 1)
    else:
        names = [data.columns.prompt] if data.columns.prompt else [like.columns.prompt, "prompt"]
        wanted = {column_key(column) for name in names if name for column in columns_in(name)}
        records = read_records(
            paths.find(data.path), data.name, wanted, under=data.under, perhaps_under=like.under
        )
    rows = [row for number, record in records if (row := row_of(data.name, number, record))]
    if not rows:
        raise ClaimError(f"{data.name}: holds no rows")
    return rows


def _missing(name: str, rows: list[Row]) -> str | None:
    """A column that this name or template needs, and that no row has."""
    absent = (each for each in columns_in(name) if not any(each in row for row in rows))
    return next(absent, None)


def _usable(names: Mapping[str, str], rows: list[Row]) -> dict[str, str]:
    return {role: name for role, name in names.items() if not _missing(name, rows)}


def _is_a_column(cell: Any) -> bool:
    return isinstance(cell, dict) or (isinstance(cell, list) and isinstance(cell[0], str))


def row_of(source: str, number: int, record: Any) -> Row:
    if not isinstance(record, dict):
        raise ClaimError(f'{source}, row {number}: write an object, as {{"prompt": "..."}}')
    if len({column_key(key) for key in record}) < len(record):
        raise ClaimError(f"{source}, row {number}: two keys differ only in case; rename one")
    cells = {column_key(key): cell for key, cell in record.items() if cell not in EMPTY}
    return Row(source, number, cells)


def _with_roles(row: Row, roles: Mapping[str, str]) -> Row:
    cells = {column: cell for column, cell in row.cells.items() if column not in roles}
    for role, name in roles.items():
        if is_template(name):
            cells[role] = rendered(name, row)
        elif name in row:
            cells[role] = row[name]
    return Row(row.source, row.number, cells)


def _with_slots_filled(row: Row, fill: Mapping[str, str]) -> Row:
    return row.but({key: filled(row, key, by) for key, by in fill.items() if has_slot(row, key)})


def _with_answers(rows: list[Row], roles: Mapping[str, str], data: Data, like: Data) -> list[Row]:
    form, separator = data.answers_as, data.answer_separator
    if roles.get("answer") == like.columns.answer:
        form, separator = form or like.answers_as, separator or like.answer_separator
    elif like.answers_as == "words":  # which changes no answer that has its space
        form = form or "words"
    if form == "words" and data.joined:
        form = None
    for role in ANSWER_COLUMNS if form is None and rows[0].from_table else ():
        if looks_like_ids(name := roles.get(role, role), rows[0].get(role)):
            raise rows[0].error(
                f"`{name}` is {rows[0][role]}, which would be scored as text; give the data "
                "`answers_as: ids` if it is a token id, and otherwise `answers_as: text`"
            )
    return [
        row.but({c: answer_cell(row, c, form, separator) for c in ANSWER_COLUMNS if c in row})
        for row in rows
    ]
