"""Claims as people write them, and where their files are looked for."""

import copy

import pytest

import pytest_ei as ei
from pytest_ei.files.paths import Paths
from pytest_ei.spec.claims.located import project_root
from pytest_ei.spec.models.model import resolve_model

HEAD = "claim: A claim\nmodel: gpt2\n"
TARGET = "target: {heads: [L9H9]}\n"


def load(tmp_path, text):
    (tmp_path / "a.claim.yaml").write_text(text)
    return ei.load(tmp_path / "a.claim.yaml")


def test_yaml_and_python_give_the_same_frozen_claim(tmp_path):
    text = (
        HEAD
        + "target: {heads: [l10h0, L9H9]}\npredicts:\n- ablate: {with: zero, drops: 1e-3}\nrole: no"
    )
    claim = ei.Claim(
        "A claim",
        model="gpt2",
        target=ei.Heads("L9H9", "L10H0"),
        role="no",
        predicts=[ei.Ablate("zero", drops=0.001)],
    )
    assert {load(tmp_path, text), claim, copy.deepcopy(claim)} == {claim}
    with pytest.raises(ValueError, match="frozen"):
        claim.role = "other"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("target: {heads: [9.9, 9.10]}", r"a.claim.yaml:3: target.heads\[1\]: write 9.10 as L9H10"),
        ("target: {heads: [L1H1, L1H1]}", "L1H1 is named twice"),
        ("target: {head: [L1H1]}", "did you mean `heads`"),
        ("target: {heads: []}", "at least one"),
        ("", "target: this key is required"),
        (TARGET + "predict: []", ":4: predict: unknown key; did you mean `predicts`"),
        (TARGET + "predicts:\n- ablate:\n    drop: 1", r":6: predicts\[0\].ablate.drop: .*`drops`"),
        (TARGET + "predicts:\n- ablation: {drops: 1}", "did you mean `ablate`"),
        (TARGET + "predicts:\n- ablate:\n  drops: 1", "with its keys indented"),
        (TARGET + "predicts:\n- ablate: {drops: 1, rises: 1}", "exactly one of"),
        (TARGET + "predicts:\n- ablate: {drops: 0}", "greater than 0"),
        (TARGET + "predicts:\n- ablate: {drops: nan}", "finite"),
        (TARGET + "predicts:\n- ablate: {drops: 1, controls: 18}", "use 19 or more"),
        (TARGET + "predicts:\n- steer: {rises: 1, doses: [0, 1]}", "two or more doses"),
        (TARGET + "evidence:\n- attends: {to: x}", "add `at_least`"),
        (TARGET + "metric: logitdiff", "did you mean `logit_diff`"),
        (TARGET + "data: {path: a.csv, columns: {promt: x}}", "did you mean `prompt`"),
        (TARGET + "expect: proven", "'validated'"),
        (TARGET + "alpha: 0.5", "0.05"),
        (TARGET + "role: a\nrole: b", ":5: `role` is given twice"),
        (TARGET + "role: a: b", ":4: not valid YAML"),
        (TARGET + "role: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (TARGET + "role: " + "[" * 5000, "nested more than"),
        (TARGET + "role: &a [*a]", "nested more than"),
        (
            TARGET
            + "a0: &a0 [x]\n"
            + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12)),
            "aliases expanded",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_a_fault_names_its_place_and_the_fix(tmp_path, text, message):
    with pytest.raises(ei.ClaimError, match=message):
        load(tmp_path, HEAD + text)


def test_a_head_written_as_a_decimal_is_refused_in_python_too():
    with pytest.raises(ei.ClaimError, match="L9H10"):
        ei.Heads(9.9, 9.10)


def test_a_model_without_a_pin(tmp_path):
    with pytest.raises(ei.ClaimError, match=r"there is no models/gpt2\.yaml"):
        resolve_model("gpt2", Paths(tmp_path, tmp_path))


@pytest.mark.parametrize(
    "files",
    [
        {"pytest.ini": "", "a/pyproject.toml": "", "a/b/setup.cfg": "[flake8]"},
        {"pyproject.toml": "", "a/setup.py": "", "a/b/tox.ini": "[tox]"},
        {"pytest.ini": "", "a/setup.cfg": "[tool:pytest]"},
    ],
)
def test_the_root_is_the_one_that_pytest_takes(pytester, files):
    (inner := pytester.path / "a/b").mkdir(parents=True)
    for name, text in files.items():
        (pytester.path / name).write_text(text)
    assert project_root(inner) == pytester.parseconfig(inner).rootpath
