"""The git commit that a run started from, and a patch of all that was not committed."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from pytest_ei.record.redaction import Redactor, is_secret_file

RUN_NAME = re.compile(r"\d{8}T\d{6}Z(\.\d+)?-\w+")
MOST_FILES = 300
MOST_FILE_BYTES = 2 << 20
MOST_BYTES = 32 << 20
# What a claim can depend on. Other untracked files may be anyone's notes, and stay private.
_INPUTS = (
    *(".lock", ".yaml", ".yml", ".py", ".toml", ".ini", ".cfg"),
    *(".npy", ".jsonl", ".json", ".csv", ".tsv", ".txt", ".gz", ".safetensors"),
)
_DIFF = (
    *("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", "--unified=3"),
    *("--src-prefix=a/", "--dst-prefix=b/", "--submodule=short"),
)


class NoRepositoryError(Exception):
    """Git is missing, or the folder is in no repository."""


@dataclass
class WorkingTree:
    root: Path
    commit: str | None
    branch: str | None
    remote: str | None
    dirty: bool = False
    patch: bytes = b""
    withheld: list[dict[str, str]] = field(default_factory=list)


def read(folder: Path, redactor: Redactor, outputs: Collection[Path]) -> WorkingTree:
    """`outputs` are files that a run writes, and so no part of what it started from."""
    root = Path(_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n"))

    def optional(*arguments: str) -> str | None:
        return _git(root, *arguments).strip() or None

    tree = WorkingTree(
        root,
        optional("rev-parse", "--verify", "--quiet", "HEAD"),
        optional("branch", "--show-current"),
        optional("config", "--get", "remote.origin.url"),
    )
    base = tree.commit or _git(root, "hash-object", "-t", "tree", "--stdin").strip()
    changed = _git(root, *_DIFF, "--name-only", "-z", base, "--").split("\0")[:-1]
    untracked = _git(root, "ls-files", "--others", "--exclude-standard", "-z").split("\0")[:-1]
    inputs = [
        name
        for name in untracked
        if name.lower().endswith(_INPUTS)
        and root / name not in outputs
        and not any(map(RUN_NAME.fullmatch, name.split("/")))
    ]
    # Nearest the top first, so that a stray environment cannot crowd the claims out.
    wanted = [(name, (base, "--", name)) for name in changed] + [
        (name, ("--no-index", "--", os.devnull, name))
        for name in sorted(inputs, key=lambda name: name.count("/"))
    ]
    tree.dirty = bool(wanted)
    for name, sides in wanted[:MOST_FILES]:
        patch, note = _patch(tree, name, sides, redactor)
        tree.patch += patch
        if note:
            tree.withheld.append({"file": name, "why": note})
    if rest := wanted[MOST_FILES:]:
        why = f"left out with {len(rest) - 1} more: a patch holds {MOST_FILES} files"
        tree.withheld.append({"file": rest[0][0], "why": why})
    return tree


def _patch(
    tree: WorkingTree, name: str, sides: tuple[str, ...], redactor: Redactor
) -> tuple[bytes, str]:
    """One file's part of the patch, and a note if that is not the whole of its change."""
    file, too_large = tree.root / name, (b"", "left out: too large")
    if is_secret_file(name):
        return b"", "left out: by its name it may hold secrets"
    if "--no-index" in sides and file.is_file() and file.stat().st_size > MOST_FILE_BYTES:
        return too_large
    binary = ["--binary"] if name.endswith(".npy") else []
    diff = _git(tree.root, *_DIFF, *binary, *sides)
    if len(diff) > min(MOST_FILE_BYTES, MOST_BYTES - len(tree.patch)):
        return too_large
    if re.search(r"^Binary files .* differ$", diff, re.MULTILINE):
        return b"", "left out: binary, so it cannot be checked for secrets"
    if not diff:
        return b"", "left out: git shows no patch for it"
    clean = diff if "\nGIT binary patch\n" in diff else redactor.text(diff)
    # A patch applies only while every line but those that it adds is as git wrote it.
    if _without_additions(clean) != _without_additions(diff):
        return b"", "left out: it holds what looks like a secret"
    note = "what looks like a secret is replaced by [withheld]" if clean != diff else ""
    return clean.encode(errors="surrogateescape"), note


def _without_additions(diff: str) -> str:
    return re.sub(r"(?m)^\+(?!\+\+ ).*$", "+", diff)


def _git(folder: Path, *arguments: str) -> str:
    """Git's output. Its exit code 1 means "none" or "they differ", and is no fault."""
    command = ["git", "--no-optional-locks", "--literal-pathspecs", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, input=b"", capture_output=True)
    except OSError as error:
        raise NoRepositoryError(f"git could not be run: {error.strerror}") from None
    if done.returncode not in (0, 1):
        raise NoRepositoryError(done.stderr.decode(errors="replace").partition("\n")[0])
    return done.stdout.decode(errors="surrogateescape")
