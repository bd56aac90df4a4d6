"""Whole claims on a GPU, against the same on the CPU. `make gpu` runs these."""

import pytest
import torch
import toys
from far_device import FAR, far_device
from label_lab import passages
from toys import cue_rows, in_memory

import pytest_ei as ei
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.subjects.loading import load_subject

SITE, FEW = "blocks.0.hook_resid_post", {"controls": 19}
SWAPPED = {"rows": cue_rows(), "unit": "pair", "columns": {"counterfactual": "swapped"}}
UNSEEN = cue_rows(56, first=32, seed=2)
ABLATE = {"ablate": {"with": "mean", "drops": 1, **FEW}}
CONTRAST = {"contrast": {"against": "label", "auroc": 0.8}}
CLAIMS = {
    "heads": {
        "target": {"heads": ["L0H0"]},
        "evidence": [
            {"attends": {"to": "cue", "at_least": 0.5}},
            {"direct_effect": {"at_least": 1}},
            {"probe": {"accuracy": 0.8, "untrained_copies": 1}},
        ],
        "predicts": [ABLATE, {"patch": {"restores": 0.5, **FEW}}],
        "across": {"ablation": "resample", "bos": False, **FEW},
    },
    "sweep": {
        "target": {"sweep": "heads", "attends": "cue", "top": 1},
        "evidence": [{"attends": {"to": "cue", "at_least": 0.5}}],
        "predicts": [ABLATE],
        "ladder": {"untrained": 1},
    },
    "direction": {
        "target": {"site": SITE, "direction": {"fit": "mean_difference"}},
        "evidence": [CONTRAST],
        "predicts": [
            ABLATE,
            {"steer": {"along": "counterfactual", "drops": 1, **FEW}},
            {"scrub": {"classes": "label", "keeps": 0.8, **FEW}},
        ],
        "across": {"basis": [1], **FEW},
    },
    "trained subspace": {
        "target": {"site": "blocks.0.attn.hook_z", "direction": {"fit": "das", "steps": 10}},
        "predicts": [{"patch": {"restores": 0.1, **FEW}}],
    },
    "circuit": {
        "target": {"circuit": {"cue": {"heads": ["L0H0"]}}, "edges": ["cue -> logits"]},
        "predicts": [
            {"faithful": {"with": "mean", "keeps": 0.7, **FEW}},
            {"path": {"edge": "cue -> logits", "drops": 1, **FEW}},
        ],
    },
    "latents": {
        "target": {"dictionary": {"source": "sae"}, "latents": [0, toys.WIDTH]},
        "evidence": [CONTRAST],
        "predicts": [ABLATE],
    },
    "generated text": {
        "target": {"site": SITE, "direction": toys.SIGNAL.tolist(), "at": "response"},
        "data": cue_rows()[::2],
        "metric": {"matches": "yes", "tokens": 3},
        "predicts": [{"steer": {"doses": [5, 10], "rises": 0.5, **FEW}}],
    },
    "mode": {
        "target": {"mode": "slow", "rank": 2, "site": SITE},
        "data": {"rows": [" ".join(each.split()[:30]) for each in passages(120)]},
        "discovery": None,
        "metric": "loss",
        "evidence": [{"persists": {"untrained_copies": 1}}],
        "predicts": [ABLATE],
    },
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    toys.exact_dictionary(folder / "sae")
    return folder


def findings(name, model, device, root):
    keys = {"data": SWAPPED, "discovery": {"rows": UNSEEN}, "metric": "logit_diff"} | CLAIMS[name]
    result = ei.run(ei.Claim("c", model=model, **keys), device=device, root=root, cache=False)
    steps = ["evidence", "intervention", "invariance", *({"ladder"} & keys.keys())]
    found = [check for step in steps for check in result.checks(step)]
    crashes = [check.reason for check in found if check.crashed]
    assert not crashes, crashes
    return found


def assert_alike(found, expected):
    assert [each.status for each in found] == [each.status for each in expected]
    estimates = [[getattr(each, "estimate", None) for each in side] for side in (found, expected)]
    assert any(estimates[1])
    assert estimates[0] == pytest.approx(estimates[1], abs=0.02)


@pytest.mark.gpu
@pytest.mark.parametrize("name", CLAIMS)
def test_a_claim_is_judged_as_on_the_cpu(name, planted, root):
    assert_alike(findings(name, planted, "cuda", root), findings(name, planted, "cpu", root))


@pytest.mark.slow
def test_a_claim_is_judged_on_a_simulated_device_as_on_the_cpu(root):
    model = in_memory(toys.planted_model())
    with far_device():
        found = findings("circuit", model, str(FAR), root)
    assert_alike(found, findings("circuit", model, "cpu", root))


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda", "auto", "cuda,cpu", "cpu,cuda"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_a_checkpoint_is_read_to_its_devices_and_its_head_is_found(device, dtype, root, tmp_path):
    model = ei.Model(toys.save(toys.planted_model(layers=4), tmp_path), dtype=dtype)
    weights = list(load_subject(model, Options(device=device)).network.parameters())
    assert {each.dtype for each in weights} == {getattr(torch, dtype)}
    assert weights[0].is_cuda != device.startswith("cpu")
    attends, *_ = found = findings("sweep", model, device, root)
    assert attends.status == next(each for each in found if each.kind == "ablate").status == "pass"


@pytest.mark.gpu
def test_labels_that_were_recorded_on_the_cpu_hold_on_a_gpu(lab):
    assert lab.run("--ei-update", "--ei-device=cpu").ret == 0
    assert lab.changes("--ei-device=cuda") == {}


@pytest.mark.gpu
def test_a_model_that_is_on_a_gpu_is_not_copied():
    network = toys.random_model("llama").to("cuda", torch.bfloat16)
    claim = ei.Claim("c", model=in_memory(network), target=ei.Heads("L0H0"))
    used = toys.study_of(claim).subject.unembedding.weight
    assert used.data_ptr() == network.lm_head.weight.data_ptr()
