"""Reads a suite's label files, and takes the rows that are about one dictionary."""

from __future__ import annotations

import glob
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_ei.errors import ClaimError
from pytest_ei.files.nested import column_key
from pytest_ei.files.paths import Paths
from pytest_ei.files.tables import FORMATS_WITH_COLUMNS, format_of, read_records
from pytest_ei.spec.data.rows import Row, category, row_of
from pytest_ei.spec.labels.suite import MODEL_COLUMNS, Suite
from pytest_ei.spec.models.override import Override

MAX_LABELS = 200_000
# Rows that differ in one of these columns label different dictionaries.
_DICTIONARY_COLUMNS = ("layer", "component", *MODEL_COLUMNS)
# So may rows that differ in one of these, but a `source` can also be who wrote the label.
_LIKELY_DICTIONARY_COLUMN = re.compile(
    r"(sae|dict(ionary)?|transcoder|release|source|hook|site|(sub)?module|model|width|neuronpedia)"
    r"([ _-]?(id|name|set|point|release|width|size|type|path))?"
)
_PREFIXED_INDEX = re.compile(r"(.*[a-z].*)/(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Label:
    """What a label file says of one feature. Each becomes a test."""

    index: int
    description: str
    name: str  # its test's: the index, numbered on if the latent has several labels


@dataclass(frozen=True)
class Origin:
    """What the labels' own columns say that they are about."""

    file: str = ""
    model: str | None = None
    layer: str | None = None
    component: str | None = None


@dataclass(frozen=True)
class Listing:
    """All that was read from a suite's label files."""

    files: list[Path]
    labels: list[Label]
    origin: Origin
    passed_over: set[tuple[str, str]]  # the index and description of each row that was not chosen


@dataclass(frozen=True)
class LocatedSuite:
    """A suite, its file and all its labels. The plugin collects it, and `SuiteRun` runs it."""

    suite: Suite
    file: Path
    paths: Paths
    labels: Sequence[Label]
    origin: Origin = field(default_factory=Origin)
    override: Override | None = None  # the weights on which it is judged, if not its own


def read_listing(suite: Suite, paths: Paths) -> Listing:
    name, columns = suite.labels_name, suite.columns
    files = list(dict.fromkeys(file for each in suite.labels for file in _files(each, paths)))
    every = [row for file in files for row in _rows(file, columns.index, paths)]
    rows = _chosen(every, suite)
    if not 0 < len(rows) <= MAX_LABELS:
        raise ClaimError(
            f"{name}: there are {len(rows):,} labels, and a suite takes 1 to {MAX_LABELS:,}; "
            + ("split them over several suites" if rows else "add a row for each label")
        )
    pairs = dict.fromkeys(
        (_index(row, columns.index), _one_line(row.need(columns.description)))
        for row in _described(rows, columns.description, name)
    )
    taken = set(map(id, rows))
    passed_over = {
        (category(row.get(columns.index)), _one_line(row.get(columns.description)))
        for row in every
        if id(row) not in taken
    }
    origin = Origin(
        name, _value(rows, *MODEL_COLUMNS), _value(rows, "layer"), _value(rows, "component")
    )
    return Listing(files, named_labels(sorted(pairs)), origin, passed_over)


def named_labels(pairs: Iterable[tuple[int, str]]) -> list[Label]:
    labels, seen = [], Counter[int]()
    for index, description in pairs:
        seen[index] += 1
        name = f"{index}-{seen[index]}" if seen[index] > 1 else str(index)
        labels.append(Label(index, description, name))
    return labels


def _files(named: Path, paths: Paths) -> list[Path]:
    """A file itself, or those in a folder, or those that a glob matches."""
    if (found := paths.look_for(named)) and found.is_dir():
        files = [named / each.name for each in sorted(found.iterdir()) if _is_label_file(each)]
        if not files:
            raise ClaimError(
                f"{named}: the folder holds no label file; name one that has files ending in "
                + ", ".join(FORMATS_WITH_COLUMNS)
            )
        return files
    if found or not re.search(r"[*?[]", str(named)):
        return [named]
    for base in (paths.folder, paths.root):
        matches = sorted(glob.glob(os.path.expanduser(named), root_dir=base, recursive=True))
        if files := [Path(each) for each in matches if _is_label_file(base / each)]:
            return files
    raise ClaimError(
        f"{named}: the pattern matches no label file in {paths.folder} or {paths.root}; "
        "correct it under `labels`"
    )


def _is_label_file(file: Path) -> bool:
    is_other = file.name.startswith(".") or file.name.endswith(".baseline.json")
    return format_of(file.name) in FORMATS_WITH_COLUMNS and not is_other


def _rows(file: Path, column: str, paths: Paths) -> Iterator[Row]:
    name = file.as_posix()
    for number, record in read_records(paths.find(file), name, {column_key(column)}, prose=True):
        if row := row_of(name, number, record):
            yield _unprefixed(row, column)


def _one_line(cell: Any) -> str:
    return " ".join(str(cell).split())


def _unprefixed(row: Row, column: str) -> Row:
    """An index such as `resid_5/3036` names its own layer."""
    if not (match := _PREFIXED_INDEX.fullmatch(str(row.get(column)).strip()[:200])):
        return row
    return Row(row.file, row.number, {**row, "layer": match[1], column_key(column): match[2]})


def _chosen(rows: list[Row], suite: Suite) -> list[Row]:
    """The rows of one dictionary."""
    choices = {column_key(column): values for column, values in suite.where}
    if suite.layer is not None:
        choices["layer"] = (suite.layer,)
    name = suite.labels_name
    for column, values in choices.items():
        wanted, found = set(map(category, values)), _values(rows, column)
        rows = [row for row in rows if column in row and category(row[column]) in wanted]
        if not rows:
            hint = f"it is one of: {', '.join(found[:12])}" if found else "check the column's name"
            raise ClaimError(f"{name}: no label has `{column}` {' or '.join(values)}; {hint}")
    for column in _DICTIONARY_COLUMNS:
        if len(found := _values(rows, column)) > 1:
            key = f"layer: {found[0]}" if column == "layer" else f"where: {{{column}: {found[0]}}}"
            raise ClaimError(
                f"{name}: the labels are of several {column}s ({', '.join(found[:12])}); "
                f"choose one in the suite, as `{key}`"
            )
    others = {column for row in rows for column in row} - {*choices, *_DICTIONARY_COLUMNS}
    others -= {column_key(suite.columns.index), column_key(suite.columns.description)}
    for column in sorted(filter(_LIKELY_DICTIONARY_COLUMN.fullmatch, others)):
        if len(found := _values(rows, column)) > 1:
            raise ClaimError(
                f"{name}: its rows differ in `{column}` ({', '.join(found[:12])}), so they may "
                f"label several dictionaries; choose, as `where: {{{column}: {found[0]}}}`, "
                "or list every value there if they are all about one"
            )
    return rows


def _values(rows: list[Row], column: str) -> list[str]:
    return sorted(set(map(category, {str(row[column]) for row in rows if column in row})))


def _value(rows: list[Row], *spellings: str) -> str | None:
    """Of a column in which the chosen rows agree."""
    cells = (row[column] for column in spellings for row in rows if column in row)
    return next(map(category, cells), None)


def _described(rows: list[Row], column: str, name: str) -> list[Row]:
    """Exports list features that nobody has labelled. Those claim nothing, so they are left out."""
    described = [row for row in rows if _has_text(row.get(column))]
    if not described:
        raise rows[0].error(
            f"no `{column}`, here or in any row; name its column under `columns` "
            f"(this row has: {', '.join(rows[0])})"
        )
    if blank := [row for row in rows if not _has_text(row.get(column))]:
        shown = [
            str(row.number) if row.file == name else f"{row.number} of {row.file}"
            for row in blank[:5]
        ]
        if len(blank) > len(shown):
            shown.append("...")
        warnings.warn(
            f"{name}: {len(blank)} of {len(rows)} rows have no `{column}` and are not "
            f"guarded: row {', '.join(shown)}",
            stacklevel=1,
        )
    return described


def _has_text(cell: Any) -> bool:
    is_nan = cell != cell  # which pandas writes for a blank
    return cell is not None and not is_nan and bool(str(cell).strip())


def _index(row: Row, column: str) -> int:
    text, written = row.category(column), str(row[column]).strip()
    if re.fullmatch(r"[1-9]\d{0,2}\.000", written):
        raise row.error(
            f"`{column}` is {written}, where the dot could mark decimals or thousands; "
            f"write {text} or {text}000"
        )
    if not re.fullmatch(r"\d{1,12}", text) or written.isalpha():
        raise row.error(f"`{column}` is {row[column]!r:.40}; write a whole number from 0")
    return int(text)
