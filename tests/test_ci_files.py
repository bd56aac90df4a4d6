"""What CI sees: JUnit XML, and the files that are there to be copied."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from test_labels import Lab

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


@pytest.mark.parametrize("workers", [[], ["-n", "1"]])
def test_junit_never_shows_unknown_as_a_pass(project, workers):
    project.claim("ioi[gpt2]", across=None, expect="causal")
    project.claim("needed", across=None)
    project.module(OWN_CHECKS, register=False, expect="correlate")
    project.run("-p", "pytest_ei.plugin.junit", *workers)
    found = entries(project)
    assert found["ioi[gpt2].claim.yaml", "evidence"] == ("passed", "pass", "")
    assert found["test_a", "test_fails"][:2] == ("skipped", "fail")
    assert found["test_a", "test_unrelated"] == ("skipped", None, "not a claim")
    unknown = {
        ("ioi[gpt2].claim.yaml", "invariance"): "skipped",
        ("needed.claim.yaml", "invariance"): "failure",
        ("test_a.claim", "intervention"): "skipped",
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
    project.run("-p", "pytest_ei.plugin.junit")
    ((outcome, status, message),) = entries(project).values()
    assert (outcome, status) == ("failure", "unknown")
    assert message.startswith('unknown: 0 "=<script>|": ')
