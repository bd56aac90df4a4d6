"""Finds the earlier entry of a claim that was renamed, moved or brought back from retirement."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_ei.registration.fingerprint import Fingerprints
from pytest_ei.registration.lock_file import Entry, Lock, cover_of
from pytest_ei.registration.orphans import orphans

_Likeness = tuple[object, ...]


@dataclass(frozen=True, eq=False)
class UnclaimedEntry:
    """An orphaned or retired entry, which `register` may give to a claim that has none."""

    lock: Lock
    key: str
    entry: Entry
    retirement: dict[str, Any] | None = None

    def remove(self) -> None:
        if self.retirement:
            self.lock.retired.remove(self.retirement)
        else:
            del self.lock.claims[self.key]


def earlier_entries(
    claims: Sequence[Fingerprints], locks: Iterable[Lock]
) -> dict[int, UnclaimedEntry]:
    """For the index of each claim that has one, the entry that is most like it. None is shared."""
    candidates = [each for lock in locks for each in _without_a_claim(lock)] if claims else []
    covers = {cover_of(each.entry) for each in candidates}
    found: dict[int, UnclaimedEntry] = {}
    taken: set[UnclaimedEntry] = set()
    # Those that are unchanged first, which settles the move of a whole folder in linear time.
    for likenesses_of in (_unchanged, _recognisable):
        by_likeness = defaultdict(list)
        for each in candidates:
            if each not in taken:
                for likeness in likenesses_of(each.entry["parts"], bool(each.retirement)):
                    by_likeness[likeness].append(each)
        pairs = [
            (index, each)
            for index, claim in enumerate(claims)
            if index not in found
            for cover in covers
            for is_retired in (False, True)
            for likeness in likenesses_of(claim.parts(cover), is_retired)
            for each in by_likeness.get(likeness, ())
        ]
        for index, each in sorted(pairs, key=lambda pair: _distance(claims[pair[0]], pair[1])):
            if index not in found and each not in taken:
                found[index] = each
                taken.add(each)
    return found


def _without_a_claim(lock: Lock) -> Iterator[UnclaimedEntry]:
    yield from (UnclaimedEntry(lock, key, lock.claims[key]) for key in orphans(lock))
    yield from (UnclaimedEntry(lock, each["name"], each["entry"], each) for each in lock.retired)


def _unchanged(parts: dict[str, str], _is_retired: bool) -> list[_Likeness]:
    return [tuple(sorted(parts.items()))]


def _recognisable(parts: dict[str, str], is_retired: bool) -> list[_Likeness]:
    """Retiring an entry is how an author says that a claim which is merely like it is another."""
    statement, target = parts.get("claim"), (parts.get("model"), parts.get("target"))
    if is_retired:
        return [("both", statement, target)]
    return [("statement", statement), ("target", target)]


def _distance(claim: Fingerprints, earlier: UnclaimedEntry) -> tuple[object, ...]:
    now, then = claim.like(earlier.entry), earlier.entry["parts"]
    return (
        sum(now.get(key) != then.get(key) for key in now | then),
        earlier.key != claim.located.key,
        earlier.lock.folder != claim.located.paths.folder,
        -len(earlier.entry["amendments"]),
    )
