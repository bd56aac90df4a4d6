"""Per-item evidence as CSV. No cell starts with a user's text, so none can be a formula."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from pytest_ei.record.checks import CheckEntry
from pytest_ei.record.contents import steps, suites
from pytest_ei.record.entries import ClaimEntry, Record
from pytest_ei.report import labels
from pytest_ei.report.words import printable
from pytest_ei.verdict import RUNGS

VERSION = 1
_LONGEST_NAME = 60


def files(record: Record) -> Iterator[tuple[str, str]]:
    """Each file's path and content, and last an index of them."""
    index = []
    for path, about, table in (*_of_claims(record["claims"]), *_of_suites(record)):
        index.append({"file": path, **about})
        yield path, table
    yield "index.json", json.dumps({"version": VERSION, "files": index}, indent=1) + "\n"


def _of_claims(claims: Sequence[ClaimEntry]) -> Iterator[tuple[str, dict[str, Any], str]]:
    for number, claim in enumerate(claims, 1):
        for step, gate in steps(claim).items():
            for place, (title, check) in enumerate(_with_items(gate["checks"]), 1):
                name = _safe(place, title)
                about = {
                    "claim": claim["id"],
                    "gate": step,
                    "check": title,
                    "status": check["status"],
                    "data": check["details"].get("data"),
                    "metric": check["details"].get("metric"),
                }
                yield f"{_safe(number, claim['id'])}/{step}-{name}.csv", about, _items(check)


def _with_items(checks: Sequence[CheckEntry], within: str = "") -> Iterator[tuple[str, CheckEntry]]:
    for check in checks:
        title = within + (check["title"] or check["kind"])
        if check.get("baseline") or check.get("values"):
            yield title, check
        if check["kind"] in RUNGS:
            yield from _with_items(check["details"].get("checks", ()), f"{title}, ")


def _items(check: CheckEntry) -> str:
    baseline, values = check.get("baseline") or [], check.get("values") or []
    columns: dict[str, Sequence[object]] = {"baseline": baseline, "value": values}
    for point in check["details"].get("dose_response", ()):
        if isinstance(point, dict) and "values" in point:
            columns[f"value_at_dose_{point['dose']}"] = point["values"]
    rows = check["details"].get("rows", [])
    is_matched = isinstance(rows, list) and len(rows) == max(map(len, columns.values()))
    columns = {"row": rows if is_matched else [], **columns}
    numbers = ([x if isinstance(x, int | float) else None for x in c] for c in columns.values())
    return _csv([list(columns), *zip_longest(*numbers)], csv.QUOTE_MINIMAL)


def _of_suites(record: Record) -> Iterator[tuple[str, dict[str, Any], str]]:
    head = ["label", "index", "status", "change", "red", *labels.MEANINGS]
    for number, (suite, members) in enumerate(suites(record).items(), 1):
        # The label comes first and is quoted, so it stays one cell where `;` is the separator.
        rows = (
            [labels.named(each), each["index"], each["status"], labels.change(each), each["red"]]
            + [each[key]["status"] if key in each else None for key in labels.MEANINGS]
            for each in members
        )
        table = _csv([head, *rows], csv.QUOTE_NONNUMERIC)
        yield f"labels-{_safe(number, suite)}.csv", {"suite": suite}, f"\ufeff{table}"


def _csv(rows: Iterable[Iterable[Any]], quoting: Any) -> str:
    output = io.StringIO()
    cells = ([printable(c) if isinstance(c, str) else c for c in row] for row in rows)
    csv.writer(output, quoting=quoting).writerows(cells)
    return output.getvalue()


def _safe(number: int, name: str) -> str:
    """The number keeps apart the names that differ only in what is dropped, or in case."""
    bare = re.sub(r"(?i)\.(claim|labels)\.ya?ml$", "", name)
    return f"{number:02}-{'_'.join(re.findall('[A-Za-z0-9]+', bare))[-_LONGEST_NAME:]}".rstrip("-")
