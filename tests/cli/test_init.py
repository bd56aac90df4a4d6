"""`ei init`, and the two commands that it prints."""

import json
import shlex

import pytest
import toys
import yaml
from jsonschema import Draft7Validator

import pytest_ei as ei
from pytest_ei.cli.main import main


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def empty(pytester):
    toys.save(toys.random_model(), pytester.path / "My Model")
    return pytester


def follow(pytester, capsys, *arguments):
    """Run `ei init`, then what it says, and give the exit code and the claim's record."""
    assert main(["init", *arguments]) == 0
    register, run = map(shlex.split, capsys.readouterr().out.splitlines()[-2:])
    assert (register[0], main(register[1:]), run[0]) == ("ei", 0, "pytest")
    code = pytester.runpytest_inprocess(*run[1:], "--ei-json=record.json").ret
    (claim,) = json.loads((pytester.path / "record.json").read_text())["claims"]
    assert not any(check["crashed"] for gate in claim["gates"].values() for check in gate["checks"])
    assert claim["registration"]["status"] == "registered"
    return code, claim


@pytest.mark.slow
def test_a_model_that_has_learned_nothing_is_judged_and_gains_no_credit(empty, capsys):
    code, claim = follow(empty, capsys, "My Model")
    assert (claim["disposition"], code) in [("hypothesis", 0), ("refuted", 1)]
    pin = yaml.safe_load((empty.path / "models/my-model.yaml").read_text())
    assert pin == {"source": "../My Model", "dtype": "float32", "bos": True}
    text = (empty.path / "claims/my-model_induction.claim.yaml").read_text()
    schema = empty.path / "claims" / text.splitlines()[0].partition("$schema=")[2]
    Draft7Validator(json.loads(schema.read_text())).validate(yaml.safe_load(text))
    for row in map(json.loads, (empty.path / "fixtures/my-model_repeats.jsonl").open()):
        prompt, other = row["prompt"], row["counterfactual"]
        assert [prompt[prompt.index(prompt[-1]) + 1]] == row["answer"] != row["foil"]
        assert (len(other), other[-1], len(set(other))) == (len(prompt), prompt[-1], len(prompt))


def test_the_commented_line_is_all_that_gate_six_needs(empty, capsys):
    assert main(["init", "My Model"]) == 0
    file = empty.path / "claims/my-model_induction.claim.yaml"
    file.write_text(file.read_text().replace("# across:", "across:"))
    assert main(["validate", "claims"]) == 0
    assert "could reach validated" in capsys.readouterr().out


@pytest.mark.slow
def test_without_a_tokenizer_or_bos_and_inside_another_project(empty, capsys):
    toys.random_model("llama", bos_token_id=None, eos_token_id=None).save_pretrained("bare")
    empty.makepyprojecttoml("[project]\nname = 'theirs'")
    follow(empty, capsys, "bare", "my claims")
    assert "bos: false" in (empty.path / "my claims/models/bare.yaml").read_text()
    assert list(empty.path.rglob("pytest.ini")) == []


def test_nothing_is_overwritten(empty, capsys):
    pin = empty.mkdir("models") / "my-model.yaml"
    pin.write_text("source: models\n")
    assert main(["init", "My Model"]) == 1
    pin.write_text("source: My Model  # mine\nbos: false\n")
    before = contents(empty.path)
    assert main(["init", "My Model"]) == 0
    after = contents(empty.path)
    assert before.items() < after.items()
    assert main(["init", "My Model"]) == 1
    assert contents(empty.path) == after
    errors = capsys.readouterr().err
    assert "pins another model" in errors
    assert "exists already" in errors


def test_a_folder_that_holds_no_model_leaves_nothing_behind(empty, capsys):
    empty.mkdir("hollow")
    assert main(["init", "hollow", "new"]) == 1
    assert "ei: model" in capsys.readouterr().err
    assert not (empty.path / "new").exists()


@pytest.mark.pretrained
def test_the_starter_finds_induction_heads_in_a_real_model(tmp_path):
    assert main(["init", "EleutherAI/pythia-70m", str(tmp_path)]) == 0
    assert len(yaml.safe_load((tmp_path / "models/pythia-70m.yaml").read_text())["revision"]) == 40
    claim = ei.load(tmp_path / "claims/pythia-70m_induction.claim.yaml")
    quick = claim.but(predicts=[]).defined_in(claim.origin[0])
    assert ei.run(quick).disposition == "correlate"
