"""Which shard runs which test. Each shard works out the same plan by itself."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from pytest_ei.files.digests import digest
from pytest_ei.gates.record import ClaimRecord, Json
from pytest_ei.report.redaction import Redactor


@dataclass(frozen=True)
class Member:
    """A claim, with its header, or a label suite, with its labels as they are before a run."""

    id: str
    version: str
    tests: Sequence[str]
    header: Json | None = None
    labels: Sequence[Json] = ()


def assign(tests: Collection[str], groups: Iterable[Sequence[str]], count: int) -> dict[str, int]:
    """Each test's shard, from 1. Groups that share a test stay together.

    They are dealt out in turn before the other tests, because they are where the time goes.
    """
    joined: dict[str, set[str]] = {}
    for group in groups:
        unit = set(group).union(*(joined.get(test, ()) for test in group))
        joined |= dict.fromkeys(unit, unit)
    units = sorted({id(unit): unit for unit in joined.values()}.values(), key=min)
    units += [{test} for test in sorted(set(tests) - set(joined))]
    return {test: number % count + 1 for number, unit in enumerate(units) for test in unit}


def make_plan(
    members: Iterable[Member], shards: Mapping[str, int], count: int, settings: Json
) -> Json:
    """All that `ei merge` needs in order to speak for a shard that it never hears from."""
    planned = {}
    for member in sorted(members, key=lambda each: each.id):
        shard = shards[member.tests[0]]
        reason = f"shard {shard}/{count} did not report"
        planned[member.id] = {
            "shard": shard,
            "version": member.version,
            "claims": [_unknown(member.header, reason)] if member.header else [],
            "labels": [label | {"reason": reason} for label in member.labels],
        }
    return {"settings": settings, "members": Redactor().json(planned), "tests": digest(shards)}


def _unknown(header: Json, reason: str) -> Json:
    record = ClaimRecord(header)
    for sources in header["sources"].values():
        for source in sources:
            record.lose(source, reason)
    return record.entry() | {"met": False, "partial": True}
