"""The null ladder, on synthetic sources and on the planted transformer."""

from dataclasses import dataclass

import pytest
import toys

import pytest_ei as ei
from pytest_ei.gates.judge import judge
from pytest_ei.runtime.toys.synthetic import (
    SITE,
    Convolutional,
    Recurrent,
    planted_claim,
    synthetic_rows,
)
from pytest_ei.verdict import Beyond

FIND = {"find": {"sweep": "heads", "attends": "cue"}, "controls": 19}
CLASS = {"site": "blocks.0.hook_resid_post", "direction": {"fit": "mean_difference"}}


class Renamed(Recurrent):
    pass


def rung_of(keys, kind, given):
    copies = (
        {"untrained": keys["ladder"]["untrained"]}
        if kind == "checkpoint" and "ladder" in keys
        else {}
    )
    claim = ei.Claim(**keys | {"ladder": copies | {kind: given}})
    return next(each for each in judge(toys.study_of(claim), Beyond.LADDER) if each.kind == kind)


@pytest.mark.slow
def test_a_causal_mode_shared_by_two_architectures_is_general(tmp_path):
    claim = ei.Claim(**planted_claim()).defined_in(tmp_path / "mode")
    ei.register(claim, root=tmp_path)
    result = ei.run(claim, root=tmp_path)
    assert (result.disposition, result.met) == ("general", True), result
    kinds = [check.kind for check in result.checks("ladder")]
    assert kinds == ["surrogates", "untrained", "mimic", "checkpoint", "architecture"]


@pytest.mark.parametrize(
    ("kind", "source", "status", "words"),
    [
        ("untrained", Recurrent(1), "fail", "must be absent"),
        ("untrained", Convolutional(1, has_mode=False), "unknown", "it is a Convolutional"),
        ("mimic", Convolutional(1), "fail", "must be absent"),
        ("mimic", Recurrent(has_mode=False), "unknown", "not admitted"),
        ("checkpoint", Recurrent(), "unknown", "own model"),
        ("checkpoint", Recurrent(1, has_mode=False), "fail", "not there"),
        ("architecture", Renamed(), "unknown", "own model"),
        ("architecture", Recurrent(1), "unknown", "own architecture"),
        ("architecture", Convolutional(has_mode=False), "fail", "not there"),
    ],
)
def test_a_rung_that_must_not_pass(kind, source, status, words):
    found = rung_of(planted_claim(200), kind, ei.Model(source))
    assert (found.status, found.crashed) == (status, False)
    assert words in found.reason


def test_a_wide_margin_admits_no_mimic_that_the_claim_would_call_different():
    mimic = {"model": ei.Model(Recurrent(has_mode=False)), "within": 1000}
    assert "1 is allowed" in rung_of(planted_claim(200), "mimic", mimic).reason


@pytest.mark.slow
def test_heads_are_absent_from_an_untrained_copy_and_found_in_a_checkpoint(planted):
    evidence = {"attends": {"to": "cue", "at_least": 0.5}}
    keys = toys.true_claim(planted, across=FIND, evidence=evidence)
    assert rung_of(keys, "untrained", 1).status == "pass"
    later = toys.twin_model(1.1)
    assert rung_of(keys, "checkpoint", toys.in_memory(later)).status == "pass"
    assert rung_of(keys, "untrained", toys.in_memory(later)).status == "fail"


@pytest.mark.slow
def test_a_student_is_admitted_only_once_it_behaves_alike(planted):
    rows = [row | {"unit": row["pair"]} for row in toys.cue_rows(120)]
    keys = toys.true_claim(planted, across=FIND, data={"rows": rows, "unit": "unit"})

    def mimic(steps):
        claim = ei.Claim(**keys, ladder={"student": {"steps": steps, "layers": 1}})
        return judge(toys.study_of(claim), Beyond.LADDER)[0]

    assert mimic(1).reason.startswith("not admitted")
    assert mimic(60).notes[0].startswith("admitted")


def test_a_rung_may_not_look_for_something_else():
    mimic = {"model": Convolutional(1), "target": {"mode": "oscillating", "site": "state"}}
    assert "another rule" in rung_of(planted_claim(200), "mimic", mimic).reason


def test_a_rule_that_misses_the_structure_in_the_model_shows_no_absence(planted):
    keys = toys.true_claim(
        planted, across={"find": {"sweep": "heads", "layers": 1, "attends": "filler"}}
    )
    found = rung_of(keys, "untrained", 1)
    assert found.status == "unknown"
    assert "does not find it in the claim's own model" in found.reason


def test_a_rungs_items_are_grouped_as_the_claims_are():
    keys = planted_claim(200)
    keys["data"] = {"rows": [r | {"set": r["prompt"]} for r in keys["data"]["rows"]], "unit": "set"}
    one_group = {"rows": [row | {"set": "new"} for row in synthetic_rows(60, 1000)]}
    found = rung_of(keys, "architecture", {"model": Convolutional(1), "data": one_group})
    assert found.status == "unknown"
    assert "1 group" in found.notes[0]


def test_indices_alone_climb_no_rung(planted):
    found = rung_of(toys.true_claim(planted), "untrained", 1)
    assert (found.status, found.crashed) == ("unknown", False)
    assert "`find`" in found.next_step


@pytest.mark.slow
def test_a_missing_rung_is_shown_and_keeps_the_claim_below_general(project):
    project.claim(ladder={"untrained": 1}, across=project.keys()["across"] | FIND, expect="general")
    result = project.run()
    assert (result.ret, result.claim["disposition"], result.red_entries) == (1, "validated", 1)
    missing = [c["kind"] for c in result.claim["ladder"]["checks"] if c["reason"] == "not tried"]
    assert missing == ["mimic", "checkpoint", "architecture"]
    result.stdout.fnmatch_lines(["*UNKNOWN mimic: not tried*"])


@pytest.mark.slow
def test_a_claim_with_no_ladder_has_seven_tests_and_four_missing_rungs(project):
    project.claim()
    result = project.run()
    result.assert_outcomes(passed=7)
    assert [c["status"] for c in result.claim["ladder"]["checks"]] == ["unknown"] * 4


def test_a_rungs_model_is_registered(tmp_path):
    def claim(seed):
        keys = planted_claim(8) | {"ladder": {"checkpoint": ei.Model(Recurrent(seed))}}
        return ei.Claim(**keys).defined_in(tmp_path / "mode")

    ei.register(claim(1), root=tmp_path)
    with pytest.raises(ei.ClaimError, match=r"changed \(ladder\)"):
        ei.register(claim(2), root=tmp_path)


def twin():
    return toys.in_memory(toys.twin_model())


def of_heads(planted, **rule):
    across = FIND | {"find": FIND["find"] | rule}
    return toys.true_claim(planted, across=across, evidence=ei.Attends("cue", at_least=0.5))


def of_a_direction(planted):
    keys = {"target": CLASS, "evidence": ei.Contrast("label", auroc=0.8), "rivals": []}
    return toys.true_claim(planted, data={"rows": toys.cue_rows(120), "unit": "pair"}, **keys)


def test_idle_heads_do_not_hide_the_one_that_a_mimic_has(planted):
    assert rung_of(of_heads(planted, top=8), "mimic", twin()).status == "fail"


def test_a_mimic_is_searched_in_every_layer(planted):
    elsewhere = {"model": twin(), "target": FIND["find"] | {"layers": 1}}
    assert rung_of(of_heads(planted), "mimic", elsewhere).status == "fail"
    too_early = {"model": twin(), "target": CLASS | {"site": "blocks.0.hook_resid_pre"}}
    assert rung_of(of_a_direction(planted), "mimic", too_early).status == "fail"


@dataclass(frozen=True)
class WithInputs(Recurrent):
    def trajectory(self, rows, site):
        return Recurrent.trajectory(self if site == SITE else Recurrent(has_mode=False), rows, SITE)


def test_another_site_neither_hides_a_mimics_mode_nor_makes_a_model_another():
    keys = planted_claim(200) | {"evidence": ei.Probe(at="last", accuracy=0.8)}
    inputs = {"mode": "slow", "site": "inputs"}
    assert rung_of(keys, "mimic", {"model": WithInputs(1), "target": inputs}).status == "fail"
    found = rung_of(keys, "architecture", {"model": WithInputs(), "target": inputs})
    assert "own model" in found.reason


def test_a_sweep_for_absence_keeps_its_best_where_none_stands_out(planted):
    blind = toys.planted_model()
    for block in blind.transformer.h:
        block.attn.c_attn.weight.data.zero_()
    assert rung_of(of_heads(planted), "untrained", toys.in_memory(blind)).status == "pass"
    assert "stands out" in rung_of(of_heads(planted), "checkpoint", toys.in_memory(blind)).notes[0]


def test_a_circuit_of_sweeps_is_searched_node_by_node(planted):
    node = {"sweep": "heads", "with": "zero", "top": 8}
    evidence = ei.Attends("cue", at_least=0.5, node="reader")
    keys = toys.true_claim(planted, target={"circuit": {"reader": node}}, evidence=evidence)
    assert rung_of(keys, "untrained", 1).status == "pass"
    keys["data"] = {"rows": toys.cue_rows(160)}
    assert rung_of(keys, "mimic", twin()).status == "fail"


@pytest.mark.slow
def test_a_student_also_learns_the_rows_on_which_it_is_searched(planted):
    claim = ei.Claim(**of_a_direction(planted), ladder={"student": {"steps": 60, "layers": 1}})
    found = judge(toys.study_of(claim), Beyond.LADDER)[0]
    assert found.notes[0].startswith("admitted")
    assert found.status != "pass"


def test_the_model_in_fewer_bits_is_no_checkpoint(planted):
    rounded = toys.in_memory(toys.planted_model().bfloat16().float())
    for same in (planted.but(dtype="bfloat16"), rounded):
        assert "own model" in rung_of(of_heads(planted), "checkpoint", same).reason


def test_a_smaller_network_is_no_untrained_copy(planted):
    small = toys.random_model(num_hidden_layers=1, hidden_size=8, num_attention_heads=1)
    found = rung_of(of_heads(planted), "untrained", toys.in_memory(small))
    assert (found.status, found.reason) == ("unknown", "it is not of the model's size")


def test_a_rung_knows_the_checkpoint_that_the_evidence_names(tmp_path, planted):
    toys.save(twin().source, tmp_path / "models/later")
    (tmp_path / "models/toy.yaml").write_text(f"source: {planted.source}\ncheckpoints: later\n")
    keys = {"target": ei.Layer(1), "evidence": ei.Aligns("later", at_least=0.5), "rivals": []}
    claim = ei.Claim(**toys.true_claim("toy", ladder={"untrained": 1}, **keys))
    found = judge(toys.study_of(claim.defined_in(tmp_path / "claim")), Beyond.LADDER)[0]
    assert "CKA" in found.notes[0]
