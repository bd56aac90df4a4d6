"""What the lock files of a run's folders hold beside the claims that it judges."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from pytest_ei.errors import ClaimError
from pytest_ei.record.runs import Ledger
from pytest_ei.registration.lock_file import read_lock
from pytest_ei.registration.orphans import id_of, orphans


def read_ledger(folders: Iterable[Path], root: Path) -> Ledger:
    ledger: Ledger = {"registered": [], "orphaned": [], "retired": [], "errors": []}
    for folder in sorted(set(folders)):
        try:
            lock = read_lock(folder)
        except ClaimError as error:
            ledger["errors"].append(str(error))
            continue
        gone = set(orphans(lock))
        for key, entry in lock.claims.items():
            name = id_of(key, folder, root)
            if key in gone:
                ledger["orphaned"].append({"id": name, "amendments": len(entry["amendments"])})
            else:
                ledger["registered"].append(name)
        for each in lock.retired:
            name = id_of(each["name"], folder, root)
            ledger["retired"].append({"id": name, "date": each["date"], "reason": each["reason"]})
    return ledger
