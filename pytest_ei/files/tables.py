"""Reads a file of items or labels as numbered records: JSON Lines, JSON, CSV or plain text."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from statistics import mode
from typing import Any

from pytest_ei.errors import ClaimError
from pytest_ei.files.nested import column_key, field_at, leaves
from pytest_ei.files.text import read_text, unfenced

MAX_BYTES = 256 << 20
MAX_LINES = 5_000_000
MAX_DEPTH = 20
TABLES = (".csv", ".tsv")
FORMATS_WITH_COLUMNS = (".jsonl", ".ndjson", ".json", *TABLES)
_SEPARATORS = {".csv": ",;\t|", ".tsv": "\t,;|"}
_LINES_ABOVE_HEADER = 20
_JSON_LIST = re.compile(r'\[\s*[\d"\[].*\]', re.DOTALL)
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_PADDED_QUOTE = re.compile(r'\s+".*"\s*')

Records = Iterator[tuple[int, Any]]


@lru_cache(maxsize=256)
def format_of(name: str) -> str:
    """The ending that says how a file is read: `.csv` for `Items.CSV.gz`."""
    return Path(name.casefold().removesuffix(".gz")).suffix


def read_records(
    path: Path,
    name: str,
    key_columns: Collection[str],
    *,
    prose: bool = False,
    under: str | None = None,
    default_under: str | None = None,
) -> Records:
    """Each record, with its line number or its place in a JSON list. Errors call the file `name`.

    A table's header is the first line that names one of `key_columns`. In a table of `prose`, as
    labels are, spaces before a cell are padding and no cell is a list. In a JSON object the records
    lie `under` a key; failing that, under `default_under` or the only key that has any.
    """
    if (suffix := format_of(path.name)) not in (*FORMATS_WITH_COLUMNS, ".txt"):
        raise ClaimError(
            f"{name}: the file's ending is not a known format; "
            "save it as .jsonl, .json, .csv, .tsv or .txt"
        )
    text = read_text(path, MAX_BYTES)
    if (place := text.find("\0")) >= 0:
        line = text.count("\n", 0, place) + 1
        raise ClaimError(
            f"{name}, row {line}: the line holds NUL bytes; save the file as UTF-8 text"
        )
    if text.count("\n") > MAX_LINES:
        raise ClaimError(
            f"{name}: the file is longer than the limit of {MAX_LINES:,} lines; "
            "split it into smaller files"
        )
    if not text.strip():
        return iter(())
    if suffix == ".json" and not prose and _is_one_object(bare := unfenced(text)):
        document = _json(bare, name, 1)
        if under is None and default_under and field_at(document, default_under):
            under = default_under
        return enumerate(_records_in(document, name, key_columns, under), 1)
    if under is not None:
        raise ClaimError(
            f"{name}: `under: {under}` names a key of a JSON object, and this file is not one; "
            "remove `under`"
        )
    if suffix == ".txt":
        return _passages(text, name, key_columns)
    # Files that were joined keep each one's byte-order mark.
    text = unfenced(text).replace("\n\ufeff", "\n")
    if suffix in TABLES:
        return _table(text.split("\n"), name, key_columns, _SEPARATORS[suffix], prose)
    if re.match(r"\s*\[\s*\{", text):
        return enumerate(_json(text, name, 1), 1)
    if re.match(r"\s*\{[ \t]*\n", text):
        raise ClaimError(
            f"{name}: the file holds an object spread over several lines; "
            "write one object on each line, or a list of objects"
        )
    return ((number, _json(line, name, number)) for number, line in _lines(text))


def _is_one_object(text: str) -> bool:
    first, _, rest = text.strip().partition("\n")
    return first.startswith("{") and not (rest and first.rstrip().endswith("}"))


def _records_in(
    document: dict[str, Any], name: str, key_columns: Collection[str], under: str | None
) -> list[Any]:
    lists = {key: each for key, each in leaves(document) if each and isinstance(each, list)}
    if under is not None:
        if not isinstance(found := lists.get(under) or field_at(document, under), list):
            hint = f"choose from: {', '.join(lists)}" if lists else "remove `under`"
            raise ClaimError(f"{name}: no list of rows lies under `{under}`; {hint:.200}")
        return [each if isinstance(each, dict) else {"prompt": each} for each in found]
    if any(field_at(document, column) is not None for column in key_columns):
        return [document]
    tables = [key for key, each in lists.items() if isinstance(each[0], dict)]
    if len(tables) == 1:
        return lists[tables[0]]
    if choices := tables or list(lists):
        raise ClaimError(
            f"{name}: its rows could lie under {', '.join(choices):.200}; "
            f"say which in the claim's `data`, as `under: {choices[0]}`"
        )
    return [document]


def _lines(text: str) -> Iterator[tuple[int, str]]:
    # Not splitlines, which also breaks at separators that may stand inside a prompt.
    return ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def _passages(text: str, name: str, key_columns: Collection[str]) -> Records:
    first = text.lstrip().partition("\n")[0]
    if "\t" in first.strip() and _is_header(first, "\t", key_columns):
        raise ClaimError(
            f"{name}: the file begins with the header of a table; rename it to end in .tsv"
        )
    return ((number, {"prompt": line.strip()}) for number, line in _lines(text))


def _json(text: str, name: str, first_line: int) -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(pairs)) < len(pairs):
            key = mode(key for key, _ in pairs)
            raise ValueError(f"the key `{key:.60}` is given twice; keep one")
        return record

    try:
        return _checked(json.loads(text, object_pairs_hook=once_each), text)
    except json.JSONDecodeError as error:
        near = text[max(error.pos - 12, 0) : error.pos + 12]
        advice = "write it" if "\n" in text.strip() else "write one object on each line,"
        raise ClaimError(
            f"{name}, row {first_line + error.lineno - 1}: not valid JSON ({error.msg}, at "
            f"character {error.colno}, near {near!r}); {advice} with straight double quotes, "
            "and no comment or trailing comma"
        ) from None
    except RecursionError:
        problem = f"values are nested more than {MAX_DEPTH} levels deep; check the brackets"
    except ValueError as error:
        problem = str(error)
    raise ClaimError(f"{name}, row {first_line}: {problem}")


def _checked(value: Any, text: str) -> Any:
    """Refuse what JSON can spell, and what would crash a tokenizer or a hash later."""
    if isinstance(value, dict | list) and text.count("[") + text.count("{") > MAX_DEPTH:
        level = [value]
        for _ in range(MAX_DEPTH):
            inside = (each.values() if isinstance(each, dict) else each for each in level)
            level = [x for each in inside for x in each if isinstance(x, dict | list)]
        if level:
            raise RecursionError
    is_escaped = "\\ud" in text or "\\uD" in text
    if is_escaped and (half := _LONE_SURROGATE.search(json.dumps(value, ensure_ascii=False))):
        raise ValueError(
            f"the escape {half[0]!a} is half of a character, such as an emoji that was cut off; "
            "restore the character or remove the escape"
        )
    return value


def _table(
    lines: list[str], name: str, key_columns: Collection[str], separators: str, prose: bool
) -> Records:
    skipped, separator = _find_header(lines, name, key_columns, separators)
    body = (line + "\n" for line in lines[skipped:])
    reader = csv.reader(body, delimiter=separator, strict=True, skipinitialspace=prose)
    following = skipped + 1  # the line on which the next row starts
    try:
        header = _header(next(reader), f"{name}, row {following}")
        following = skipped + reader.line_num + 1
        for cells in reader:
            number, following = following, skipped + reader.line_num + 1
            if not any(cell.strip() for cell in cells) or cells == header:
                continue
            pairs = list(zip(header, cells, strict=False))
            stray = [cell for key, cell in pairs[1:] if not key.strip()] + cells[len(header) :]
            if any(cell.strip() for cell in stray):
                raise ClaimError(
                    f"{name}, row {number}: the row has more cells than the header names; "
                    f"put quotes around text that holds {separator!r}"
                )
            for cell in filter(_PADDED_QUOTE.fullmatch, cells):
                if separator + cell in lines[number - 1]:
                    raise ClaimError(
                        f"{name}, row {number}: the quotes in {cell!r:.60} follow a space, so "
                        "they could be text; start the cell with its quote"
                    )
            yield number, {k: cell if prose else _cell(cell) for k, cell in pairs if k.strip()}
    except csv.Error as error:
        advice = "check its quotes, and double those inside a cell"
        if "field limit" in str(error):
            advice = "close its quote, or use JSON Lines for a cell of this many characters"
        raise ClaimError(f"{name}, row {following}: not valid CSV ({error}); {advice}") from None


def _header(cells: list[str], where: str) -> list[str]:
    named = [column_key(cell) for cell in cells if cell.strip()]
    if len(set(named)) < len(named):
        raise ClaimError(
            f"{where}: two columns have the same name, `{mode(named):.60}`; rename one"
        )
    if any(cell.strip() and cell != cell.lstrip() for cell in cells):
        raise ClaimError(
            f"{where}: the header has spaces before its names, so a space "
            "before an answer could be padding or text; remove the padding from every row"
        )
    return cells


def _is_header(line: str, separator: str, key_columns: Collection[str]) -> bool:
    cells = line[:10_000].split(separator)
    return any(column_key(cell.strip().strip('"')) in key_columns for cell in cells)


def _find_header(
    lines: list[str], name: str, key_columns: Collection[str], separators: str
) -> tuple[int, str]:
    for index, line in enumerate(lines[:_LINES_ABOVE_HEADER]):
        for separator in separators:
            if _is_header(line, separator, key_columns):
                return index, separator
    wanted = " or ".join(f"`{column}`" for column in sorted(key_columns))
    first = next(filter(str.strip, lines), "")[:120]
    advice = "Add a header, or name your column under `columns`"
    if first.startswith(("'", "\u2018", "\u201c")):
        advice = 'Quote cells with straight double quotes (")'
    raise ClaimError(f"{name}: no header names {wanted}; the file begins {first!r}. {advice}")


def _cell(text: str) -> Any:
    """Token ids and answer sets are written in a cell as JSON lists."""
    if _JSON_LIST.fullmatch(text):
        with suppress(ValueError, RecursionError):
            return _checked(json.loads(text), text)
    return text
