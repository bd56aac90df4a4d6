"""Shards as tasks on a running Ray cluster. Their files come back as the tasks' results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import ray

from pytest_ei.distributed.engines import Request
from pytest_ei.distributed.task import Task
from pytest_ei.errors import ClaimError


def _shard(task: Task, threads: int) -> str:
    return task.run_packed(threads)


class Engine:
    pause = 0.2

    def __init__(self, request: Request, _say: Callable[[str], None]) -> None:
        try:
            # Never starts a cluster: it joins the one in RAY_ADDRESS, or this machine's.
            ray.init(address="auto", logging_level="error")
        except (ConnectionError, ValueError) as error:
            raise ClaimError(
                f"no Ray cluster answered ({error}); set RAY_ADDRESS, or run `ray start --head`"
            ) from None
        self.request = request
        self.running: dict[Any, Task] = {}

    def start(self, tasks: Sequence[Task]) -> None:
        cpus, gpus = self.request.cpus, self.request.gpus
        remote = ray.remote(num_cpus=cpus, num_gpus=gpus, max_retries=0)(_shard)
        for task in tasks:
            self.running[remote.remote(task, cpus)] = task

    def ended(self) -> list[Task]:
        ready, _ = ray.wait(list(self.running), num_returns=len(self.running), timeout=0)
        for result in ready:
            try:
                output = ray.get(result)
            except ray.exceptions.RayError as error:
                output = str(error)
            self.running[result].unpack(output)
        return [self.running.pop(result) for result in ready]

    def stop(self) -> None:
        for result in self.running:
            ray.cancel(result)
        ray.shutdown()
