"""Shards as processes of this machine, which share its cores and GPUs."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress

from pytest_ei.distributed.engines import NoAnswerError, Request, ask
from pytest_ei.distributed.task import Task, thread_limits

_GRACE_SECONDS = 10


def shares(shards: int, cores: int, gpus: Sequence[str]) -> list[dict[str, str]]:
    """The environment of each process that may run at one time: at most one to a core."""
    slots = min(shards, cores)
    asked = os.environ.get("OMP_NUM_THREADS", "")
    most = int(asked) if asked.isdecimal() and int(asked) else cores
    limits = [thread_limits(min(most, cores // slots)) for _ in range(slots)]
    for slot, each in enumerate(limits if gpus else ()):
        each["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[slot % len(gpus) :: slots])
    return limits


def visible_gpus() -> list[str]:
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [each.strip() for each in listed.split(",") if each.strip()]
    if shutil.which("nvidia-smi"):
        with suppress(NoAnswerError):  # it fails where there is a driver and no card
            return ask("nvidia-smi", "--query-gpu=index", "--format=csv,noheader").split()
    return []


class Engine:
    pause = 0.05

    def __init__(self, _request: Request, _say: Callable[[str], None]) -> None:
        self.free: list[dict[str, str]] | None = None
        self.waiting: list[Task] = []
        self.running: dict[subprocess.Popen[bytes], tuple[Task, dict[str, str]]] = {}

    def start(self, tasks: Sequence[Task]) -> None:
        if self.free is None:
            pinned = getattr(os, "sched_getaffinity", None)
            cores = len(pinned(0)) if pinned else os.cpu_count() or 1
            self.free = shares(len(tasks), cores, visible_gpus())
        self.waiting += tasks

    def ended(self) -> list[Task]:
        assert self.free is not None
        done = []
        for process in [each for each in self.running if each.poll() is not None]:
            task, share = self.running.pop(process)
            task.ended(process.returncode)
            self.free.append(share)
            done.append(task)
        while self.waiting and self.free and not done:
            task, share = self.waiting.pop(0), self.free.pop(0)
            self.running[task.start(share)] = task, share
        return done

    def stop(self) -> None:
        for process in self.running:
            process.send_signal(signal.SIGINT)  # so that pytest stops its own workers
        for process in self.running:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS)
            process.kill()
            process.wait()
