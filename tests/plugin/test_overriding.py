"""`--ei-model`, from the command line to the record, the card and the table of checkpoints."""

import json
from pathlib import Path

import pytest
import torch
import toys

import pytest_ei as ei
from pytest_ei.cli.main import main

QUICK = {"across": None, "expect": "causal"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Checkpoints of the planted model, whose logits are scaled. None has a tokenizer."""
    folder = tmp_path_factory.mktemp("runs")
    for name, gain in {"same": 1.02, "weak": 0.6, "reversed": -1.0}.items():
        toys.twin_model(gain).save_pretrained(folder / name)
    return folder


def contents(project):
    return {file: file.read_bytes() for file in project.path.glob("*.*") if file.is_file()}


@pytest.mark.slow
def test_each_checkpoint_gets_its_own_verdict_and_no_file_changes(project, runs, planted, capsys):
    project.claim(**QUICK)
    before, effects = contents(project), {}
    # Each twice, the second time from the cache.
    for name in ("", "same", "reversed", "weak", "same", "reversed", ""):
        result = project.run(*([f"--ei-model=toy={runs / name}"] if name else []))
        assert result.ret == (name == "reversed")
        assert result.claim["registration"]["status"] == "registered"
        model = result.claim["model"]
        assert model["source"] == (name or planted.source.name)
        assert model.get("pinned", model)["source"] == planted.source.name
        effect = result.claim["gates"]["intervention"]["checks"][0]["estimate"]
        assert effects.setdefault(name, effect) == effect
        Path("record.json").replace(f"{name or 'pinned'}.json")
    ratios = [effects[name] / effects[""] for name in ("same", "weak", "reversed")]
    assert ratios == pytest.approx([1.02, 0.6, -1.0], rel=1e-4)
    assert before.items() <= contents(project).items()

    capsys.readouterr()
    assert main(["card", "same.json", f"--model={planted.source.name}"]) == 0
    assert f"in place of {planted.source.name}@" in capsys.readouterr().out
    assert main(["diff", "pinned.json", "same.json"]) == 0
    assert "more than noise (paired on 64 items)" in capsys.readouterr().out
    assert main(["diff", "pinned.json", "reversed.json"]) == 1
    capsys.readouterr()
    records = [f"{name}.json" for name in ("pinned", "same", "weak", "reversed")]
    assert main(["checkpoints", *records, "--html=a.html", "--markdown=a.md", "--plot=a.svg"]) == 1
    assert "a.claim.yaml held held weakened broke, RED" in " ".join(capsys.readouterr().out.split())
    assert "weak: weakened" in Path("a.svg").read_text()
    assert all("broke, RED" in Path(view).read_text() for view in ("a.html", "a.md"))


def test_a_claim_that_was_edited_is_still_not_registered(project, runs):
    project.claim(**QUICK)
    file = project.claim(register=False, seed=3, **QUICK)
    result = ei.run(file, model=runs / "same")
    assert (result.met, result.record["claims"][0]["registration"]["changed"]) == (False, ["seed"])


@pytest.mark.slow
def test_the_cache_tells_a_refit_and_a_folder_that_was_saved_again(project, tmp_path):
    target = {"site": "blocks.0.hook_attn_out", "direction": {"fit": "mean_difference"}}
    file = project.claim(target=target, evidence=None, rivals=None, across=None)

    def effect(**keys):
        return ei.run(file, model=f"toy={tmp_path}", **keys).checks("intervention")[0].estimate

    toys.twin_model(1).save_pretrained(tmp_path)
    whole, moved = effect(), toys.planted_model()
    with torch.no_grad():
        moved.transformer.h[0].attn.c_proj.weight[0] += torch.eye(toys.WIDTH)[10]
        moved.lm_head.weight[toys.WORDS.index("yes"), 10] += 1
    moved.save_pretrained(tmp_path)
    assert len({round(each, 1) for each in (whole, effect(), effect(refit=True))}) == 3


@pytest.mark.slow
def test_an_adapter_and_a_model_in_memory_stand_in(project, planted, tmp_path):
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(target_modules=["c_proj"], fan_in_fan_out=True, init_lora_weights=False)
    tuned = get_peft_model(toys.AutoModelForCausalLM.from_pretrained(planted.source), config)
    tuned.save_pretrained(tmp_path)
    file = project.claim(**QUICK)
    pinned, adapter, merged = (
        ei.run(file, model=model).checks("intervention")[0].values
        for model in (None, tmp_path, tuned.merge_and_unload())
    )
    assert adapter == pytest.approx(merged, abs=1e-4)
    assert adapter != pytest.approx(pinned, abs=1e-2)


def test_own_checks_meet_the_weights_that_are_judged(project, runs):
    body = f"""
    import torch

    @claim.check("evidence")
    def test_weights(model, load_model):
        for each in (model, load_model("toy")):
            logits = each(torch.tensor([{toys.ids("<s> a0 then")}]))[0, -1]
            assert logits[{toys.WORDS.index("yes")}] < logits[{toys.WORDS.index("no")}]
    """
    project.module(body, register=False)
    project.run("-k", "test_weights", f"--ei-model=toy={runs / 'reversed'}").assert_outcomes(1)


@pytest.mark.slow
def test_a_suite_is_compared_with_the_pinned_models_baseline(lab, tmp_path):
    lab.labels({index: f"feature {index}" for index in range(8)})
    lab.record()
    baseline, network = lab.baseline.read_bytes(), toys.random_model()
    assert lab.changes() == {}
    network.lm_head.weight.data *= 1.001
    network.save_pretrained(tmp_path / "near")
    assert lab.changes(f"--ei-model=network={tmp_path / 'near'}") == {}
    assert "float32, in place of network@" in " ".join(lab.result.stdout.str().split())
    Path("record.json").replace("near.json")
    toys.random_model(seed=1).save_pretrained(tmp_path / "far")
    assert len(lab.changes(f"--ei-model=network={tmp_path / 'far'}")) == 8
    assert main(["checkpoints", "near.json", "record.json", "--markdown=a.md"]) == 1
    assert "| **held** 100% | **broke, RED** 0% |" in Path("a.md").read_text()
    assert lab.baseline.read_bytes() == baseline


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--ei-model=toy"], "write NAME=SOURCE[@REVISION]"),
        (["--ei-model=toy=./nowhere"], "no such folder"),
        (["--ei-model=toy=models"], "holds no config.json"),
        (["--ei-model=toy={same}@main"], "has no revision"),
        (["--ei-model=toy={same}", "--ei-model=toy={same}"], "to compare several, use `ei run"),
        (["--ei-model=toy={same}", "--ei-update"], "--ei-update cannot go with --ei-model"),
        (["--ei-refit"], "add --ei-model"),
    ],
)
def test_a_faulty_option_is_refused(project, runs, arguments, message):
    project.claim(register=False)
    result = project.pytester.runpytest(*(each.format(same=runs / "same") for each in arguments))
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()


@pytest.mark.parametrize(
    "how", [[], ["--ei-shard=2/2"], pytest.param(["-n", "1"], marks=pytest.mark.slow)]
)
def test_a_name_that_matches_nothing_is_red(project, runs, how):
    file = project.claim(register=False)
    result = project.run(f"--ei-model=toi={runs / 'same'}", *how)
    fault = "no claim or label suite in this run is about `toi`; did you mean `toy`?"
    assert result.ret in (1, 2)
    assert (result.record["errors"], result.claims) == ([f"--ei-model: {fault}"], {})
    with pytest.raises(ei.ClaimError, match="did you mean `toy`"):
        ei.run(file, model=f"toi={runs / 'same'}")


def test_a_revision_on_the_hub_is_kept_apart_from_its_repository(project):
    from pytest_ei.files.paths import Paths
    from pytest_ei.spec.models.override import resolve_source

    (project.path / "models/big.yaml").write_text("source: lab/big\ndtype: bfloat16\n")
    for text, dtype in (("lab/big", "float32"), ("big", "bfloat16")):
        found = resolve_source(f"{text}@{'a' * 40}", Paths(project.path, project.path))
        assert (found.source, found.revision, found.dtype) == ("lab/big", "a" * 40, dtype)


def test_shards_of_different_weights_are_not_merged(project, runs, capsys):
    project.claim(**QUICK)

    def shard(index, *arguments):
        project.run(f"--ei-shard={index}/2", *arguments)
        Path("record.json").replace(f"{index}.json")

    shard(1, f"--ei-model=toy={runs / 'same'}")
    for other in ([], [f"--ei-model=toy={runs / 'weak'}"]):
        shard(2, *other)
        assert main(["merge", "2.json", "1.json"]) == 1
        assert "not of one run: --ei-model is" in capsys.readouterr().err
    shard(2, f"--ei-model=toy={runs / 'same'}")
    assert main(["merge", "1.json", "2.json", "-o", "all.json"]) == 0
    assert json.loads(Path("all.json").read_text())["claims"][0]["model"]["source"] == "same"


@pytest.mark.slow
def test_workers_shards_and_a_series_each_get_the_weights(project, runs, capsys):
    """Their processes find every result in the cache, and so need no torch."""
    project.claim(**QUICK)
    same, reversed_ = (f"toy={runs / name}" for name in ("same", "reversed"))
    for each in (None, same, reversed_):
        project.run(*([f"--ei-model={each}"] if each else []))
    assert project.run("-n", "1", f"--ei-model={reversed_}").claim["disposition"] == "refuted"
    assert (
        main(["launch", ".", "--shards=1", "--on=local", f"--model={reversed_}", "-ox.json"]) == 1
    )
    assert json.loads(Path("x.json").read_text())["claims"][0]["disposition"] == "refuted"
    capsys.readouterr()
    assert main(["run", ".", f"--model={same}", f"--model={reversed_}", "--json=r.json"]) == 1
    assert "a.claim.yaml held held broke, RED" in " ".join(capsys.readouterr().out.split())
    assert json.loads(Path("r-1.json").read_text())["claims"][0]["model"]["source"] == "same"
