"""Which shard runs which test. Each shard works out the same plan by itself."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_ei.files.digests import digest
from pytest_ei.record.claims import ClaimRecord, Header
from pytest_ei.record.entries import ClaimEntry, LabelEntry, Plan, PlannedMember
from pytest_ei.record.redaction import Redactor


@dataclass(frozen=True)
class Member:
    """A claim, with its header, or a label suite, with its labels as they are before a run."""

    id: str
    version: str
    tests: Sequence[str]
    header: Header | None = None
    labels: Sequence[LabelEntry] = ()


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
    members: Iterable[Member], shards: Mapping[str, int], count: int, settings: dict[str, Any]
) -> Plan:
    """All that `ei merge` needs in order to speak for a shard that it never hears from."""
    planned: dict[str, PlannedMember] = {}
    for member in sorted(members, key=lambda each: each.id):
        shard = shards[member.tests[0]]
        reason = f"shard {shard}/{count} did not report"
        planned[member.id] = {
            "shard": shard,
            "version": member.version,
            "claims": [_unreported(member.header, reason)] if member.header else [],
            "labels": [{**label, "reason": reason} for label in member.labels],
        }
    return {"settings": settings, "members": Redactor().json(planned), "tests": digest(shards)}


def _unreported(header: Header, reason: str) -> ClaimEntry:
    record = ClaimRecord(header)
    for tests in header["tests"].values():
        for test in tests:
            record.lose(test, reason)
    return {**record.entry(), "met": False, "partial": True}
