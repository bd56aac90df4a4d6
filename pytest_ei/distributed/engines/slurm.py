"""Shards as a Slurm job array, through submitit. They write to a folder that the nodes share."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import submitit

from pytest_ei.distributed.engines import Request, ask, need_programs, new_name
from pytest_ei.distributed.task import Task
from pytest_ei.errors import ClaimError

_USERS_SETTINGS = re.compile(r"SLURM_(CONF|CONF_SERVER|CLUSTERS|JWT)|SBATCH_(?!JOB_NAME|ARRAY).*")
_FOLLOWED_BY = {"job_name", "array", "clusters", "output"}


class Engine:
    pause = 5.0

    def __init__(self, request: Request, say: Callable[[str], None]) -> None:
        if taken := _FOLLOWED_BY & set(request.sbatch):
            raise ClaimError(
                f"--sbatch: leave out {min(taken)}, which `ei launch` needs to follow its jobs"
            )
        need_programs("sbatch", "srun", "squeue", "scancel")
        self.request, self.say = request, say
        self.name = new_name()
        self.running: dict[str, tuple[Task, Any]] = {}

    def start(self, tasks: Sequence[Task]) -> None:
        executor = submitit.SlurmExecutor(tasks[0].folder / "slurm")
        executor.update_parameters(
            job_name=self.name,
            time=self.request.minutes,
            signal_delay_s=10,  # submitit ends a job this long before its limit
            cpus_per_task=self.request.cpus,
            gpus_per_node=self.request.gpus or None,
            stderr_to_stdout=True,
            additional_parameters=dict(self.request.sbatch),
        )
        # This hides the variables of a job that we are in, and with them the user's own.
        kept = {
            name: value for name, value in os.environ.items() if _USERS_SETTINGS.fullmatch(name)
        }
        try:
            with submitit.helpers.clean_env():
                os.environ.update(kept)
                jobs = executor.map_array(Task.run, tasks, [self.request.cpus] * len(tasks))
        except submitit.core.utils.FailedJobError as error:
            raise ClaimError(f"Slurm refused the job: {error}") from None
        self.running |= {job.job_id: (task, job) for task, job in zip(tasks, jobs, strict=True)}
        self.say(f"submitted Slurm job {jobs[0].job_id.partition('_')[0]}, named {self.name}")

    def ended(self) -> list[Task]:
        # submitit asks sacct, which hears of no killed job on a cluster without accounting.
        listing = "--noheader", "--all", "--array", "--format=%i", f"--name={self.name}"
        queued = set(ask("squeue", *listing).split())
        done = [self.running.pop(job) for job in list(self.running) if job not in queued]
        for task, job in done:
            if not task.read("exit"):  # then Slurm's own log says why
                with task.file("log").open("a", encoding="utf-8") as log:
                    print(job.stdout() or f"no log from Slurm: is {task.folder} shared?", file=log)
        return [task for task, _ in done]

    def stop(self) -> None:
        ask("scancel", f"--name={self.name}")
