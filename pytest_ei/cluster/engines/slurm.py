"""Shards as a Slurm job array, through submitit. They write to a folder that the nodes share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import submitit

from pytest_ei.cluster.engines import Request, ask, need_programs, new_name
from pytest_ei.cluster.task import Task
from pytest_ei.errors import ClaimError


class Engine:
    pause = 5.0

    def __init__(self, request: Request, say: Callable[[str], None]) -> None:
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
        try:
            with submitit.helpers.clean_env():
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
