"""The rows of a data set, with the claim's column names applied."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from pytest_ei.errors import ClaimError
from pytest_ei.spec.base import suggest
from pytest_ei.spec.data import Data
from pytest_ei.spec.paths import Paths
from pytest_ei.spec.tables import TABLES, column_key, format_of, read_records

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#ERROR!")
_NO_VALUE = {"", "n/a", "nan", "inf", "-inf", "infinity", "-infinity"}
_NO_VALUE |= {each.casefold() for each in _SPREADSHEET_ERRORS}


@dataclass(frozen=True)
class Row(Mapping[str, Any]):
    """One item. Column names ignore case, and an empty cell is absent."""

    source: str
    number: int
    cells: Mapping[str, Any]

    def __getitem__(self, column: str) -> Any:
        return self.cells[column_key(column)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.cells)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def from_table(self) -> bool:
        """Whether its cells are untyped text, which a spreadsheet may have rewritten."""
        return format_of(self.source) in TABLES

    def error(self, message: str, kind: type[ClaimError] = ClaimError) -> ClaimError:
        return kind(f"{self.source}, row {self.number}: {message}")

    def need(self, column: str) -> Any:
        if column not in self:
            raise self.error(
                f"no `{column}`; fill it in, or name its column under `columns` "
                f"(this row has: {', '.join(self)})"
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
    """Read `data`. Another file takes the columns and unit of `like`, where it has them."""
    data = data.over(like)
    if not data.has_source:
        raise ClaimError("`data` needs a `path` or `rows`")
    own = data.columns.named()
    inherited = like.columns.named() if like else {}
    prompt_names = [own["prompt"]] if "prompt" in own else [inherited.get("prompt"), "prompt"]
    records: Iterable[tuple[int, Any]]
    if data.path is None:
        records = enumerate(map(json.loads, data.rows or ()), 1)
    else:
        wanted = {column_key(name) for name in prompt_names if name}
        records = read_records(paths.find(data.path), data.name, wanted)
    rows = [row for number, record in records if (row := row_of(data.name, number, record))]
    if not rows:
        raise ClaimError(f"{data.name}: holds no rows")

    present = {column for row in rows for column in row}
    for key, name in [*own.items(), ("unit", data.unit)]:
        if name is not None and column_key(name) not in present:
            raise ClaimError(
                f"{data.name}: no column `{name}` for `{key}`; {suggest(name, present)}"
            )
    roles = {role: name for role, name in inherited.items() if column_key(name) in present} | own
    unit = data.unit
    if unit is None and like and like.unit and column_key(like.unit) in present:
        unit = like.unit
    renamed = tuple(_with_roles(row, roles) for row in rows)
    for row in renamed:
        row.need("prompt")
    if len(renamed) == 1 and _is_a_column(renamed[0]["prompt"]):
        raise ClaimError(
            f"{data.name}: `prompt` holds a whole column; write one object for each row, "
            'as pandas does with to_json(orient="records")'
        )
    return Items(data.name, renamed, unit, data.span, data.joined)


def _is_a_column(cell: Any) -> bool:
    return isinstance(cell, dict) or (isinstance(cell, list) and isinstance(cell[0], str))


def row_of(source: str, number: int, record: Any) -> Row:
    if not isinstance(record, dict):
        raise ClaimError(f'{source}, row {number}: write an object, as {{"prompt": "..."}}')
    if len({column_key(key) for key in record}) < len(record):
        raise ClaimError(f"{source}, row {number}: two keys differ only in case; rename one")
    cells = {column_key(key): cell for key, cell in record.items() if cell not in (None, "", [])}
    return Row(source, number, cells)


def _with_roles(row: Row, roles: Mapping[str, str]) -> Row:
    kept = {column: cell for column, cell in row.items() if column not in roles}
    return replace(
        row, cells=kept | {role: row[name] for role, name in roles.items() if name in row}
    )
