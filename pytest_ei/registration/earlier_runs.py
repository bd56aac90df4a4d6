"""The day on which a claim was first run on its items, noted outside the project's files.

    runs/PROJECT/items/ITEMS     a short hash of each prompt
    runs/PROJECT/MARK/ITEMS.DAY  an empty file

A mark is the claim's id, or what it measures, so that it is known again under another name. Files
are only ever added, so workers need no lock.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pytest_ei.errors import ClaimError
from pytest_ei.files.digests import digest
from pytest_ei.files.paths import cache_folder
from pytest_ei.files.writing import write_whole
from pytest_ei.registration.fingerprint import target_digest
from pytest_ei.registration.manifest import manifest
from pytest_ei.spec.claims.located import Located, project_root
from pytest_ei.spec.data.declared import Data
from pytest_ei.spec.data.items import load_items
from pytest_ei.spec.models.model import model_name

# Fresh items from the same templates may repeat a few by chance.
_MOST_SHARED = 0.1


def today() -> str:
    return datetime.now(UTC).date().isoformat()


def note_run(located: Located, *, with_repeats: bool = False) -> None:
    """A folder that is read-only or full fails no run, and a fault in the claim is a finding."""
    with suppress(OSError, ClaimError):
        folder = _folder(located)
        for prompts in _prompt_sets(located, with_repeats=with_repeats):
            text = "\n".join(sorted(prompts))
            name = digest(text)
            if not (folder / "items" / name).exists():
                write_whole(folder / "items" / name, text)
            for mark in _marks(located):
                (folder / mark).mkdir(exist_ok=True)
                if not any((folder / mark).glob(f"{name}.*")):
                    (folder / mark / f"{name}.{today()}").touch()


def first_run(located: Located, earlier_ids: Iterable[str] = ()) -> str | None:
    """The first day on which it ran on more than a tenth of the items that it now has."""
    if not os.path.isdir(folder := _folder(located)):
        return None
    marks = _marks(located, earlier_ids)
    notes = {(file.suffix[1:], file.stem) for mark in marks for file in (folder / mark).glob("*.*")}
    now = _prompt_sets(located) if notes else []
    seen: set[str] = set()
    for day, name in sorted(notes):
        with suppress(OSError, UnicodeDecodeError):
            seen.update((folder / "items" / name).read_text(encoding="ascii").split())
        if any(len(prompts & seen) > _MOST_SHARED * len(prompts) for prompts in now):
            return day
    return None


def _folder(located: Located) -> Path:
    root = project_root(located.paths.folder) or located.root
    return cache_folder() / "runs" / digest(os.path.realpath(root))


def _marks(located: Located, earlier_ids: Iterable[str] = ()) -> list[str]:
    claim = located.claim
    subject = [model_name(claim.model), target_digest(located)]
    kinds = {check.kind for check in claim.predicts or claim.evidence}
    return list(map(digest, [located.id, *earlier_ids, *([subject, kind] for kind in kinds)]))


def _prompt_sets(located: Located, *, with_repeats: bool = False) -> list[set[str]]:
    claim = located.claim
    keys, parts = ["data", "evidence", "rivals", "predicts"], manifest(claim).parts
    if with_repeats:
        keys.append("across")
    values = (each.value for key in keys for each in parts[key].walk())
    tested = dict.fromkeys(value for value in values if isinstance(value, Data))
    if not tested:  # stored arrays, or own checks, hold the items
        return [{digest(model_name(claim.model))}]
    sets = (load_items(data, located.paths, like=claim.data) for data in tested)
    return [{digest(each)[:12] for each in items.identities(["prompt"])} for items in sets]
