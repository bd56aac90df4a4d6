"""Joins shards' records into the one that a serial run would have written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_ei.distributed.history import ledger_of_shards, with_history
from pytest_ei.distributed.shards import Shard, WholeRunError, read_shard
from pytest_ei.errors import ClaimError
from pytest_ei.files.paths import write_whole
from pytest_ei.gates.record import Json
from pytest_ei.report import terminal
from pytest_ei.report.records import record_text, whole_record


@dataclass(frozen=True)
class Merged:
    record: Json
    failed: Sequence[str] = ()  # tests of which the record says nothing
    exit: int = 1

    def write(self, path: Path) -> None:
        write_whole(path, record_text(self.record))

    def show(self) -> None:
        terminal.show(self.record)
        for test in self.failed:
            print(f"FAILED {test}")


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
    _refuse_strangers(shards)
    finished = {each.stamp.index: each for each in shards if each.stamp.finished}
    plan = next((each.stamp.plan for each in shards if each.stamp.plan), None)
    errors = [*faults, *_gaps(shards), *(e for each in shards for e in each.record["errors"])]
    entries: dict[str, list[Json]] = {"claims": [], "labels": []}
    for kind, kept in entries.items():
        heard = {(i, e["id"]): e for i, each in finished.items() for e in each.record[kind]}
        for member in plan["members"].values() if plan else ():
            kept += [heard.get((member["shard"], each["id"]), each) for each in member[kind]]
    ledger = ledger_of_shards([each.record for each in shards])
    record = with_history(whole_record(**entries, errors=errors), ledger)
    red = not shards or bool(errors) or any(e["red"] for kept in entries.values() for e in kept)
    failed = sorted(test for each in shards for test in each.stamp.failed)
    return Merged(record, failed, max([int(red), *(s.stamp.exit for s in finished.values())]))


def _gaps(shards: Sequence[Shard]) -> Iterator[str]:
    stamps = {each.stamp.index: each.stamp for each in shards}
    count = shards[0].stamp.count if shards else 0
    for index in range(1, count + 1):
        if index not in stamps:
            yield f"shard {index}/{count}: no record"
        elif not stamps[index].finished:
            yield f"shard {index}/{count}: did not finish"


def _refuse_strangers(shards: Sequence[Shard]) -> None:
    seen: dict[int, Shard] = {}
    planned = next((each for each in shards if each.stamp.plan), None)
    for shard in shards:
        stamp, first = shard.stamp, shards[0]
        if stamp.count != first.stamp.count:
            raise ClaimError(
                f"{first.path} is one of {first.stamp.count} shards, and {shard.path} is one of "
                f"{stamp.count}; merge the shards of one run"
            )
        if (twin := seen.setdefault(stamp.index, shard)) is not shard:
            raise ClaimError(
                f"{twin.path} and {shard.path} are both shard {stamp.index}/{stamp.count}; "
                "give each shard once"
            )
        if planned and stamp.plan and stamp.plan_hash != planned.stamp.plan_hash:
            raise ClaimError(
                f"{planned.path} and {shard.path} are not of one run: "
                f"{_difference(planned, shard)}. Run every shard on the same files, "
                "with the same arguments"
            )


def _difference(one: Shard, other: Shard) -> str:
    assert one.stamp.plan
    assert other.stamp.plan
    ours, theirs = one.stamp.plan, other.stamp.plan
    for name, value in ours["settings"].items():
        if (second := theirs["settings"].get(name)) != value:
            return f"{name} is {value} in one and {second} in the other"
    for name in sorted(ours["members"] | theirs["members"]):
        if name not in ours["members"] or name not in theirs["members"]:
            return f"only {(one if name in ours['members'] else other).path} collected {name}"
    for name, member in ours["members"].items():
        if member["version"] != theirs["members"][name]["version"]:
            return f"they hold different versions of {name}, or of its data, pins or lock file"
    return "they selected different tests"
