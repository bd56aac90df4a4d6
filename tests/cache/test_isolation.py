"""What a test does to a model reaches no entry of the cache, and no entry hides it."""

import os
from pathlib import Path

import pytest

import pytest_ei as ei

SILENCE = ".register_forward_hook(lambda _, __, z: 0 * z)"
LEAVES_A_HOOK = f"""
@claim.check("boundary")
def test_leaves_a_hook(ei_setup):
    ei_setup.subject.points["blocks.0.attn.hook_z"]{SILENCE}
    assert ei_setup.parts
"""


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--ei-no-cache"]])
def test_a_hook_left_by_one_claim_does_not_reach_the_next(project, options):
    project.module(LEAVES_A_HOOK, register=False)
    second = project.claim("z")
    assert project.run("test_a.py", second.name, *options).claims[second.name]["met"]
    assert ei.run(second).disposition == "validated"


@pytest.mark.slow
def test_a_hook_left_in_a_notebook_does_not_reach_the_next_claim(project):
    scope = {"claim": ei.Claim(**project.keys()).defined_in(project.path / "a.claim.yaml")}
    helper = project.pytester.makepyfile(helper=LEAVES_A_HOOK)
    exec(compile(helper.read_text(), helper, "exec"), scope)
    assert ei.run(scope["claim"]).checks("boundary")[-1].status == "pass"
    assert ei.run(project.claim("z"), cache=False).disposition == "validated"


@pytest.mark.slow
def test_gates_under_a_fixtures_hook_are_neither_read_nor_kept(project, monkeypatch):
    project.claim()
    project.pytester.makeconftest(f"""
        import os, pytest

        @pytest.fixture(autouse=True)
        def silenced(load_model):
            if os.environ.get("SILENT"):
                load_model("toy").hook_dict["blocks.0.attn.hook_z"]{SILENCE}
    """)
    for silent, status in [("1", "unknown"), ("", "pass"), ("1", "unknown")]:
        monkeypatch.setenv("SILENT", silent)
        assert project.run("-k", "intervention").gates["intervention"] == status


@pytest.mark.slow
def test_registering_is_seen_at_once_and_recomputes_nothing(project):
    file = project.claim(register=False)
    assert ei.run(file).disposition == "correlate"
    entries = set(Path(os.environ["EI_CACHE"]).rglob("*"))
    project.claim(expect="causal")
    result = ei.run(file)
    assert set(Path(os.environ["EI_CACHE"]).rglob("*")) == entries
    assert result.disposition == "validated"
    assert result.record == ei.run(file, cache=False).record
    project.claim(register=False, expect="draft")
    assert ei.run(file).disposition == "correlate"
