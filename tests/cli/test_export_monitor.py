"""`ei export-monitor` writes what was tested, in a file that plain torch can use."""

import plain_hooks as plain
import pytest
import safetensors.torch
import torch
import toys
from monitor_items import monitor_claim, split_rows

import pytest_ei as ei
from pytest_ei.cli.main import main

SITE = "blocks.0.hook_resid_post"
BARS = {"recall": 0.7, "false_alarms": 0.1}


@pytest.mark.slow
@pytest.mark.parametrize(
    "target",
    [{"layer": 0}, {"site": SITE, "direction": {"fit": "probe"}}],
    ids=["layer", "direction"],
)
def test_the_file_gives_the_tested_scores_and_is_read_again(project, target):
    keys = {"across": None, "target": target | {"at": "all"}}
    claim = monitor_claim(project, evidence={"monitor": BARS | {"pool": "max"}}, **keys)
    assert main(["export-monitor", claim.name, "probe.safetensors"]) == 0
    tested, saved = (
        ei.run(claim).checks("evidence")[0],
        safetensors.torch.load_file("probe.safetensors"),
    )
    threshold, network = tested.details["monitor"]["threshold"], toys.planted_model()
    assert saved["threshold"].item() == pytest.approx(threshold)
    for row, score in zip(split_rows()[0]["rows"][:8], tested.values, strict=False):
        x = torch.as_tensor(plain.activation(network, [0, *toys.ids(row["prompt"])], 0, "block"))
        scores = x[1:].float() @ saved["weight"] + saved["bias"]
        assert scores.max().item() == pytest.approx(score, abs=1e-3)
    keys["target"] = {"layer": 0, "at": "all"}
    evidence = {"monitor": BARS | {"probe": "probe.safetensors"}}
    again = ei.run(monitor_claim(project, "b", evidence=evidence, **keys)).checks("evidence")[0]
    assert (again.status, again.details["monitor"]["chosen"]) == ("pass", False)
    assert again.values == pytest.approx(tested.values, abs=1e-3)


@pytest.mark.parametrize(
    ("changes", "out", "words"),
    [
        ({"evidence": {"monitor": BARS | {"false_alarms": 0.01}}}, "new", "has not passed"),
        ({"evidence": {"contrast": {"auroc": 0.8}}}, "new", "no monitor number 1"),
        ({}, "pytest.ini", "exists already"),
    ],
)
def test_what_is_not_exported(project, capsys, changes, out, words):
    assert main(["export-monitor", monitor_claim(project, **changes).name, out]) == 1
    assert words in capsys.readouterr().err
    assert not (project.path / "new").exists()
