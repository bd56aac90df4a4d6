"""Makes a run's record, and writes and reads it as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn, TypedDict

from pydantic import TypeAdapter, ValidationError

from pytest_ei.errors import ClaimError
from pytest_ei.record.entries import ClaimEntry, LabelEntry, Orphan, Record, Retired
from pytest_ei.record.redaction import Redactor
from pytest_ei.verdict import RECORD_SCHEMA
from pytest_ei.wording.terms import under_the_ceiling

MOST_BYTES = 512 << 20
_REWRITE = "write it with `pytest --ei-json FILE`"


class Ledger(TypedDict, total=False):
    """What the lock files of a run's folders hold, whichever claims the run judges."""

    registered: list[str]  # ids
    orphaned: list[Orphan]
    retired: list[Retired]
    errors: list[str]  # of lock files that could not be read


def make_record(
    claims: Iterable[ClaimEntry] = (),
    labels: Iterable[LabelEntry] = (),
    errors: Iterable[str] = (),
    ledger: Ledger | None = None,
) -> Record:
    """Every record is made here, so no view of one can show a secret that a crash quoted."""
    redactor, ledger = Redactor(), ledger or {}
    claims = sorted(claims, key=lambda each: each["id"])
    labels = sorted(labels, key=lambda each: (each["suite"], each["index"], each["name"]))
    judged = {claim["id"] for claim in claims}
    orphaned = [each for each in ledger.get("orphaned", ()) if each["id"] not in judged]
    return {
        "schema": RECORD_SCHEMA,
        "claims": redactor.json(claims),
        "labels": redactor.json(labels),
        "errors": sorted(set(map(redactor.text, [*errors, *ledger.get("errors", ())]))),
        # A reason is the authors' text, and so is the id of a claim from a notebook.
        "not_run": under_the_ceiling(sorted(set(ledger.get("registered", ())) - judged)),
        "orphaned": under_the_ceiling(orphaned),
        "retired": under_the_ceiling(redactor.json(ledger.get("retired", []))),
    }


def record_text(record: Record) -> str:
    return json.dumps(record, indent=1, allow_nan=False) + "\n"


def read_record(path: Path) -> Record:
    """The record as it was written. Keys that the types do not name are kept."""
    record = _parsed(path)
    schema = record.get("schema") if isinstance(record, dict) else None
    if type(schema) is not int or schema < 1:
        raise ClaimError(f"{path}: this is not a record, as it has no `schema`; {_REWRITE}")
    if schema > RECORD_SCHEMA:
        raise ClaimError(
            f"{path}: the record has schema {schema}, and this version reads schema "
            f"{RECORD_SCHEMA}; upgrade pytest-ei"
        )
    try:
        TypeAdapter(Record).validate_python(record)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise ClaimError(
            f"{path}: the record is damaged at `{key}` ({first['msg']}); {_REWRITE}"
        ) from None
    return record


def _parsed(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1) if path.stat().st_size <= MOST_BYTES else None
    except OSError as error:
        raise ClaimError(f"{path}: {error.strerror}; {_REWRITE}") from None
    if content is None or len(content) > MOST_BYTES:
        raise ClaimError(
            f"{path}: the record is larger than the limit of {MOST_BYTES >> 20} MiB; "
            "judge fewer claims in one run"
        )
    try:
        return json.loads(content, parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        raise ClaimError(
            f"{path}: the file is cut short, or is not JSON ({error}); {_REWRITE}"
        ) from None


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"it holds {constant}")
