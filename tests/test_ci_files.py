"""What CI sees: JUnit XML, and the files that are there to be copied."""

import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
import toys
import yaml
from label_lab import Lab

from pytest_ei.cli.main import main

ROOT = Path(__file__).parents[1]
OWN_CHECKS = """
@claim.check("invariance")
def test_skips(): pytest.skip("no GPU")

@claim.check("invariance")
def test_raises(): raise ei.Unknown("<thin> & | odd")

@claim.check("invariance")
def test_crashes(): raise KeyError("a slip")

@claim.check("invariance")
@pytest.mark.xfail
def test_passes_though_marked(): pass

@claim.check("invariance")
def test_fails(): assert 1 > 2

def out_of_reach():
    @claim.check("firewall")
    def test_never_collected(): pass
out_of_reach()

def test_unrelated(): pytest.skip("not a claim")
"""


def entries(project):
    """For each test: its outcome, its `ei_status`, and its message."""
    found = {}
    for case in ElementTree.parse(project.path / "junit.xml").iter("testcase"):
        outcome = next((each for each in case if each.tag != "properties"), None)
        status = {each.get("name"): each.get("value") for each in case.iter("property")}
        found[case.get("classname"), case.get("name")] = (
            "passed" if outcome is None else outcome.tag,
            status.get("ei_status"),
            "" if outcome is None else outcome.get("message"),
        )
    return found


@pytest.mark.slow
@pytest.mark.parametrize("workers", [[], pytest.param(["-n", "1"], marks=pytest.mark.slow)])
def test_junit_never_shows_unknown_as_a_pass(project, workers):
    project.claim("ioi[gpt2]", across=None, expect="causal")
    project.claim("needed", across=None)
    project.module(OWN_CHECKS, register=False, expect="correlate")
    project.run(*workers)
    found = entries(project)
    assert found["ioi[gpt2].claim.yaml", "evidence"] == ("passed", "pass", "")
    assert found["test_a", "test_fails"][:2] == ("skipped", "fail")
    assert found["test_a", "test_unrelated"] == ("skipped", None, "not a claim")
    unknown = {
        ("ioi[gpt2].claim.yaml", "invariance"): "skipped",
        ("needed.claim.yaml", "invariance"): "failure",
        ("test_a.claim", "intervention"): "skipped",
        ("test_a.claim", "firewall"): "skipped",
        ("test_a", "test_skips"): "skipped",
        ("test_a", "test_raises"): "skipped",
        ("test_a", "test_passes_though_marked"): "skipped",
        ("test_a", "test_crashes"): "failure",
    }
    assert {name: each[0] for name, each in found.items() if each[1] == "unknown"} == unknown
    assert all(re.match("unknown: (?!unknown)", found[name][2]) for name in unknown)
    assert "<thin> & | odd" in found["test_a", "test_raises"][2]


def test_junit_shows_an_unknown_label_with_its_own_text(project):
    Lab(project).labels({0: "=<script>|"})
    project.run()
    ((outcome, status, message),) = entries(project).values()
    assert (outcome, status) == ("failure", "unknown")
    assert message.startswith('unknown: 0 "=<script>|": ')


def run_workflow(project, monkeypatch, shards=(1, 2), card="Check the model card"):
    """The workflow's own commands, as a shell would expand them, and each one's exit code."""
    jobs = yaml.safe_load((ROOT / "docs/workflows/claims.yml").read_text())["jobs"]
    commands = {s["name"]: s["run"] for job in jobs.values() for s in job["steps"] if "run" in s}

    def arguments(step):
        shell = ["sh", "-c", f"printf '%s\\n' {commands[step]}"]
        return subprocess.check_output(shell, text=True).splitlines()[1:]

    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    monkeypatch.setenv("SHARDS", "2")
    for shard in shards:
        monkeypatch.setenv("SHARD", str(shard))
        project.pytester.runpytest_inprocess(*arguments("Judge the claims"))
    return [main(arguments(step)) for step in ("Join the shards", "Report", card)]


@pytest.mark.slow
def test_the_workflow_takes_shards_to_a_checked_card(project, monkeypatch, capsys):
    (project.path / "claims").mkdir()
    project.claim("claims/a")
    project.claim("claims/b", across=None, expect="causal")
    assert run_workflow(project, monkeypatch) == [0, 0, 1]
    assert main(["card", "record.json", "README.md"]) == 0
    assert run_workflow(project, monkeypatch, shards=()) == [0, 0, 0]
    assert "| VALIDATED (as expected) |" in Path("summary.md").read_text()
    assert "claims/b.claim.yaml" in Path("report.html").read_text()
    assert main(["card", "shards/1.json"]) == 1
    Path("shards/2.json").unlink()
    assert run_workflow(project, monkeypatch, shards=()) == [1, 0, 1]
    assert "shard 2/2: no record" in capsys.readouterr().err


@pytest.mark.slow
def test_the_workflow_judges_a_checkpoint(project, monkeypatch):
    (project.path / "claims").mkdir()
    project.claim("claims/a", across=None, expect="causal")
    toys.twin_model(-1).save_pretrained("step 5")
    monkeypatch.setenv("CHECKPOINT", "toy=step 5")
    assert run_workflow(project, monkeypatch, card="Write the checkpoint's card") == [1, 0, 0]
    assert re.search("refuted.*judged on step 5@", Path("card.md").read_text(), re.DOTALL)


def test_the_files_to_copy_pin_the_same_torch():
    files = ("Makefile", "Dockerfile", "environment.yml", "docs/workflows/claims.yml")
    pins = [set(re.findall(r"torch==?(\d+\.\d+)", (ROOT / name).read_text())) for name in files]
    assert len(pins[0]) == 1
    assert pins == pins[:1] * len(files)
