"""Makes a record, writes it and reads it. One that the views could not draw is refused."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

from pydantic import BaseModel, Field, FiniteFloat, Strict, StrictBool, StrictInt, ValidationError

from pytest_ei.errors import ClaimError
from pytest_ei.report.contents import Json
from pytest_ei.report.redaction import Redactor
from pytest_ei.report.sentences import said
from pytest_ei.verdict import RECORD_SCHEMA, Disposition, Gate, Status

MOST_BYTES = 512 << 20
_REWRITE = "write it with `pytest --ei-json FILE`"
_Number = Annotated[FiniteFloat, Strict()]


# A key with a default is absent from older records. Keys that are not named pass through unread.
class _Check(BaseModel):
    kind: str
    status: Status
    reason: str
    title: str
    next_step: str
    notes: list[str]
    estimate: _Number | None
    interval: tuple[_Number | None, _Number | None] | None
    details: dict[str, Any]
    crashed: StrictBool


class _Gate(BaseModel):
    status: Status
    checks: list[_Check]


class _Model(BaseModel):
    name: str
    revision: str | None
    dtype: str


class _Amendment(BaseModel):
    date: str
    reason: str
    changed: list[str]


class _Registration(BaseModel):
    status: str
    hash: str | None
    changed: list[str]
    amendments: list[_Amendment]
    run_before: str | None = None
    earlier_names: list[str] = []


class _Waiver(BaseModel):
    word: str
    reason: str


class _Claim(BaseModel):
    id: str
    claim: str
    role: str | None
    target: str
    at: str
    label: str | None
    system: list[str]
    attributed_to: Literal["model", "system"] | None
    model: _Model | None
    registration: _Registration | None
    not_claimed: list[str]
    not_tried: list[str]
    predicts: list[dict[str, Any]]
    disposition: Disposition
    expect: Disposition
    alpha: _Number
    may_be_said: str
    met: StrictBool
    red: StrictBool
    partial: StrictBool
    gates: dict[Gate, _Gate] = Field(min_length=len(Gate))
    ladder: _Gate | None = None
    waivers: list[_Waiver] = []


class _Scope(BaseModel):
    model: _Model
    features: str
    site: str
    corpus: str
    passages: StrictInt
    cut: StrictInt
    held_out: str | None
    judge: str | None


class _Label(BaseModel):
    id: str
    suite: str
    index: StrictInt
    name: str
    description: str
    status: Status
    change: str | None
    reason: str
    next_step: str
    red: StrictBool
    scope: _Scope | None = None


class _Orphan(BaseModel):
    id: str
    amendments: StrictInt


class _Retired(BaseModel):
    id: str
    date: str
    reason: str


class _Record(BaseModel):
    claims: list[_Claim]
    labels: list[_Label]
    errors: list[str]
    not_run: list[str] = []
    orphaned: list[_Orphan] = []
    retired: list[_Retired] = []


def whole_record(
    claims: Iterable[Json] = (), labels: Iterable[Json] = (), errors: Iterable[str] = ()
) -> dict[str, Any]:
    """Every record is made here, so no view of one can show a secret that a crash quoted."""
    redactor = Redactor()
    entries = {
        "claims": sorted(claims, key=lambda each: each["id"]),
        "labels": sorted(labels, key=lambda each: (each["suite"], each["index"], each["name"])),
    }
    faults = sorted(set(map(redactor.text, errors)))
    entries = redactor.json(entries)
    entries["claims"] = [claim | {"may_be_said": said(claim).text} for claim in entries["claims"]]
    return {"schema": RECORD_SCHEMA, **entries, "errors": faults}


def record_text(record: Json) -> str:
    return json.dumps(record, indent=1, allow_nan=False) + "\n"


def read_record(path: Path) -> dict[str, Any]:
    """The record as it was written, with nothing added or dropped."""
    record = _parsed(path)
    schema = record.get("schema") if isinstance(record, dict) else None
    if type(schema) is not int or schema < 1:
        raise ClaimError(f"{path}: not a record of claims, as it has no `schema`; {_REWRITE}")
    if schema > RECORD_SCHEMA:
        raise ClaimError(
            f"{path}: the record has schema {schema}, and this version reads schema "
            f"{RECORD_SCHEMA}; upgrade pytest-ei"
        )
    try:
        _Record.model_validate(record)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise ClaimError(f"{path}: not a whole record: {key}: {first['msg']}; {_REWRITE}") from None
    return record


def _parsed(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1) if path.stat().st_size <= MOST_BYTES else None
    except OSError as error:
        raise ClaimError(f"{path}: {error.strerror}; {_REWRITE}") from None
    if content is None or len(content) > MOST_BYTES:
        raise ClaimError(
            f"{path}: larger than the limit of {MOST_BYTES >> 20} MiB; record fewer claims in a run"
        )
    try:
        return json.loads(content, parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        raise ClaimError(f"{path}: cut short, or not JSON ({error}); {_REWRITE}") from None


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"it holds {constant}")
