"""A shard's record, and the joining of shards into the record that one run would have written."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from pytest_ei.errors import ClaimError
from pytest_ei.record.entries import (
    Plan,
    Record,
    ShardStamp,
)
from pytest_ei.record.runs import Ledger, make_record, read_record

SHARD_VERSION = 1


@dataclass(frozen=True)
class Shard:
    """What `read_shard` found in a file."""

    path: Path
    stamp: ShardStamp
    record: Record


@dataclass(frozen=True)
class Merged:
    """The outcome of a run in shards, for `ei merge` and `ei launch` to write and show."""

    record: Record
    failed: Sequence[str]  # tests of which the record says nothing
    exit: int


class WholeRunError(ClaimError):
    """The record is sound, but not a shard's."""


def plan_hash(plan: Plan | None) -> str:
    """Stored in a shard's record, so it must not change while `SHARD_VERSION` stays."""
    return hashlib.sha256(json.dumps(plan, sort_keys=True).encode()).hexdigest()[:32]


def read_shard(path: Path) -> Shard:
    record = read_record(path)
    if "shard" not in record:
        raise WholeRunError(
            f"{path}: this is the record of a whole run, not of a shard; "
            "merge only what `pytest --ei-shard I/N --ei-json FILE` wrote"
        )
    stamp = record["shard"]
    if isinstance(stamp, dict) and stamp.get("version") != SHARD_VERSION:
        raise ClaimError(
            f"{path}: it has shard format {stamp.get('version')}, and this version reads "
            f"{SHARD_VERSION}; merge with the pytest-ei that ran the shards"
        )
    if not _is_sound(stamp):
        raise ClaimError(f"{path}: its `shard` key is damaged; run that shard again")
    return Shard(path, stamp, record)


def _is_sound(stamp: ShardStamp) -> bool:
    try:
        TypeAdapter(ShardStamp).validate_python(stamp, strict=True)
    except ValidationError:
        return False
    return stamp["index"] <= stamp["count"] and plan_hash(stamp["plan"]) == stamp["plan_hash"]


def read_shards(paths: Sequence[Path]) -> tuple[list[Shard], list[str]]:
    """The shards that can be read, and what is wrong with each of the other files."""
    shards, faults = [], []
    for path in paths:
        try:
            shards.append(read_shard(path))
        except WholeRunError:
            raise
        except ClaimError as error:
            faults.append(str(error))
    return shards, faults


def merge(shards: Sequence[Shard], faults: Sequence[str] = ()) -> Merged:
    _require_one_run(shards)
    finished = {each.stamp["index"]: each for each in shards if each.stamp["finished"]}
    plan = next(filter(None, (each.stamp["plan"] for each in shards)), None)
    members = plan["members"].values() if plan else ()
    claims = {(i, c["id"]): c for i, each in finished.items() for c in each.record["claims"]}
    labels = {(i, e["id"]): e for i, each in finished.items() for e in each.record["labels"]}
    record = make_record(
        [claims.get((m["shard"], each["id"]), each) for m in members for each in m["claims"]],
        [labels.get((m["shard"], each["id"]), each) for m in members for each in m["labels"]],
        [*faults, *_gaps(shards), *(error for each in shards for error in each.record["errors"])],
        _ledger([each.record for each in shards]),
    )
    reds = [each["red"] for each in record["claims"]] + [each["red"] for each in record["labels"]]
    is_red = not shards or bool(record["errors"]) or any(reds)
    failed = sorted(test for each in shards for test in each.stamp["failed"])
    return Merged(record, failed, max([int(is_red), *(s.stamp["exit"] for s in finished.values())]))


def _ledger(records: Sequence[Record]) -> Ledger:
    """All shards read the same lock files, but one that was killed early says nothing of them."""
    return {
        "registered": [name for each in records for name in each.get("not_run", ())],
        "orphaned": max((each.get("orphaned", []) for each in records), key=len, default=[]),
        "retired": max((each.get("retired", []) for each in records), key=len, default=[]),
    }


def _gaps(shards: Sequence[Shard]) -> Iterator[str]:
    stamps = {each.stamp["index"]: each.stamp for each in shards}
    count = shards[0].stamp["count"] if shards else 0
    for index in range(1, count + 1):
        if index not in stamps:
            yield f"shard {index}/{count}: no record"
        elif not stamps[index]["finished"]:
            yield f"shard {index}/{count}: did not finish"


def _require_one_run(shards: Sequence[Shard]) -> None:
    seen: dict[int, Shard] = {}
    planned = next((each for each in shards if each.stamp["plan"]), None)
    for shard in shards:
        stamp, first = shard.stamp, shards[0]
        if stamp["count"] != first.stamp["count"]:
            raise ClaimError(
                f"{first.path} is one of {first.stamp['count']} shards, and {shard.path} is one "
                f"of {stamp['count']}; merge the shards of one run"
            )
        if (twin := seen.setdefault(stamp["index"], shard)) is not shard:
            raise ClaimError(
                f"{twin.path} and {shard.path} are both shard {stamp['index']}/{stamp['count']}; "
                "give each shard once"
            )
        if planned and stamp["plan"] and stamp["plan_hash"] != planned.stamp["plan_hash"]:
            raise ClaimError(
                f"{planned.path} and {shard.path} are not of one run: "
                f"{_difference(planned, shard)}. Run every shard on the same files, "
                "with the same arguments"
            )


def _difference(one: Shard, other: Shard) -> str:
    ours, theirs = one.stamp["plan"], other.stamp["plan"]
    assert ours
    assert theirs
    for name in ours["settings"] | theirs["settings"]:
        first, second = (each["settings"].get(name, "not given") for each in (ours, theirs))
        if first != second:
            return f"{name} is {first} in one and {second} in the other"
    for name in sorted(ours["members"] | theirs["members"]):
        if name not in ours["members"] or name not in theirs["members"]:
            return f"only {(one if name in ours['members'] else other).path} collected {name}"
    for name, member in ours["members"].items():
        if member["version"] != theirs["members"][name]["version"]:
            return f"they hold different versions of {name}, or of its data, pins or lock file"
    return "they selected different tests"
