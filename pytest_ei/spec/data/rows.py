"""One row of an item or label file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from statistics import mode
from typing import Any

from pytest_ei.errors import ClaimError
from pytest_ei.files.nested import EMPTY, column_key, field_at, leaves
from pytest_ei.files.tables import TABLES, format_of

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#ERROR!")
_NO_VALUE = {"", "n/a", "nan", "inf", "-inf", "infinity", "-infinity"}
_NO_VALUE |= {each.casefold() for each in _SPREADSHEET_ERRORS}


@dataclass(frozen=True)
class Row(Mapping[str, Any]):
    """One item or label, as a mapping that knows where it was read and can name that in errors.

    Column names ignore case, dots reach into a cell, and an empty cell is absent. A user's metric
    or judge is given one as its `row`.
    """

    file: str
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
    def location(self) -> str:
        return f"{self.file}, row {self.number}"

    @property
    def from_table(self) -> bool:
        """Whether its cells are untyped text, which a spreadsheet may have rewritten."""
        return format_of(self.file) in TABLES

    def but(self, changes: Mapping[str, Any]) -> Row:
        return Row(self.file, self.number, {**self.cells, **changes}) if changes else self

    def error(self, message: str, kind: type[ClaimError] = ClaimError) -> ClaimError:
        return kind(f"{self.location}: {message}")

    def need(self, column: str) -> Any:
        """The cell, which must have a value."""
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
        """The cell as a label or a unit."""
        if (text := str(self.need(column)).strip().casefold()) in _NO_VALUE:
            raise self.error(
                f"`{column}` is {text or 'blank'}, which marks a missing value; "
                "fill it in, or remove the row"
            )
        return category(text)


def category(cell: Any) -> str:
    """A label or unit, the same however its format or letter case spells it."""
    text = str(cell).strip().casefold()
    # Decimal would read the names 1_12 and 11_2 as one number.
    if "_" not in text:
        with suppress(ArithmeticError):
            return str(Decimal(text).normalize() + 0)
    return {"true": "1", "false": "0"}.get(text, text)


def row_of(file: str, number: int, record: Any) -> Row:
    """From a record, as `read_records` gives it."""
    if not isinstance(record, dict):
        raise ClaimError(
            f"{file}, row {number}: the row is {record!r:.40}, which names no columns; "
            'write an object, as {"prompt": "..."}'
        )
    if len({column_key(key) for key in record}) < len(record):
        raise ClaimError(
            f"{file}, row {number}: two keys differ only in case or padding, and both are read "
            f"as `{mode(map(column_key, record)):.60}`; rename one"
        )
    cells = {column_key(key): cell for key, cell in record.items() if cell not in EMPTY}
    return Row(file, number, cells)
