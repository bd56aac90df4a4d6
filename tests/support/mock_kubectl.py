"""Stands in for kubectl. It runs a Job's pods one by one, here, as soon as the Job is created."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

STATE = Path(os.environ["MOCK_CLUSTER"])
state = json.loads(STATE.read_text())
verb, subject, *rest = sys.argv[1:]
state["calls"].append(sys.argv[1:])


def run_pod(job, index):
    name = job["metadata"]["name"]
    (container,) = job["spec"]["template"]["spec"]["containers"]
    # As Kubernetes does: $$ is a dollar, and $(NAME) a variable.
    arguments = [
        re.sub(r"\$\$|\$\((\w+)\)", lambda m: os.environ.get(m[1], m[0]) if m[1] else "$", each)
        for each in [*container["command"][1:], *container["args"]]
    ]
    environment = os.environ | {"JOB_COMPLETION_INDEX": str(index)}
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True)
    state["logs"][f"{name}-{index}"] = done.stdout.decode()
    about = {
        "name": f"{name}-{index}",
        "labels": job["spec"]["template"]["metadata"]["labels"] | {"job-name": name},
        "annotations": {"batch.kubernetes.io/job-completion-index": str(index)},
    }
    ending = {"terminated": {"reason": "OOMKilled" if done.returncode else "Completed"}}
    phase = "Failed" if done.returncode else "Succeeded"
    status = {"phase": phase, "containerStatuses": [{"state": ending}]}
    if container["image"] == "misspelt":
        waiting = {"waiting": {"reason": "ImagePullBackOff"}}
        status = {"phase": "Pending", "containerStatuses": [{"state": waiting}]}
    state["pods"].append({"metadata": about, "status": status})


fault = state["faults"].get(verb, 0)
if fault:
    state["faults"][verb] -= 1
elif verb == "create":
    state["jobs"].append(json.load(sys.stdin))
    for number in range(state["jobs"][-1]["spec"]["completions"]):
        run_pod(state["jobs"][-1], number)
elif verb == "get":
    label, value = rest[0].removeprefix("--selector=").split("=")
    items = [each for each in state[subject] if each["metadata"]["labels"][label] == value]
    print(json.dumps({"items": items}))
    for job in state["jobs"] if subject == "pods" else ():  # by the next look its time is up
        condition = {"type": "Failed", "status": "True", "reason": "DeadlineExceeded"}
        job["status"] = {"conditions": [condition]}
elif verb == "logs":
    print(state["logs"][subject])
STATE.write_text(json.dumps(state))
sys.exit("the connection was refused" if fault else 0)
