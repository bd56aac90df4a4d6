"""Gate 6 beyond items, edits and BOS: bases, checkpoints, other models, and promotion."""

import copy
import math

import numpy as np
import plain_hooks as plain
import pytest
import torch
import toys
from toys import cue_rows, in_memory

import pytest_ei as ei
from pytest_ei import lab
from pytest_ei.cli.main import main
from pytest_ei.gates.judge import facts, judge
from pytest_ei.runtime import features
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.subjects.symmetry import rotation
from pytest_ei.spec.claims.across import Basis
from pytest_ei.spec.site import Site
from pytest_ei.verdict import combine

SITE = "blocks.0.hook_resid_post"
BASE = {"data": {"rows": cue_rows(seed=1)}, "ablation": "zero", "bos": False}
FITTED = ei.Direction(SITE, direction={"fit": "mean_difference"})
SWEEP = {"sweep": "heads", "layers": [0]}
DISCOVERY = cue_rows(40, seed=7)


def gate_6(model, across, **changes):
    changes = {"evidence": ()} | changes  # which suits only the head, and would be repeated too
    claim = ei.Claim(**toys.true_claim(model, across=BASE | across, discovery=DISCOVERY, **changes))
    findings = judge(toys.study_of(claim), ei.Gate.INVARIANCE)
    assert not any(each.crashed for each in findings), findings
    return combine(each.status for each in findings), findings


@torch.no_grad()
def rotated_weights(model, q):
    """The same function, with the whole residual stream stored in another basis."""
    turned = copy.deepcopy(model)
    for name, weight in turned.named_parameters():
        writes = name.endswith(("o_proj.weight", "down_proj.weight", "c_proj.weight"))
        if "norm" in name or "ln_" in name or name.endswith(("c_attn.bias", "c_fc.bias")):
            continue
        is_conv = "transformer.h" in name and weight.ndim == 2
        weight.copy_(q.T @ weight if writes != is_conv and weight.ndim == 2 else weight @ q)
    return turned


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_a_change_of_basis_is_a_model_with_rotated_weights_and_the_same_outputs(architecture):
    model = toys.random_model(architecture)
    claim = ei.Claim(
        "c",
        model=in_memory(model),
        target=ei.Coordinates(SITE, coordinates=[3, 9]),
        data=cue_rows(4),
    )
    setup, basis = Setup.of(toys.study_of(claim)), Basis(seed=5)
    turned = rotated_weights(model, rotation(setup.subject, Site(SITE), basis))
    found = features.coordinates(setup.using(basis=basis))
    for prompt, coordinates in zip(setup.prompts, found, strict=True):
        tokens = list(prompt.tokens)
        np.testing.assert_allclose(
            plain.log_probs(turned, tokens), plain.log_probs(model, tokens), atol=1e-3
        )
        np.testing.assert_allclose(
            plain.activation(turned, tokens, 0, "block")[-1, [3, 9]], coordinates, atol=1e-4
        )
    assert np.abs(found - features.coordinates(setup)).min() > 1e-3


@pytest.mark.parametrize(
    ("architecture", "site", "is_fixed"),
    [
        ("gpt2", "attn.hook_z", False),
        ("gpt2", "attn.hook_q", False),
        ("gpt2", "mlp.hook_post", True),
        ("llama", "attn.hook_q", True),
        ("olmo2", "hook_resid_post", True),
    ],
)
def test_where_there_is_no_symmetry(architecture, site, is_fixed):
    claim = ei.Claim("c", model=in_memory(toys.random_model(architecture)), target=ei.MLPs(0))
    assert bool(toys.study_of(claim).subject.why_fixed(Site.at(0, site))) == is_fixed


def test_a_site_with_no_symmetry_says_so(planted):
    target = ei.Direction("blocks.0.mlp.hook_post", direction={"fit": "mean_difference"})
    _, (first, *rest) = gate_6(planted, {"basis": 1}, target=target)
    assert "has no such symmetry" in first.reason
    assert not any(each.details.get("axis") == "basis" for each in rest)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "across", "verdict"),
    [
        (FITTED, {"seeds": 1, "basis": 1}, "pass"),
        (FITTED, {"seeds": 1}, "unknown"),
        (FITTED, {"basis": 1}, "unknown"),
        (ei.Coordinates(SITE, coordinates=[4, 5]), {"basis": 1}, "fail"),
        (ei.Coordinates(SITE, coordinates=[4, 5]), {}, "unknown"),
        (ei.Heads("L0H0"), {"basis": 1, "seeds": [1, 2]}, "pass"),
        (ei.Heads("L0H0"), {"decompositions": FITTED}, "pass"),
        (ei.Heads("L0H0"), {"decompositions": ei.MLPs(1)}, "fail"),
        (ei.Heads("L0H0"), {"decompositions": ei.Heads("L0H0")}, "unknown"),
        (ei.Heads("L0H0"), {"blind": FITTED.but(direction={"fit": "principal"})}, "pass"),
        (ei.Heads("L0H0"), {"blind": {"sweep": "heads", "attends": "previous"}}, "fail"),
    ],
)
def test_bases_seeds_and_decompositions(planted, target, across, verdict):
    status, findings = gate_6(planted, across, target=target)
    assert status == verdict, findings


@pytest.mark.slow
@pytest.mark.parametrize(
    ("axis", "rows", "verdict"),
    [
        ("kept_back", cue_rows(first=32, seed=2), "pass"),
        ("kept_back", cue_rows(seed=2), "unknown"),
        ("changed_object", cue_rows(seed=2), "pass"),
        ("changed_object", cue_rows(first=32, seed=2), "unknown"),
        ("changed_object", [r | {"prompt": r["counterfactual"]} for r in cue_rows(seed=2)], "fail"),
    ],
)
def test_tasks_kept_back_and_a_changed_object(planted, axis, rows, verdict):
    assert (
        gate_6(planted, {axis: {"rows": rows}}, data=ei.Data(cue_rows(), unit="pair"))[0] == verdict
    )


def test_a_blind_edit_may_not_use_labels():
    with pytest.raises(ei.ClaimError, match="without labels"):
        ei.Across(blind=FITTED)


@pytest.mark.slow
def test_a_unit_that_does_not_survive_is_promoted_only_if_its_holder_does(planted):
    unit, across = ei.Coordinates(SITE, coordinates=[4, 5]), {"basis": 1, "seeds": 1}
    status, findings = gate_6(planted, across | {"promote_to": FITTED}, target=unit)
    assert (status, findings[-1].kind, findings[-1].status) == ("fail", "promotion", "pass")
    assert ei.Direction.parse(findings[-1].details["promoted_target"]) == FITTED
    _, findings = gate_6(planted, across | {"promote_to": ei.MLPs(1)}, target=unit)
    assert (findings[-1].status, findings[-1].details) == ("fail", {})


@pytest.fixture(scope="module")
def with_checkpoints(planted, tmp_path_factory):
    """In `moved` the carrier is head 3. In `early` the mechanism is a tenth as strong."""
    folder, moved, early = (
        tmp_path_factory.mktemp("steps"),
        toys.planted_model(),
        toys.planted_model(),
    )
    attention = moved.transformer.h[0].attn
    with torch.no_grad():
        for block in (attention.c_attn.weight, attention.c_attn.bias[None]):
            block.view(-1, 3, 64)[:] = block.view(-1, 3, 64).roll(24, -1)
        attention.c_proj.weight[:] = attention.c_proj.weight.roll(24, 0)
        early.transformer.h[0].attn.c_proj.weight[0] /= 10
    names = [
        str(toys.save(model, folder / name)) for name, model in (("moved", moved), ("early", early))
    ]
    return planted.but(checkpoints=names), *names


@pytest.mark.slow
def test_on_another_checkpoint_the_target_is_found_again_by_its_rule(with_checkpoints):
    model, moved, early = with_checkpoints
    status, findings = gate_6(model, {"checkpoints": moved, "find": SWEEP})
    assert (status, findings[-1].details["found"]) == ("pass", ["L0H3"])
    assert gate_6(model, {"checkpoints": early, "find": SWEEP})[0] == "fail"
    assert gate_6(model, {"checkpoints": moved})[0] == "unknown"
    assert gate_6(model, {})[0] == "unknown"


def test_checkpoints_that_were_not_tried_are_named(with_checkpoints):
    model, moved, early = with_checkpoints
    study = toys.study_of(ei.Claim(**toys.true_claim(model, across={"checkpoints": moved})))
    assert facts(study, ei.Gate.INVARIANCE)["not_tried"] == [
        f"checkpoint {early}",
        "damage to ordinary text, which this model does not read",
    ]


@pytest.mark.slow
def test_another_model_must_be_another(planted):
    other = toys.planted_model()
    other.lm_head.weight.data *= 2
    assert gate_6(planted, {"models": in_memory(other), "find": SWEEP})[0] == "pass"
    assert gate_6(planted, {"models": planted, "find": SWEEP})[0] == "unknown"


@pytest.mark.parametrize("degrees", lab.ANGLES)
def test_the_lab_falls_as_the_cosine_while_the_plane_holds(degrees):
    row, cosine = lab.measure(degrees), math.cos(math.radians(degrees))
    assert (row.correlation, row.specificity) == pytest.approx((cosine, cosine), abs=0.05)
    assert row.subspace_r2 == pytest.approx(0.99, abs=0.002)


@pytest.mark.slow
def test_the_lab_caps_the_coordinate_and_validates_the_plane(capsys):
    assert main(["lab"]) == 0
    output = capsys.readouterr().out
    assert "coordinate  CAUSAL" in output
    assert "subspace  VALIDATED" in output
    assert "register the promoted claim" in output
    # cos(30) * (1.2 cos(30) - 0.8 sin(30)) / 1.2
    assert "30 degrees, patch: restores 46%" in output
