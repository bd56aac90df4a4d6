"""A user's kind of target, with an axis of gate 6 of its own, is one module of public names."""

import pytest
import toys
from doc_pages import blocks

import pytest_ei as ei
from pytest_ei.cli.main import main
from pytest_ei.gates.judge import judge
from pytest_ei.spec.claims.targets import TARGETS

MODULE = blocks("docs/extending.md", "python")[1]


@pytest.fixture
def pair(monkeypatch):
    names = {"__name__": "own_kind"}
    exec(MODULE, names)
    monkeypatch.setitem(TARGETS.kinds, "pair", names["Pair"])
    return names["Pair"]


def gate_6(model, target):
    claim = ei.Claim(**toys.true_claim(model, target=target))
    return judge(toys.study_of(claim), ei.Gate.INVARIANCE)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("other", "status", "reason"),
    [
        ((0, 2), "pass", "predicted a drop"),
        ((1, 2), "fail", "predicted a drop"),
        ((0, 7), "unknown", "the claim's own set-up"),
    ],
)
def test_its_axis_is_judged_after_the_usual_ones(planted, pair, other, status, reason):
    *usual, own = gate_6(planted, {"pair": (0, 7), "others": [other]})
    assert [each.status for each in usual if each.kind == "repeat"] == ["pass"] * 3
    assert (own.details["axis"], own.status) == ("partners", status)
    assert own.title == f"with {other}, ablate (mean)"
    assert reason in own.reason


def test_its_axis_is_required(planted, pair):
    own = gate_6(planted, pair(pair=(0, 7)))[-1]
    assert (own.status, own.reason) == ("unknown", "no other partner was tried")


def test_as_a_node_its_axis_is_required_and_not_varied(planted, pair):
    own = gate_6(planted, ei.Circuit({"node": pair(pair=(0, 7), others=[(0, 2)])}))[-1]
    assert (own.status, own.reason) == ("unknown", "no other partner was tried")


@pytest.mark.parametrize(("others", "is_named"), [("[]", True), ("[[0, 2]]", False)])
def test_validate_names_its_axis(tmp_path, monkeypatch, capsys, others, is_named):
    monkeypatch.setattr(TARGETS, "kinds", dict(TARGETS.kinds))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conftest.py").write_text(MODULE)
    (tmp_path / "pair.claim.yaml").write_text(
        f"claim: A pair\nmodel: gpt2\ntarget: {{pair: [0, 7], others: {others}}}\n"
        "predicts: {ablate: {drops: 1}}\n"
    )
    main(["validate", "pair.claim.yaml"])
    printed = capsys.readouterr().out
    assert "invariance: no other prompt set was tried" in printed
    advice = "invariance: no other partner was tried\n    next: add `others` to the target"
    assert (advice in printed) == is_named
