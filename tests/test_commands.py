"""`ei validate` and `ei run`."""

import json

import numpy as np
import pytest
import toys
from scipy.stats import ttest_1samp

import pytest_ei as ei
from pytest_ei.cli.main import main
from pytest_ei.gates.outlook import outlook
from pytest_ei.runtime.study import Study
from pytest_ei.runtime.synthetic import Recurrent, planted_claim
from pytest_ei.stats.power import detectable

ABLATE = {"with": "mean", "drops": 1}


def validated(project, capsys, monkeypatch, **changes):
    monkeypatch.setattr(Study, "subject", property(lambda _: pytest.fail("a model was loaded")))
    code = main(["validate", project.claim(register=False, **changes).name])
    return code, capsys.readouterr().out


def test_a_whole_design_could_be_validated_and_its_rungs_are_missing(project, capsys, monkeypatch):
    code, said = validated(project, capsys, monkeypatch)
    assert code == 0
    for words in ("could reach validated", "ladder: mimic: not tried", "up to 160 edited passes"):
        assert words in said
    assert "resolve p down to 0.025" in said
    assert "not registered" in said


@pytest.mark.parametrize(
    ("changes", "ceiling", "words"),
    [
        ({"source": None}, "draft", "source"),
        ({"rivals": "a name alone"}, "hypothesis", "named but not measured"),
        ({"data": {"rows": toys.cue_rows(10)}}, "hypothesis", "20 are needed"),
        ({"predicts": {"ablate": ABLATE | {"controls": 0}}}, "correlate", "no controls"),
        ({"across": {"data": "other.jsonl", "bos": False}}, "causal", "no other kind of edit"),
        (
            {"across": {"data": "rows.jsonl", "ablation": "zero", "bos": False}},
            "causal",
            "prompts are the claim's own",
        ),
        (
            {"target": {"sweep": "heads"}, "discovery": {"rows": toys.cue_rows(4)}},
            "hypothesis",
            "share a text or a group with the discovery items",
        ),
        ({"not_claimed": None}, "invariant", "not_claimed"),
    ],
)
def test_a_design_that_falls_short(project, capsys, monkeypatch, changes, ceiling, words):
    code, said = validated(project, capsys, monkeypatch, **changes)
    assert code == 1
    assert f"could reach {ceiling}, so `expect: validated` is out of reach" in said
    assert words in said


@pytest.mark.parametrize(
    ("changes", "ceiling"),
    [
        ({}, "general"),
        ({"ladder": {}}, "hypothesis"),
        ({"model": ei.Stored(state=np.ones((400, 8, 4)))}, "correlate"),
        ({"ladder": planted_claim(8)["ladder"] | {"checkpoint": Recurrent()}}, "validated"),
        ({"evidence": [ei.Persists(), ei.Probe(label="absent", accuracy=0.8)]}, "hypothesis"),
    ],
)
def test_the_ceiling_of_a_design_on_a_source(changes, ceiling):
    assert outlook(toys.study_of(ei.Claim(**planted_claim() | changes)))["ceiling"] == ceiling


def test_too_few_controls_for_alpha_are_refused(project, capsys):
    file = project.claim(register=False, predicts={"ablate": ABLATE | {"controls": 9}})
    assert main(["validate", file.name]) == 1
    assert "can never give p <= 0.05" in capsys.readouterr().err


@pytest.mark.parametrize("units", [6, 48])
def test_the_detectable_effect_has_the_stated_power(units):
    samples = np.random.default_rng(0).normal(detectable(units, 0.05), size=(4000, units))
    found = ttest_1samp(samples, 0, axis=1, alternative="greater").pvalue < 0.05
    assert found.mean() == pytest.approx(0.8, abs=0.025)


def test_a_run_gives_pytests_verdict_and_a_quick_look_settles_nothing(project, capsys):
    file = project.claim().name

    def run(*options):
        code = main(["run", file, "--json", "run.json", *options])
        return code, json.loads((project.path / "run.json").read_text())["claims"][0]

    code, whole = run()
    assert (code, whole["disposition"], whole["fast"]) == (0, "validated", False)
    code, quick = run("--fast")
    assert (code, quick["disposition"], quick["fast"], quick["partial"]) == (
        1,
        "correlate",
        True,
        True,
    )
    assert quick["gates"]["intervention"]["checks"][0]["details"]["controls"]["draws"] == 19
    assert "a quick look, not for publishing" in capsys.readouterr().out


def test_a_run_names_the_fault_in_a_claim_file(project, capsys):
    assert main(["run", project.claim(register=False, metrik="loss").name]) != 0
    assert "did you mean `metric`" in capsys.readouterr().out
