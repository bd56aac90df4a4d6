"""The Kubernetes Indexed Job that runs some shards."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import yaml

from pytest_ei.distributed.engines import Request
from pytest_ei.distributed.task import Task
from pytest_ei.errors import ClaimError
from pytest_ei.files.yaml_file import load_yaml
from pytest_ei.frozen import Frozen, SpecError

CONTAINER = "shard"
LABEL = "pytest-ei/launch"
_KEPT_SECONDS = 3600  # for a Job whose launcher died before it could delete it


class _Pod(Frozen):
    """The part of the user's pod spec that is changed here. Kubernetes checks the rest."""

    containers: tuple[dict[str, Any], ...] = ()
    resources: dict[str, dict[str, Any]] = {}  # noqa: RUF012

    @classmethod
    def parse(cls, value: Any) -> Self:
        if "spec" in value:
            raise SpecError([(("spec",), "give only what stands under a pod's `spec`")])
        first, *others = cls(containers=value.get("containers", ())).containers or [{}]
        if others:
            raise SpecError([(("containers",), "give one at most: it runs the shard")])
        return cls(resources=first.get("resources", {}))


def manifest(request: Request, tasks: Sequence[Task], launch: str, name: str) -> str:
    """As JSON, because Kubernetes would read an argument such as `y` in YAML as true."""
    if not request.image:
        raise ClaimError("Kubernetes needs --image: one that holds pytest-ei and your claims")
    pod = _read_pod(request.pod) if request.pod else {}
    container = _container(request, tasks, (pod.get("containers") or [{}])[0])
    place = {"namespace": request.namespace} if request.namespace else {}
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": {LABEL: launch}} | place,
        "spec": {
            "completionMode": "Indexed",
            "completions": len(tasks),
            "parallelism": len(tasks),
            "backoffLimitPerIndex": 0,  # the launcher retries, and one failure ends no other pod
            "activeDeadlineSeconds": request.minutes * 60,
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": {
                "metadata": {"labels": {LABEL: launch}},
                "spec": {"automountServiceAccountToken": False}
                | pod
                | {"restartPolicy": "Never", "containers": [container]},
            },
        },
    }
    return json.dumps(job, indent=2, default=str)


def _container(request: Request, tasks: Sequence[Task], given: dict[str, Any]) -> dict[str, Any]:
    resources = given.get("resources", {})
    resources["requests"] = resources.get("requests", {}) | {"cpu": str(request.cpus)}
    if request.gpus:
        resources["limits"] = resources.get("limits", {}) | {"nvidia.com/gpu": str(request.gpus)}
    indices = ",".join(str(task.index) for task in tasks)
    arguments = [indices, str(tasks[0].count), str(request.cpus), *tasks[0].arguments]
    return given | {
        "name": CONTAINER,
        "image": request.image,
        "command": ["python", "-m", "pytest_ei.distributed.task"],
        "args": [each.replace("$", "$$") for each in arguments],  # Kubernetes expands $(NAME)
        "resources": resources,
    }


def _read_pod(path: Path) -> dict[str, Any]:
    load_yaml(path, _Pod)  # for its limits and messages; it would leave numbers as text
    try:
        with path.open("rb") as file:
            return yaml.safe_load(file)
    except yaml.YAMLError as error:
        raise ClaimError(f"--pod: not YAML as Kubernetes reads it: {error}") from None
