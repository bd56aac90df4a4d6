"""The `shard` key, which marks a record as one part of a run."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from pytest_ei.errors import ClaimError
from pytest_ei.files.digests import digest
from pytest_ei.report.records import read_record

SHARD_VERSION = 1


class Stamp(BaseModel):
    model_config = ConfigDict(strict=True)

    version: int = SHARD_VERSION
    index: PositiveInt
    count: PositiveInt
    finished: bool
    exit: int
    failed: list[str]  # the tests that are neither a gate's nor a label's
    plan_hash: str
    plan: dict[str, Any] | None  # None until collection ends


@dataclass(frozen=True)
class Shard:
    path: Path
    stamp: Stamp
    record: dict[str, Any]


class WholeRunError(ClaimError):
    """The record is sound, but not a shard's."""


def read_shard(path: Path) -> Shard:
    record = read_record(path)
    if "shard" not in record:
        raise WholeRunError(
            f"{path}: the record of a whole run, not of a shard; "
            "merge only what `pytest --ei-shard I/N --ei-json FILE` wrote"
        )
    keys = record["shard"]
    if isinstance(keys, dict) and keys.get("version") != SHARD_VERSION:
        raise ClaimError(
            f"{path}: shard format {keys.get('version')}, and this version reads "
            f"{SHARD_VERSION}; merge with the pytest-ei that ran the shards"
        )
    try:
        stamp = Stamp.model_validate(keys)
    except ValidationError:
        stamp = None
    if stamp is None or stamp.index > stamp.count or digest(stamp.plan) != stamp.plan_hash:
        raise ClaimError(f"{path}: its `shard` key is damaged; run that shard again")
    return Shard(path, stamp, record)
