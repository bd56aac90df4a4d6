"""Registers claims in their folder's lock file, and keeps the reason for every change."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pytest_ei.errors import ClaimError
from pytest_ei.files.digests import digest
from pytest_ei.files.text import one_line
from pytest_ei.registration.earlier_runs import first_run, today
from pytest_ei.registration.fingerprint import COVER, Fingerprints
from pytest_ei.registration.lock_file import Entry, Lock, editing, lock_path, read_lock
from pytest_ei.registration.orphans import folders_with_locks, id_of
from pytest_ei.registration.renames import UnclaimedEntry, earlier_entries
from pytest_ei.spec.claims.located import Located, project_root
from pytest_ei.verdict import Disposition, at_least

_ASK_FOR_A_REASON = 'Nothing was written. Say why with --reason "...": it stays in the lock file.'
_IF_IT_IS_NEW = (
    "If a claim is new and not a renamed one, first retire the old entry: "
    'ei register --retire ID --reason "..."'
)


@dataclass(frozen=True)
class Registration:
    """How a claim stands to its lock entry. Gate 5 asks for it, and the record holds it."""

    status: Literal["registered", "unregistered", "changed"]
    hash: str
    changed: tuple[str, ...] = ()
    amendments: tuple[dict[str, Any], ...] = ()
    run_before: str | None = None
    earlier_names: tuple[str, ...] = ()


def registration(located: Located) -> Registration:
    claim, entry = Fingerprints(located), read_lock(located.paths.folder).claims.get(located.key)
    if entry is None:
        return Registration("unregistered", digest(claim.parts()))
    changed = _changes(claim, entry)
    return Registration(
        "changed" if changed else "registered",
        digest(claim.like(entry)),
        tuple(changed),
        tuple(entry["amendments"]),
        entry.get("run_before"),
        tuple(entry.get("earlier_names", ())),
    )


def register(claims: Sequence[Located], reason: str | None = None) -> dict[str, str]:
    """Register all the claims or none, and say what happened to each."""
    hashed = list(map(Fingerprints, claims))
    for claim in hashed:
        claim.parts()  # before other writers are kept out, as it can take long
    folders = {located.paths.folder for located in claims}
    paths = {folder: lock_path(folder) for folder in folders}
    with editing(folders | _moved_from(hashed)) as locks:
        own = {folder: locks[path].claims for folder, path in paths.items()}
        new = [each for each in hashed if each.located.key not in own[each.located.paths.folder]]
        followed = {new[i]: each for i, each in earlier_entries(new, locks.values()).items()}
        outcomes, unexplained, advice = {}, [], []
        for claim in hashed:
            located, earlier = claim.located, followed.get(claim)
            entries = own[located.paths.folder]
            update = _Update(claim, earlier.entry if earlier else entries.get(located.key), earlier)
            if update.changed and not (reason and reason.strip()):
                unexplained.append(update.complaint)
                if earlier and not earlier.retirement:
                    advice = [_IF_IT_IS_NEW]
            if earlier:
                earlier.remove()
            entries[located.key] = entry = update.entry(reason)
            outcomes[located.id] = update.outcome(entry)
        if unexplained:
            raise ClaimError("\n".join([*unexplained, _ASK_FOR_A_REASON, *advice]))
    return outcomes


def retire(keys: Sequence[tuple[Path, str]], reason: str | None) -> None:
    """Set aside these entries, each given by its folder and key, with all of their history."""
    if not (reason and reason.strip()):
        raise ClaimError(f"retiring a claim needs a reason. {_ASK_FOR_A_REASON}")
    with editing(folder for folder, _ in keys) as locks:
        for folder, key in keys:
            lock = locks[lock_path(folder)]
            if entry := lock.claims.pop(key, None):
                lock.retired.append(
                    {"name": key, "date": today(), "reason": reason, "entry": entry}
                )


def _changes(claim: Fingerprints, entry: Entry) -> list[str]:
    parts, registered = claim.like(entry), entry["parts"]
    changed = sorted(key for key in parts | registered if parts.get(key) != registered.get(key))
    if not changed and entry["hash"] != digest(parts):
        changed.append("hash")
    if not at_least(claim.located.claim.expect, Disposition(entry["expect"])):
        changed.append("expect")
    return changed


def _moved_from(claims: Sequence[Fingerprints]) -> set[Path]:
    """The folders of the project in which a claim that is new here has left its entry."""
    new = [c for c in claims if c.located.key not in read_lock(c.located.paths.folder).claims]
    places = ((claim.located.file, claim.located.root) for claim in new)
    roots = {root for file, root in places if file and file.is_relative_to(root)}
    # With no configuration the root is the current folder, which may be all of a disk or home.
    roots = {root for root in roots if project_root(root) or not Path.home().is_relative_to(root)}
    return {each.lock.folder for each in earlier_entries(new, _locks_under(roots)).values()}


def _locks_under(roots: set[Path]) -> Iterator[Lock]:
    for folder in (each for root in sorted(roots) for each in folders_with_locks(root)):
        # A damaged lock is for those who run or register its own claims to mend.
        with suppress(ClaimError):
            yield read_lock(folder)


class _Update:
    """Takes one claim from its old entry, if it has one, to its new one."""

    def __init__(
        self, claim: Fingerprints, old: Entry | None, earlier: UnclaimedEntry | None
    ) -> None:
        self.claim, self.located, self.old = claim, claim.located, old
        self.retirement = earlier.retirement if earlier else None
        was = id_of(earlier.key, earlier.lock.folder, self.located.root) if earlier else None
        self.old_name = was if was != self.located.id else None
        self.changed = _changes(claim, old) if old else []
        if self.changed and self.old_name:
            self.changed.append("name")

    @property
    def complaint(self) -> str:
        was = f", which was {self.old_name}," if self.old_name else ""
        return one_line(f"{self.located.id}{was} has changed ({', '.join(self.changed)})")

    def outcome(self, entry: Entry) -> str:
        if self.changed:
            return "amended"
        if self.old_name:
            return "renamed"
        same = self.old and all(entry[key] == self.old[key] for key in ("hash", "expect"))
        return "unchanged" if same and not self.retirement else "registered"

    def entry(self, reason: str | None) -> Entry:
        old, parts = self.old or {}, self.claim.parts()
        names = list(old.get("earlier_names", ()))
        if self.old_name:
            names.append(self.old_name)
        entry = {
            "hash": digest(parts),
            "cover": COVER,
            "expect": str(self.located.claim.expect),
            "registered": old.get("registered", today()),
            "parts": dict(sorted(parts.items())),
            "amendments": [*old.get("amendments", ()), *self._amendments(reason)],
        }
        optional = {
            "waivers": [{"word": word, "reason": why} for word, why in self.located.claim.waive],
            "run_before": self._run_before(names),
            "earlier_names": names,
        }
        return entry | {key: value for key, value in optional.items() if value}

    def _amendments(self, reason: str | None) -> Iterator[dict[str, Any]]:
        old = self.old or {}
        was = {key: old[key] for key in ("hash", "expect", "waivers", "run_before") if key in old}
        if self.retirement:
            date, why = self.retirement["date"], self.retirement["reason"]
            yield {"date": date, "reason": why, "changed": ["retired"], "was": was}
        if self.changed:
            named = was | {"name": self.old_name} if self.old_name else was
            yield {"date": today(), "reason": reason, "changed": self.changed, "was": named}

    def _run_before(self, earlier_names: list[str]) -> str | None:
        known = self.old.get("run_before") if self.old else None
        if self.old and not self.changed:
            return known  # any run since then came after this version was registered
        if "data" in self.changed:
            known = None  # it was of other items, and stays with the amendment
        return min(filter(None, [known, first_run(self.located, earlier_names)]), default=None)
