"""Where a run came from: its code, packages, machine, models and command."""

from __future__ import annotations

import csv
import os
import platform
import shlex
import subprocess
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from pytest_ei.record.entries import ClaimEntry, Record
from pytest_ei.record.redaction import Redactor
from pytest_ei.report import working_tree

VERSION = 1
_GPU_FACTS = ("index", "name", "memory.total", "driver_version")


class Provenance:
    """The facts of a run folder's provenance.json, and its patch.

    The plugin makes it as the run starts, since files may be edited while it goes on.
    """

    def __init__(
        self, command: Sequence[str], folder: Path, root: Path, outputs: Collection[Path] = ()
    ) -> None:
        self.started, self.redactor = datetime.now(UTC), Redactor()
        self.command, self.folder = shlex.join(self.redactor.arguments(command)), folder.resolve()
        self.patch, self.git = b"", dict[str, Any]()
        try:
            tree = working_tree.read(root, self.redactor, [each.resolve() for each in outputs])
        except working_tree.NoRepositoryError as error:
            self.git = {"commit": None, "unavailable": str(error)}
            return
        self.patch = tree.patch
        self.git = {
            "commit": tree.commit,
            "branch": tree.branch,
            "remote": tree.remote,
            "dirty": tree.dirty,
            "withheld": tree.withheld,
        }
        if self.folder.is_relative_to(tree.root):
            self.folder = self.folder.relative_to(tree.root)

    def of(self, record: Record) -> dict[str, Any]:
        # The first of a name on the path is the one that Python imports.
        packages = {each.name: each.version for each in reversed([*distributions()]) if each.name}
        facts = {
            "version": VERSION,
            "started": self.started.isoformat(timespec="seconds"),
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "command": self.command,
            "folder": self.folder.as_posix(),
            "git": self.git,
            "host": {
                "name": platform.node(),
                "platform": platform.platform(),
                "cpus": os.cpu_count(),
                "python": platform.python_version(),
                "gpus": _gpus(),
                "visible_gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
            },
            "claims": list(map(_claim, record["claims"])),
            "packages": dict(sorted(packages.items(), key=lambda each: each[0].lower())),
        }
        return self.redactor.json(facts)


def _claim(claim: ClaimEntry) -> dict[str, Any]:
    registration, model = claim["registration"], claim["model"]
    return {
        "id": claim["id"],
        "hash": registration["hash"] if registration else None,
        "seed": claim.get("seed"),
        "model": model["name"] if model else None,
        "models": claim.get("models") or ([model] if model else []),
    }


def _gpus() -> list[dict[str, str]] | None:
    """From NVIDIA's driver, which needs no torch. None if it is there and gives no answer."""
    command = ["nvidia-smi", f"--query-gpu={','.join(_GPU_FACTS)}", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30)
    except FileNotFoundError:
        return []
    except (OSError, subprocess.SubprocessError):
        return None
    return list(csv.DictReader(done.stdout.splitlines(), _GPU_FACTS, skipinitialspace=True))
