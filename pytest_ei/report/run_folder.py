"""A run's folder: all that someone else needs to read its evidence, and to replay it."""

from __future__ import annotations

import hashlib
import json
import re
import shlex
import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from markupsafe import Markup

from pytest_ei.record.entries import Record
from pytest_ei.record.runs import record_text
from pytest_ei.report import evidence_files
from pytest_ei.report.provenance import Provenance
from pytest_ei.report.templating import environment
from pytest_ei.report.words import printable

_HASH_SHOWN = 12
_PATCH = "uncommitted.patch"


def write(parent: Path, record: Record, page: str, provenance: Provenance) -> Path:
    """A new folder in `parent`, which is whole or else is removed."""
    folder = _reserve(parent, f"{provenance.started:%Y%m%dT%H%M%SZ}", _registration_hash(record))
    try:
        for name, content in _files(record, page, provenance):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            raw = content if isinstance(content, bytes) else content.encode(errors="replace")
            (folder / name).write_bytes(raw)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return folder


def _registration_hash(record: Record) -> str:
    hashes = sorted(c["registration"]["hash"] for c in record["claims"] if c["registration"])
    if len(hashes) > 1:
        hashes = [hashlib.sha256(" ".join(hashes).encode()).hexdigest()]
    return hashes[0][:_HASH_SHOWN] if hashes else "unregistered"


def _reserve(parent: Path, time: str, digest: str) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    names = (f"{time}.{n}-{digest}" if n > 1 else f"{time}-{digest}" for n in count(1))
    while True:
        try:
            (folder := parent / next(names)).mkdir()
        except FileExistsError:
            continue
        return folder


def _files(record: Record, page: str, provenance: Provenance) -> Iterator[tuple[str, str | bytes]]:
    facts = provenance.of(record)
    yield "record.json", record_text(record)
    yield "report.html", page
    yield "provenance.json", json.dumps(facts, indent=1) + "\n"
    if provenance.patch:
        yield _PATCH, provenance.patch
    yield from ((f"evidence/{name}", text) for name, text in evidence_files.files(record))
    template = environment(html=False).get_template("INTERPRETATION.md.jinja")
    replay = _replay(facts, has_patch=bool(provenance.patch))
    text = template.render(record=record, facts=facts, replay=replay, patch=provenance.patch)
    yield "INTERPRETATION.md", text


def _replay(facts: dict[str, Any], *, has_patch: bool) -> Markup:
    """A block of shell commands, in a fence that nothing in them can close."""
    lines = []
    if commit := facts["git"]["commit"]:
        lines.append(f"git checkout {commit}")
    if has_patch:
        lines.append(f'git apply "$RUN/{_PATCH}"')
    if facts["folder"] != ".":
        lines.append(shlex.join(["cd", "--", facts["folder"]]))
    script = printable("\n".join([*lines, facts["command"]]))
    fence = "```" + max(re.findall("`*", script))
    return Markup(f"{fence}sh\n{script}\n{fence}")
