"""The lock file: what was registered in a folder, and why it changed."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from filelock import SoftFileLock, Timeout

from pytest_ei.errors import ClaimError
from pytest_ei.spec.fingerprint import digest, fingerprint
from pytest_ei.spec.located import Located
from pytest_ei.spec.paths import read_text, write_together, writing
from pytest_ei.verdict import Disposition, at_least

LOCK_NAME = "ei.lock"
LOCK_VERSION = 1
_MAX_BYTES = 64 << 20
_PATIENCE_SECONDS = 20


@dataclass(frozen=True)
class Registration:
    status: Literal["registered", "unregistered", "changed"]
    hash: str
    changed: tuple[str, ...] = ()
    amendments: tuple[dict[str, Any], ...] = ()


def registration(located: Located) -> Registration:
    entry = _read(_lock_path(located)).get(located.key)
    return _compare(located, fingerprint(located), entry)


def register(claims: Sequence[Located], reason: str | None = None) -> dict[str, str]:
    """Register all the claims or none, and say what happened to each."""
    hashes = [fingerprint(located) for located in claims]
    paths = sorted(set(map(_lock_path, claims)))
    with _alone_with(paths):
        locks = {path: _read(path) for path in paths}
        outcomes, unexplained, altered = {}, [], set()
        for located, parts in zip(claims, hashes, strict=True):
            entries = locks[_lock_path(located)]
            old = entries.get(located.key)
            state = _compare(located, parts, old)
            if state.changed and not (reason and reason.strip()):
                unexplained.append(f"{located.id} has changed ({', '.join(state.changed)})")
            entries[located.key] = new = _entry(located, parts, state, old, reason)
            if new != old:
                altered.add(_lock_path(located))
            verb = "unchanged" if new == old else "registered"
            outcomes[located.id] = "amended" if state.changed else verb
        if unexplained:
            advice = 'Nothing was written. Say why with --reason "...": it stays in the lock file.'
            raise ClaimError("\n".join([*unexplained, advice]))
        write_together({path: _as_text(locks[path]) for path in paths if path in altered})
    return outcomes


@contextmanager
def _alone_with(paths: Iterable[Path]) -> Iterator[None]:
    """Keep other writers out, with a marker beside each file that goes when the work is done."""
    with ExitStack() as held:
        for path in paths:
            marker = path.with_name(f".{path.name}.busy")
            with writing(path):
                try:
                    held.enter_context(SoftFileLock(marker, timeout=_PATIENCE_SECONDS))
                except Timeout:
                    raise ClaimError(
                        f"another process is registering in {path.parent}; "
                        f"if none is, delete {marker}"
                    ) from None
        yield


def _as_text(entries: dict[str, dict[str, Any]]) -> str:
    lock = {"version": LOCK_VERSION, "claims": dict(sorted(entries.items()))}
    return json.dumps(lock, indent=2, ensure_ascii=False) + "\n"


def _lock_path(located: Located) -> Path:
    return Path(os.path.realpath(located.paths.folder / LOCK_NAME))


def _compare(located: Located, parts: dict[str, str], entry: dict[str, Any] | None) -> Registration:
    if entry is None:
        return Registration("unregistered", digest(parts))
    changed = sorted(
        key for key in parts | entry["parts"] if parts.get(key) != entry["parts"].get(key)
    )
    if not changed and entry["hash"] != digest(parts):
        changed.append("hash")
    if not at_least(located.claim.expect, Disposition(entry["expect"])):
        changed.append("expect")
    status: Literal["changed", "registered"] = "changed" if changed else "registered"
    return Registration(status, digest(parts), tuple(changed), tuple(entry["amendments"]))


def _entry(
    located: Located,
    parts: dict[str, str],
    state: Registration,
    old: dict[str, Any] | None,
    reason: str | None,
) -> dict[str, Any]:
    today = datetime.now(UTC).date().isoformat()
    amendments = list(state.amendments)
    if old and state.changed:
        was = {"hash": old["hash"], "expect": old["expect"]}
        amendments.append({"date": today, "reason": reason, "changed": state.changed, "was": was})
    return {
        "hash": state.hash,
        "expect": str(located.claim.expect),
        "registered": old["registered"] if old else today,
        "parts": dict(sorted(parts.items())),
        "amendments": amendments,
    }


def _read(path: Path) -> dict[str, dict[str, Any]]:
    if not path.exists():
        return {}
    text = read_text(path, _MAX_BYTES)
    if "\n<<<<<<< " in text:
        raise ClaimError(f"{path} holds a merge conflict; resolve it, keeping every amendment")
    try:
        lock = json.loads(text)
        version, entries = lock["version"], lock.get("claims")
        if version == LOCK_VERSION:
            for entry in entries.values():
                Disposition(entry["expect"])
                _ = entry["hash"], entry["registered"], dict(entry["parts"]), [*entry["amendments"]]
            return entries
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ClaimError(f"{path} is damaged ({error}); restore it from version control") from None
    raise ClaimError(f"{path} has format version {version}; upgrade pytest-ei to read it")
