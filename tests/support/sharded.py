"""A project to shard, whose selected gates need no model, so that no process imports torch."""

import json
from pathlib import Path

import yaml

from pytest_ei.cli.main import main

DECLARED = {
    "claim": "One head carries the cue's class",
    "model": {"source": "absent"},
    "source": {"own": True, "says": "It copies the class of the cue"},
    "role": "copying of a class",
    "target": {"heads": ["L0H0"]},
    "data": "rows.jsonl",
    "metric": "logit_diff",
    "not_claimed": "That it does nothing else",
    "expect": "hypothesis",
}
CHEAP = ["-k", "source or firewall or plain or labels"]
SHARED_CHECKS = f"""
import pytest_ei as ei
p, q, r, alone = (ei.Claim(**{DECLARED}, seed=seed) for seed in range(4))

@p.check("source")
@q.check("source")
def test_p_and_q(): assert p

@q.check("firewall")
@r.check("firewall")
def test_q_and_r(): assert r
"""
# The first process to reach a test that is named in a file `kill-*` takes the file, and dies.
KILLER = """
import os, pathlib, signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
def pytest_runtest_call(item):
    for file in sorted(pathlib.Path(__file__).parent.glob("kill-*")):
        test, name, whom = file.read_text().splitlines()
        if item.nodeid == test:
            file.unlink()
            for pid in {"self": [], "parent": [os.getppid()]}[whom] + [os.getpid()]:
                os.kill(pid, getattr(signal, name))
"""


def write_claim(folder, name, **changes):
    keys = {key: value for key, value in (DECLARED | changes).items() if value is not None}
    (folder / f"{name}.claim.yaml").write_text(yaml.safe_dump(keys))


def write_suite(folder, name="s", model="toy"):
    (folder / "labels.csv").write_text("index,description\n0,one\n1,two\n")
    keys = {"labels": "labels.csv", "model": model, "neurons": 1, "data": "rows.jsonl"}
    (folder / f"{name}.labels.yaml").write_text(yaml.safe_dump(keys))


def write_project(folder, names="abc"):
    (folder / "pytest.ini").write_text("[pytest]\n")
    (folder / "conftest.py").write_text(KILLER)
    (folder / "rows.jsonl").write_text('{"prompt": "a", "answer": "b", "foil": "c"}\n')
    for name in names:
        write_claim(folder, name)


def kill_at(folder, test, signal="SIGKILL", whom="self", times=1):
    for _ in range(times):
        number = len(list(folder.glob("kill-*")))
        (folder / f"kill-{number}").write_text(f"{test}\n{signal}\n{whom}\n")


def read(file):
    return json.loads(Path(file).read_text())


def ei(*arguments):
    return main(list(map(str, arguments)))
