"""Dictionaries and latents: formats, centring, reconstruction, and latents as targets."""

import dataclasses
import json

import numpy as np
import plain_hooks as plain
import pytest
import sae_lens
import torch
import toys
from sae_lens.loading.pretrained_saes_directory import get_pretrained_saes_directory
from sae_lens.registry import SAE_CLASS_REGISTRY
from sae_lens.saes.sae import SAEMetadata
from safetensors.torch import save_file
from toys import SIGNAL, WIDTH, cue_rows, exact_dictionary, frame, ids, in_memory, observe, predict

import pytest_ei as ei
from pytest_ei.cli.main import main
from pytest_ei.gates.judge import judge
from pytest_ei.registration.lock import registration
from pytest_ei.runtime.dictionaries.coder import explained_variance
from pytest_ei.runtime.discovery.matching import match
from pytest_ei.runtime.latents import all_tokens
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.claims.located import locate
from pytest_ei.spec.site import Site
from pytest_ei.targets.coalition import Coalition
from pytest_ei.verdict import combine

SITE = "blocks.0.hook_resid_post"
ROWS = cue_rows()
A_ROWS = [row for row in cue_rows(120) if row["label"]]
X = torch.randn(3, 7, WIDTH, generator=torch.Generator().manual_seed(0)) * 2 + 1


def coder_of(model, source, **keys):
    claim = ei.Claim("c", model=model, target=ei.MLPs(0))
    return toys.study_of(claim).coder(ei.Dictionary(source, **keys))


def latents(folder, indices, **keys):
    return ei.Latents(indices, dictionary={"source": folder}, **keys)


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    return exact_dictionary(tmp_path_factory.mktemp("exact"))


@torch.no_grad()
def random_sae(architecture, **changes):
    kind, config = SAE_CLASS_REGISTRY[architecture]
    small = {
        "k": 4,
        "d_out": WIDTH,
        "bottleneck_factor": 2,
        "n_heads": 2,
        "kval_topk": 4,
        "block_size": 4,
    }
    known = {each.name for each in dataclasses.fields(config)}
    out = {"hook_name_out": "blocks.1.hook_mlp_out"} if "transcoder" in architecture else {}
    settings = {name: value for name, value in small.items() if name in known} | changes
    settings |= {"apply_b_dec_to_input": not out and architecture != "befond"}
    torch.manual_seed(0)
    sae = kind(
        config(d_in=WIDTH, d_sae=96, metadata=SAEMetadata(hook_name=SITE, **out), **settings)
    )
    for weight in sae.parameters():
        weight += 0.05 * torch.rand_like(weight)
    return sae


@pytest.mark.parametrize("architecture", SAE_CLASS_REGISTRY)
def test_latents_and_their_rows_equal_saelens_own(planted, tmp_path, architecture):
    random_sae(architecture).save_model(tmp_path)
    theirs, coder = sae_lens.SAE.load_from_disk(tmp_path), coder_of(planted, tmp_path)
    with torch.no_grad():
        wanted = theirs.encode(X)
        written = theirs.decode(wanted) - theirs.decode(0 * wanted)
    assert wanted.any()
    assert torch.equal(coder.encode(X), wanted)
    torch.testing.assert_close(
        coder.weights(X) @ coder.rows(torch.arange(96)), written, atol=1e-3, rtol=1e-4
    )


@pytest.mark.parametrize(
    ("architecture", "keys"),
    [
        ("standard", {"normalize_activations": "layer_norm"}),
        ("jumprelu", {"normalize_activations": "constant_norm_rescale"}),
        ("topk", {"rescale_acts_by_decoder_norm": True}),
    ],
)
@torch.no_grad()
def test_what_latents_write_follows_run_time_scaling(planted, tmp_path, architecture, keys):
    (sae := random_sae(architecture, **keys)).save_model(tmp_path)
    written, coder = (
        sae.decode(sae.encode(X)) - sae.decode(0 * sae.encode(X)),
        coder_of(planted, tmp_path),
    )
    torch.testing.assert_close(
        coder.weights(X) @ coder.rows(torch.arange(96)), written, atol=1e-3, rtol=1e-4
    )


def test_a_sparsify_topk_keeps_k_latents_in_float32(planted, tmp_path):
    folder, rows = tmp_path / "layers.1", torch.cat([frame(), frame(1)])
    folder.mkdir()
    bias, offset = torch.linspace(-1, 1, 128), torch.linspace(0, 1, WIDTH)
    weights = {"encoder.weight": rows.clone(), "encoder.bias": bias, "W_dec": rows, "b_dec": offset}
    save_file(weights, folder / "sae.safetensors")
    (folder / "cfg.json").write_text(json.dumps({"d_in": WIDTH, "num_latents": 128, "k": 4}))
    coder = coder_of(planted, tmp_path, id="layers.1")
    top = ((X - offset) @ rows.T + bias).relu().topk(4)
    assert coder.site == "blocks.1.hook_resid_post"
    torch.testing.assert_close(
        coder.encode(X), torch.zeros(3, 7, 128).scatter(-1, top.indices, top.values)
    )


def test_an_unknown_architecture_is_refused(planted, tmp_path):
    config = exact_dictionary(tmp_path) / "cfg.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"architecture": "novel"}))
    with pytest.raises(ei.ClaimError, match=r"architecture that SAELens knows.*novel"):
        coder_of(planted, tmp_path)


def test_a_hub_repository_is_downloaded_without_pickles(planted, tmp_path, monkeypatch):
    exact_dictionary(tmp_path / "layer0")
    asked = []
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda *a, **k: asked.append((a, k)) or tmp_path
    )
    assert coder_of(planted, "org/saes", id="layer0", revision="abc").size == 128
    assert asked[0][1]["revision"] == "abc"
    assert all(name.endswith((".json", ".safetensors")) for name in asked[0][1]["allow_patterns"])


def test_a_release_that_is_stored_as_pickles_is_refused(planted):
    release = get_pretrained_saes_directory()["gpt2-small-hook-z-kk"]
    with pytest.raises(ei.ClaimError, match="allow_pickle"):
        coder_of(planted, release.release, id=next(iter(release.saes_map)))


def offset_model():
    """LayerNorm hides a constant that is added to every coordinate, so its outputs are the same."""
    model = toys.planted_model()
    with torch.no_grad():
        model.transformer.wpe.weight += 5
    return in_memory(model)


@pytest.mark.parametrize(
    ("stated", "keys", "verdict"),
    [
        ({"model_from_pretrained_kwargs": {"center_writing_weights": True}}, {}, "pass"),
        ({}, {"release": "gpt2-small-res-jb"}, "pass"),
        ({}, {"centred": True}, "pass"),
        ({}, {}, "unknown"),
    ],
)
@pytest.mark.filterwarnings("ignore:\\nThis SAE has")
def test_centring_follows_the_release(tmp_path, stated, keys, verdict):
    centred = frame() - frame().mean(-1, keepdim=True)
    exact_dictionary(tmp_path, centred, **stated)
    target = ei.Latents([0], dictionary={"source": tmp_path, **keys})
    found = predict(offset_model(), target, A_ROWS, ei.Ablate("zero", drops=1, controls=19))
    assert found.status == verdict, found.reason
    assert ("poor reconstruction" in found.reason) == (verdict == "unknown")


def test_a_dictionary_for_something_else_decides_no_gate(planted, tmp_path):
    both = torch.cat([frame(), -frame()])
    target = latents(toys.save_dictionary(tmp_path, both, both.roll(1, 0)), [0])
    keys = {"evidence": [ei.Contrast(auroc=0.8), ei.DirectEffect(at_least=1)], "rivals": "any"}
    result = ei.run(ei.Claim(**toys.true_claim(planted, target=target, **keys)))
    for gate in ("boundary", "evidence", "intervention", "invariance"):
        assert result.gates[gate] == "unknown"
        assert any("poor reconstruction" in check.reason for check in result.checks(gate))


def test_bos_follows_the_release(planted, tmp_path):
    target = latents(exact_dictionary(tmp_path, prepend_bos=False), [0])
    found, wanted = (
        predict(m, t, ROWS, ei.Ablate(drops=1, controls=0))
        for m, t in ((planted, target), (planted.but(bos=False), ei.MLPs(0)))
    )
    assert found.baseline == pytest.approx(wanted.baseline, abs=1e-5)


def test_bos_follows_the_dictionary_of_a_node_or_a_coalition(planted, tmp_path):
    node = latents(exact_dictionary(tmp_path, prepend_bos=False), [0])
    group = Coalition("loudest", dictionary=node.dictionary)
    for target in (node, group, ei.Circuit({"head": ei.Heads("L0H0"), "latent": node})):
        study = toys.study_of(ei.Claim("c", model=planted, target=target, data={"rows": ROWS}))
        assert not Setup.of(study).tokeniser.bos
        assert judge(study, ei.Gate.BOUNDARY)[0].reason.endswith("BOS off")


def test_a_circuits_dictionaries_must_agree_on_bos(planted, tmp_path):
    nodes = {
        name: latents(exact_dictionary(tmp_path / name, prepend_bos=name == "on"), [index])
        for index, name in enumerate(["on", "off"])
    }
    findings = toys.gate_of("boundary", planted, ei.Circuit(nodes), ROWS)
    assert "BOS" not in findings[0].reason
    assert any(each.crashed and "needs it off" in each.reason for each in findings)


def test_two_nodes_may_not_hold_one_latent(planted, exact):
    for second, is_refused in (([0, 5], True), ([5], False)):
        circuit = ei.Circuit({"one": latents(exact, [0]), "other": latents(exact, second)})
        found = toys.gate_of("boundary", planted, circuit, ROWS)[1]
        assert ("two nodes hold latent 0" in found.reason) == found.crashed == is_refused


def test_the_stream_moves_by_activation_times_decoder_row(tmp_path):
    network, both = toys.planted_model(), torch.cat([frame(), -frame()])
    # It reconstructs only four fifths of the stream, so an edit that lost the error would show.
    folder = toys.save_dictionary(tmp_path, both, 0.8 * both)

    def remove(x):
        x[-2] -= sum(0.8 * (x[-2] @ both[i]).relu() * both[i] for i in (0, 5))
        return x

    wanted = [
        plain.logit_diff(
            network,
            [0, *ids(r["prompt"])],
            ids(r["answer"]),
            ids(r["foil"]),
            [(0, "block", remove)],
        )
        for r in ROWS
    ]
    found = predict(
        in_memory(network), latents(folder, [0, 5]), ROWS, ei.Ablate("zero", drops=1, controls=0)
    )
    assert found.values == pytest.approx(wanted, abs=1e-4)
    inactive = predict(
        in_memory(network), latents(folder, [WIDTH]), A_ROWS, ei.Ablate("zero", within=1)
    )
    assert inactive.values == inactive.baseline
    assert (inactive.status, "did not change" in inactive.reason) == ("unknown", True)


def test_the_mean_alone_explains_nothing():
    x = 100 + X.flatten(0, 1)
    assert explained_variance(x, x.mean(0).expand_as(x)) == pytest.approx(0, abs=1e-6)
    assert explained_variance(x, x) == 1


@pytest.mark.parametrize(
    ("indices", "rows", "check", "verdict"),
    [
        *[
            ([0, WIDTH], ROWS, ei.Ablate(kind, drops=1), "pass")
            for kind in ("zero", "mean", "resample")
        ],
        ([5, 6], ROWS, ei.Ablate(drops=1), "fail"),
        ([0], ROWS[:12], ei.Ablate(drops=1), "unknown"),
        ([0, WIDTH], ROWS, ei.Patch(restores=0.8), "pass"),
        ([0], A_ROWS, ei.Steer(doses=[-2, -1], drops=0.5), "pass"),
        ([0, WIDTH], ROWS, ei.Scrub(classes="label", keeps=0.8, controls=19), "pass"),
        ({"top": 1}, ei.Data(cue_rows(120), unit="pair"), ei.Ablate("zero", drops=0.5), "pass"),
        ([0], ROWS, ei.Contrast("label", auroc=0.8), "pass"),
        ([5], ROWS, ei.Contrast("label", auroc=0.9), "fail"),
        ([0, WIDTH], ROWS, ei.DirectEffect(at_least=1), "pass"),
        ([0], ei.Data(ROWS, unit="pair"), ei.Probe(accuracy=0.8, untrained_copies=2), "pass"),
        ([0], ROWS, ei.Attends("cue", at_least=0.5), "unknown"),
    ],
)
def test_latents_in_each_check(planted, exact, indices, rows, check, verdict):
    run = observe if isinstance(check, ei.Evidence) else predict
    found = run(planted, latents(exact, indices), rows, check)
    assert (found.status, found.crashed) == (verdict, False), found.reason


def test_controls_fire_about_as_often_as_the_target(planted, tmp_path):
    both = torch.cat([frame(), -frame()])
    rare = both[:40].roll(1, -1)
    rows, decoder = torch.cat([both, rare]), torch.cat([both, 0.001 * rare])
    folder = toys.save_dictionary(
        tmp_path, rows, decoder, bias=torch.cat([torch.zeros(128), -torch.ones(40)])
    )
    claim = ei.Claim(
        "c",
        model=planted,
        target=latents(folder, [0, 1, 2], at="all"),
        data=[r["prompt"] for r in ROWS],
    )
    (part,) = Setup.of(toys.study_of(claim)).parts
    network = toys.planted_model()
    stream = torch.cat(
        [plain.activation(network, [0, *ids(r["prompt"])], 0, "block")[1:] for r in ROWS]
    )
    counts = (stream @ rows.T > (torch.arange(168) >= 128)).sum(0)
    strata = [[part.columns[place] for place in stratum] for stratum in part.strata]
    assert {0, 1, 2} <= set().union(*strata)
    assert all(counts[each].max() <= 2 * counts[each].min() for each in strata)
    assert 20 < sum(map(len, strata)) < 160


def gate_6(model, exact, others):
    across = {
        "data": {"rows": [r for r in cue_rows(120, seed=1) if r["label"]]},
        "ablation": "resample",
        "bos": False,
    }
    keys = {
        "target": latents(exact, [0]),
        "data": {"rows": A_ROWS},
        "predicts": ei.Ablate("zero", drops=1, controls=19),
    }
    claim = ei.Claim(
        **toys.true_claim(
            model, across=across | {"dictionaries": [{"source": each} for each in others]}, **keys
        )
    )
    findings = judge(toys.study_of(claim), ei.Gate.INVARIANCE)
    assert not any(each.crashed for each in findings), findings
    return combine(each.status for each in findings), findings


@pytest.mark.slow
def test_a_latent_that_every_dictionary_has_is_stable(planted, exact, tmp_path):
    seed = exact_dictionary(tmp_path / "seed", frame(1).roll(7, 0))
    both = torch.cat([frame(2), -frame(2), torch.zeros(10, WIDTH)])
    size = toys.save_dictionary(tmp_path / "size", both, both)
    status, findings = gate_6(planted, exact, [seed, size])
    assert (status, findings[0].details["matches"]) == (
        "pass",
        {0: {"kind": "stable", "latents": [7]}},
    )
    assert gate_6(planted, exact, [seed])[0] == gate_6(planted, exact, [size])[0] == "unknown"
    assert gate_6(planted, exact, [exact, size])[0] == "unknown"


@pytest.mark.slow
@pytest.mark.parametrize(("share", "kind"), [(0.5, "split"), (0.22, "absorbed")])
def test_a_latent_that_is_divided_is_local_and_its_subspace_is_offered(
    planted, exact, tmp_path, share, kind
):
    """Latent 0 gives way to another on the tokens where a second feature is high."""
    network, rows = toys.planted_model(), frame(1)
    stream = torch.cat(
        [plain.activation(network, [0, *ids(r["prompt"])], 0, "block")[1:] for r in A_ROWS]
    )
    cut = (stream[stream @ SIGNAL > 1] @ rows[1]).quantile(1 - share)
    both = torch.cat([rows, -rows, rows[:1]])
    metadata = SAEMetadata(hook_name=SITE)
    sae = sae_lens.GatedSAE(sae_lens.GatedSAEConfig(d_in=WIDTH, d_sae=129, metadata=metadata))
    sae.W_enc.data, sae.W_dec.data = both.T.contiguous(), both.clone()
    sae.save_model(tmp_path)
    second = {"gate": rows[1], "cut": cut}

    def divided(self, x):
        found = (x @ self.W_enc).relu()
        if found.shape[-1] == 129:
            is_high = x @ second["gate"] > second["cut"]
            found[..., 0] *= ~is_high
            found[..., 128] *= is_high
        return found

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sae_lens.GatedSAE, "encode", divided)
        status, findings = gate_6(planted, exact, [tmp_path])
    found = findings[0].details["matches"][0]
    assert (status, found["kind"], sorted(found["latents"])) == ("fail", kind, [0, 128])
    assert (findings[-1].kind, findings[-1].status) == ("promotion", "pass"), findings[-1]
    assert "span_with" in findings[-1].next_step


@pytest.mark.parametrize(("silent", "kind"), [(0.1, "stable"), (0.3, "missing")])
def test_a_lone_counterpart_may_be_silent_on_little(planted, exact, tmp_path, silent, kind):
    claim = ei.Claim("c", model=planted, target=latents(exact, [0]), data={"rows": ROWS})
    study, both = toys.study_of(claim), torch.cat([frame(), -frame()])
    coder = study.coder(claim.target.dictionary)
    own = (
        coder.weights(torch.cat([*all_tokens(Setup.of(study).examples, Site(SITE))]))[:, 0]
        .sort()
        .values
    )
    config = sae_lens.JumpReLUSAEConfig(d_in=WIDTH, d_sae=128, metadata=SAEMetadata(hook_name=SITE))
    sae = sae_lens.JumpReLUSAE(config)
    sae.W_enc.data, sae.W_dec.data = both.T.contiguous(), both.clone()
    sae.threshold.data[0] = own[own.cumsum(0) <= silent * own.sum()][-1]
    sae.save_model(tmp_path)
    found = match(Setup.of(study), coder, 0, study.coder(ei.Dictionary(tmp_path)))
    assert (found.kind, found.latents, found.firing > 0.8) == (kind, [0], True)


@pytest.mark.slow
def test_a_latent_with_no_counterpart_fails(planted, exact, tmp_path):
    scattered = torch.linalg.qr(
        torch.randn(WIDTH, WIDTH, generator=torch.Generator().manual_seed(3))
    )[0]
    status, findings = gate_6(planted, exact, [exact_dictionary(tmp_path, scattered)])
    assert (status, findings[0].details["matches"][0]["kind"]) == ("fail", "missing")


def test_a_dictionarys_weights_are_registered(project):
    exact_dictionary(project.path / "sae")
    file = project.claim(target={"dictionary": {"source": "sae"}, "latents": [0]})
    exact_dictionary(project.path / "sae", frame(1))
    assert registration(locate(file)).changed == ("target",)


@pytest.mark.slow
def test_training_finds_the_planted_feature_and_is_cached(project, planted, monkeypatch, capsys):
    monkeypatch.setenv("EI_CACHE", str(project.path / "cache"))
    recipe = {
        "model": "toy",
        "site": "blocks.0.hook_attn_out",
        "data": "rows.jsonl",
        "latents": 16,
        "k": 2,
        "samples": 60000,
    }
    command = ["train-dictionary", "out", *(f"--{key}={value}" for key, value in recipe.items())]
    monkeypatch.setattr("pytest_ei.runtime.options._QUIET_SECONDS", 0)
    assert (main(command), main(command)) == (0, 1)
    said = capsys.readouterr().err
    assert ("training a dictionary, step 200 of" in said, "exists already" in said) == (True, True)
    assert len({file.stat().st_mode for file in (project.path / "out").iterdir()}) == 1
    rows = sae_lens.SAE.load_from_disk(project.path / "out").W_dec.detach()
    assert torch.cosine_similarity(rows, SIGNAL[None]).max() > 0.95
    recipe |= {"model": planted, "data": project.path / "rows.jsonl"}
    first = coder_of(planted, None, train=recipe)
    np.testing.assert_allclose(first.sae.W_dec, rows, atol=1e-5)
    monkeypatch.setattr("pytest_ei.runtime.dictionaries.training.train", None)
    assert coder_of(planted, None, train=recipe).digest == first.digest
