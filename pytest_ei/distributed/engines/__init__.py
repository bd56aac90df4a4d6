"""What can run shards: one module for each, with a class `Engine`."""

from __future__ import annotations

import importlib
import os
import secrets
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from pytest_ei.distributed.task import Task
from pytest_ei.errors import ClaimError

_LIBRARIES = {"ray": "ray", "slurm": "submitit"}
_ANSWER_SECONDS = 120


@dataclass(frozen=True)
class Request:
    """What each shard asks of a cluster."""

    cpus: int = 2
    gpus: int = 0
    minutes: int = 120
    sbatch: Mapping[str, str | bool] = field(default_factory=dict)
    image: str | None = None
    namespace: str | None = None
    pod: Path | None = None


class Runner(Protocol):
    """What `Launch` asks of an engine, which runs tasks here or on a cluster."""

    pause: float  # seconds between calls of `ended`

    def start(self, tasks: Sequence[Task]) -> None: ...

    def ended(self) -> list[Task]:
        """The tasks that have ended since the last call, in any way, with their files in place."""

    def stop(self) -> None:
        """Cancel what is left."""


class NoAnswerError(ClaimError):
    """A cluster's program failed. That may pass, so a launch asks a few times more."""


def detect(request: Request) -> tuple[str, str]:
    """Where to run, and why. No host is asked."""
    if request.image:
        return "kubernetes", "--image is given"
    if os.environ.get("RAY_ADDRESS"):
        return "ray", "RAY_ADDRESS is set"
    if os.environ.get("SLURM_JOB_ID"):
        return "local", "this is a Slurm job already"
    if shutil.which("sbatch"):
        return "slurm", "sbatch is on PATH"
    return "local", "no cluster was found"


def open_engine(name: str, request: Request, say: Callable[[str], None]) -> Runner:
    if (library := _LIBRARIES.get(name)) and not find_spec(library):
        raise ClaimError(
            f"shards on {name} need the package {library}: run `pip install {library}`, "
            "or use --on local"
        )
    return importlib.import_module(f"{__name__}.{name}").Engine(request, say)


def new_name() -> str:
    return f"ei-{secrets.token_hex(4)}"


def need_programs(*names: str) -> None:
    if missing := [name for name in names if not shutil.which(name)]:
        raise ClaimError(
            f"the cluster's own programs are needed, and these are not on PATH: "
            f"{', '.join(missing)}; install them, or use --on local"
        )


def ask(*command: str, given: str = "") -> str:
    try:
        done = subprocess.run(
            command,
            input=given,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_ANSWER_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise NoAnswerError(f"{command[0]} gave no answer in {_ANSWER_SECONDS} s") from None
    if done.returncode:
        raise NoAnswerError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout
