"""Shards as a Kubernetes Indexed Job, through kubectl. Their files come back in the pods' logs."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any

from pytest_ei.distributed.engines import NoAnswerError, Request, ask, need_programs, new_name
from pytest_ei.distributed.engines.manifest import CONTAINER, LABEL, manifest
from pytest_ei.distributed.task import Task

Json = dict[str, Any]


class Engine:
    pause = 5.0

    def __init__(self, request: Request, say: Callable[[str], None]) -> None:
        need_programs("kubectl")
        self.request, self.say, self.name, self.jobs = request, say, new_name(), 0
        self.running: dict[tuple[str, str], Task] = {}  # by Job and completion index
        self.said: set[str] = set()

    def _kubectl(self, *arguments: str, given: str = "") -> str:
        place = [f"--namespace={self.request.namespace}"] if self.request.namespace else []
        return ask("kubectl", *arguments, *place, given=given)

    def _list(self, kind: str) -> list[Json]:
        listing = self._kubectl("get", kind, f"--selector={LABEL}={self.name}", "--output=json")
        return json.loads(listing)["items"]

    def start(self, tasks: Sequence[Task]) -> None:
        self.jobs += 1
        name = f"{self.name}-{self.jobs}"
        job = manifest(self.request, tasks, self.name, name)
        self._kubectl("create", "--filename=-", given=job)
        self.running |= {(name, str(number)): task for number, task in enumerate(tasks)}
        self.say(f"created Job {name}")

    def ended(self) -> list[Task]:
        # Jobs first: once one is seen to be over, so are all its pods in the later listing.
        jobs = {job["metadata"]["name"]: _ending(job) for job in self._list("jobs")}
        outputs = {key: why for key in self.running if (why := jobs.get(key[0], "Job deleted"))}
        for pod in self._list("pods"):
            about, status = pod["metadata"], pod.get("status", {})
            index = about["annotations"]["batch.kubernetes.io/job-completion-index"]
            if (key := (about["labels"]["job-name"], index)) not in self.running:
                continue
            if status.get("phase") in ("Succeeded", "Failed"):
                outputs[key] = self._output(about["name"], status)
            for line in _troubles(status) - self.said if key not in outputs else ():
                self.said.add(line)
                self.say(f"pod {about['name']} waits: {line}")
        for key, output in outputs.items():
            self.running[key].unpack(output)
        return [self.running.pop(key) for key in outputs]

    def _output(self, pod: str, status: Json) -> str:
        try:
            log = self._kubectl("logs", pod, f"--container={CONTAINER}")
        except NoAnswerError as error:  # such as when its node is gone
            log = str(error)
        return "\n".join([log, *sorted(_troubles(status))])

    def stop(self) -> None:
        self._kubectl("delete", "jobs", f"--selector={LABEL}={self.name}", "--wait=false")


def _ending(job: Json) -> str:
    """Why a Job is over; empty while it runs."""
    for each in job.get("status", {}).get("conditions", ()):
        if each["type"] in ("Complete", "Failed") and each["status"] == "True":
            return f"Job {each['type']}: {_words(each)}"
    return ""


def _troubles(status: Json) -> set[str]:
    states = [s for each in status.get("containerStatuses", ()) for s in each["state"].values()]
    unplaced = [c for c in status.get("conditions", ()) if c.get("reason") == "Unschedulable"]
    routine = (None, "Completed", "ContainerCreating", "PodInitializing")
    return {_words(e) for e in [status, *states, *unplaced] if e.get("reason") not in routine}


def _words(state: Json) -> str:
    return " ".join(filter(None, [state.get("reason"), state.get("message")]))
