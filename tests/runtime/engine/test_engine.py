"""Per-row values against plain hooks, on random models of several architectures."""

import numpy as np
import plain_hooks as plain
import pytest
import torch
import toys
from toys import cue_rows, ids, in_memory, predict, random_model

import pytest_ei as ei
from pytest_ei.runtime import metrics, model_sandbox, moves
from pytest_ei.runtime.engine.trace import Shortcut
from pytest_ei.runtime.interventions import effects
from pytest_ei.runtime.setup import Setup

ROWS = cue_rows(6)
ARCHITECTURES = {
    "gpt2": ({}, Shortcut.FOCUSED),
    "gpt_neox": ({}, Shortcut.FOCUSED),
    "llama": ({"num_key_value_heads": 2}, Shortcut.FOCUSED),
    "qwen3": ({"num_key_value_heads": 2, "head_dim": 16}, Shortcut.FOCUSED),
    "gemma2": ({"num_key_value_heads": 2, "head_dim": 16}, Shortcut.FOCUSED),
    "mistral": ({"num_key_value_heads": 2, "sliding_window": 3}, Shortcut.LAYERS),
    "bloom": ({}, Shortcut.LAYERS),
}


def tokens(row, column="prompt"):
    return [0, *ids(row[column])]


def expected(model, edits_for, column="prompt", rows=ROWS):
    return [
        plain.logit_diff(model, tokens(r, column), ids(r["answer"]), ids(r["foil"]), edits_for(r))
        for r in rows
    ]


def ablate(kind="zero", **keys):
    return ei.Ablate(kind, **{"drops": 0.1, "controls": 0} | keys)


def close(found, wanted):
    np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.fixture(scope="module")
def model():
    return random_model()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("at", ["last", "all", "cue"])
def test_heads_equal_plain_hooks(architecture, at):
    """Also with grouped queries, head 3 is that slice of the output projection."""
    model = random_model(architecture, **ARCHITECTURES[architecture][0])

    def edits(row):
        cue = 1 + row["prompt"].split().index(row["cue"])
        where = {"last": len(tokens(row)) - 1, "all": slice(1, len(tokens(row))), "cue": cue}[at]
        return [
            (1, "z", plain.setting(where, slice(48, 64))),
            (2, "z", plain.setting(where, slice(16))),
        ]

    found = predict(in_memory(model), ei.Heads("L1H3", "L2H0", at=at), ROWS, ablate())
    close(found.baseline, expected(model, lambda _: []))
    close(found.values, expected(model, edits))
    shortcut = ARCHITECTURES[architecture][1]
    assert any(shortcut.value in note for note in found.notes) == (shortcut is Shortcut.LAYERS)


@pytest.mark.parametrize(
    ("target", "what", "columns"),
    [(ei.Neurons("L1N3", "L1N70"), "neurons", [3, 70]), (ei.MLPs(1), "mlp", slice(None))],
)
@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
@pytest.mark.parametrize("kind", ["zero", "mean", "resample"])
def test_neurons_and_mlps_equal_plain_hooks(architecture, target, what, columns, kind):
    model = random_model(architecture, **ARCHITECTURES[architecture][0])

    def donor(row):
        return plain.activation(model, tokens(row, "counterfactual"), 1, what)[-1, columns]

    def edits(row):
        value = {"zero": 0, "mean": sum(map(donor, ROWS)) / len(ROWS), "resample": donor(row)}[kind]
        return [(1, what, plain.setting(len(tokens(row)) - 1, columns, value))]

    close(predict(in_memory(model), target, ROWS, ablate(kind)).values, expected(model, edits))


def test_a_subspace_patch_changes_only_its_own_component(model):
    vectors = torch.randn(3, 64, generator=torch.Generator().manual_seed(1))
    projection = torch.linalg.pinv(vectors) @ vectors

    def edits(row):
        donor = plain.activation(model, tokens(row), 0, "block")

        def exchange(x):
            x[: len(donor)] += (donor - x[: len(donor)]) @ projection
            return x

        return [(0, "block", exchange)]

    target = ei.Direction("blocks.0.hook_resid_post", direction=vectors, at="all")
    found = predict(in_memory(model), target, ROWS, ei.Patch(restores=0.5))
    close(found.baseline, expected(model, lambda _: [], "counterfactual"))
    close(found.values, expected(model, edits, "counterfactual"))


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_an_edit_at_resid_mid_reaches_the_stream_and_not_only_the_mlp(architecture):
    model = in_memory(random_model(architecture, **ARCHITECTURES[architecture][0]))
    steer = ei.Steer(rises=1, controls=0)
    mid, attention = (
        predict(model, ei.Direction(f"blocks.1.{site}", direction=toys.SIGNAL), ROWS, steer)
        for site in ("hook_resid_mid", "hook_attn_out")
    )
    close(mid.values, attention.values)
    assert np.abs(np.subtract(mid.values, mid.baseline)).max() > 0.01


@pytest.mark.slow
def test_steering_adds_each_dose(model):
    target = ei.Direction("blocks.1.hook_resid_pre", direction=3 * toys.SIGNAL, at="all")
    found = predict(
        in_memory(model), target, cue_rows(20), ei.Steer(doses=[-1, 2], rises=1, controls=0)
    )
    assert [point["dose"] for point in found.details["dose_response"]] == [-1, 0, 2]
    for point in found.details["dose_response"]:
        push = torch.cat([torch.zeros(1, 64), (3 * point["dose"] * toys.SIGNAL).expand(20, -1)])
        edits = [(0, "block", lambda x, push=push: x + push[: len(x)])]
        close(point["values"], expected(model, lambda _, edits=edits: edits, rows=cue_rows(20)))


ZERO_HEAD = [(1, "z", plain.setting(slice(1, None), slice(16)))]


def test_loss_scores_its_span(model):
    data = ei.Data(ROWS, span=[1, 4])
    found = predict(in_memory(model), ei.Heads("L1H0", at="all"), data, ablate(metric="loss"))
    wanted = [-plain.score(model, tokens(r)[:2], tokens(r)[2:5], ZERO_HEAD) / 3 for r in ROWS]
    close(found.values, wanted)


@pytest.mark.slow
def test_kl_probabilities_and_own_metrics(model):
    rows = [row | {"answer": [" yes", " John"], "foil": [" no"]} for row in ROWS]
    clean = torch.stack([plain.log_probs(model, tokens(row))[-1] for row in rows])
    edited = torch.stack([plain.log_probs(model, tokens(row), ZERO_HEAD)[-1] for row in rows])
    yes, john, no = (edited[:, each].exp() for each in ids("yes John no"))

    def top_probability(logits, row):
        return logits.softmax(-1).max() + row["label"]

    for metric, wanted in [
        ("kl", (clean.exp() * (clean - edited)).sum(-1)),
        ("prob_diff", yes + john - no),
        ("log_prob", (yes + john).log()),
        (top_probability, edited.exp().amax(-1) + torch.tensor([r["label"] for r in rows])),
    ]:
        found = predict(in_memory(model), ei.Heads("L1H0", at="all"), rows, ablate(metric=metric))
        close(found.values, wanted)


def test_a_long_passage_is_windowed_and_that_is_said(model):
    words = toys.FILLERS + toys.FILLERS[:10]
    found = predict(
        in_memory(model), ei.Heads("L1H0", at="all"), [" ".join(words)], ablate(metric="loss")
    )
    halves = [ids(" ".join(part)) for part in (words[:20], words[20:])]
    close(found.values, [-sum(plain.score(model, [0], half, ZERO_HEAD) for half in halves) / 40])
    assert "2 windows" in found.notes[0]


TARGETS = [
    ei.Heads("L1H0", "L2H1", "L2H2", at="cue"),
    ei.Neurons("L1N5"),
    ei.MLPs(0, 1, at="all"),
    ei.Direction("blocks.1.mlp.hook_post", direction=torch.ones(256)),
]


def effect_of(model, target, shortcut=None):
    claim = ei.Claim("c", model=in_memory(model), target=target, data=ROWS, metric="logit_diff")
    setup = Setup.of(toys.study_of(claim))
    engine = metrics.engine_for(setup, setup.prompts)
    engine.shortcut = shortcut or engine.shortcut
    return effects.Effect(setup, engine, moves.ablation(setup, "mean"))


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.label)
def test_stacked_controls_equal_whole_passes(model, target):
    packed, whole = (
        toys.control_values(effect_of(model, target, shortcut), 25)
        for shortcut in (Shortcut.FOCUSED, Shortcut.NONE)
    )
    close(packed, whole)
    assert len(np.unique(np.round(packed, 6), axis=0)) > 20


@pytest.mark.parametrize(
    "target", [ei.MLPs(1), ei.Direction("blocks.1.mlp.hook_post", direction=torch.ones(256))]
)
def test_every_random_direction_writes_as_much_as_the_target(target):
    effect, outputs = effect_of(random_model(), target, Shortcut.NONE), []
    mlp = effect.setup.subject.blocks[1].mlp
    effect.engine.values([()])
    effect.controls()  # makes its clean pass
    with mlp.register_forward_hook(lambda _m, _i, out: outputs.append(out.clone())):
        effect.engine.values([(), [move.edit() for move in effect.interventions]])
        toys.control_values(effect, 19)
    # The MLP's own output is edited at the bridge's hook, inside this module.
    target_size, *control_sizes = ((each - outputs[0]).norm(dim=-1) for each in outputs[1:])
    assert len(control_sizes) == 19
    assert target_size.max() > 0.01
    for size in control_sizes:
        close(size.sum(), target_size.sum())


def test_the_users_model_is_left_as_it_was(model):
    keys, before = list(model.state_dict()), plain.log_probs(model, tokens(ROWS[0]))
    predict(in_memory(model, dtype="bfloat16"), ei.Heads("L1H0"), ROWS, ablate())
    assert list(model.state_dict()) == keys
    assert torch.equal(plain.log_probs(model, tokens(ROWS[0])), before)


def test_dropout_is_off_for_a_model_in_training_mode():
    model = random_model().train()
    found = predict(in_memory(model), ei.Heads("L1H0"), ROWS, ablate())
    close(found.baseline, expected(model.eval(), lambda _: []))


def test_a_users_hook_that_defeats_the_shortcut_still_gives_true_values():
    model = random_model()
    bump = torch.linspace(0, 1, 32)[:, None] * toys.SIGNAL
    model.transformer.h[2].mlp.register_forward_hook(lambda _m, _i, x: x + bump[: x.shape[1]])
    found = predict(in_memory(model), ei.Heads("L1H0"), ROWS, ablate())
    edits = [(1, "z", plain.setting(-2, slice(16)))]
    close(found.values, expected(model, lambda _: edits))


def test_a_hook_on_the_first_block_that_depends_on_position_is_found_too():
    model = random_model()
    not_first = (torch.arange(32) > 0)[:, None]
    model.transformer.h[0].mlp.register_forward_hook(lambda _m, _i, x: x * not_first[: x.shape[1]])
    found = predict(in_memory(model), ei.Heads("L0H0"), ROWS, ablate())
    close(found.values, expected(model, lambda _: [(0, "z", plain.setting(-2, slice(16)))]))


def test_half_precision_admits_no_shortcut_that_float32_refuses():
    found = predict(in_memory(random_model("mpt"), dtype="bfloat16"), ei.MLPs(1), ROWS, ablate())
    assert any(Shortcut.LAYERS.value in note for note in found.notes)


def test_a_borrowers_hook_sees_whole_passes_and_nothing_else(model):
    setup, doses = effect_of(model, ei.Heads("L1H0")).setup, torch.arange(6.0)[:, None, None]
    site, prompt = "blocks.1.hook_mlp_out", ROWS[0]["prompt"]
    with model_sandbox.sandboxed(setup.subject) as bridge:
        bridge.add_hook("blocks.0.hook_resid_post", lambda x, hook: x + doses * toys.SIGNAL)
        wanted = bridge.run_with_cache(torch.tensor([tokens(ROWS[0])] * 6))[1][site][:, -1]
        close(model_sandbox.activations(setup, [prompt] * 6, site=site), wanted)


@pytest.mark.parametrize("adds_bos", [False, True])
def test_a_lent_model_begins_text_with_one_bos(adds_bos):
    model = ei.Model(source=random_model(), tokenizer=toys.tokenizer(adds_bos))
    subject = toys.study_of(ei.Claim("c", model=model, target=ei.Heads("L1H0"))).subject
    with model_sandbox.sandboxed(subject) as bridge:
        assert bridge.to_tokens(ROWS[0]["prompt"]).tolist() == [tokens(ROWS[0])]


def test_a_borrowers_change_to_the_weights_reaches_neither_the_users_model_nor_later_checks():
    model = random_model("llama", num_key_value_heads=2)
    before, effect = expected(model, lambda _: []), effect_of(model, ei.Heads("L1H0"))
    with model_sandbox.sandboxed(effect.setup.subject) as bridge:
        bridge.blocks[2].mlp.W_out.zero_()
        assert not model_sandbox.activations(effect.setup, site="blocks.2.hook_mlp_out").any()
    assert expected(model, lambda _: []) == before
    close(effect.engine.values([[move.edit() for move in effect.interventions]])[0], effect.values)


def test_an_edit_to_the_mlps_input_stays_out_of_the_stream_that_it_reads_directly():
    model = random_model("olmo2")
    target = ei.Direction("blocks.1.mlp.hook_in", direction=toys.SIGNAL, at="all")
    found = predict(in_memory(model), target, ROWS, ei.Steer(doses=[0.5, 1], rises=1, controls=0))
    push = (torch.arange(32) > 0)[:, None] * toys.SIGNAL
    model.model.layers[1].mlp.register_forward_pre_hook(lambda _, x: x[0] + push[: x[0].shape[1]])
    close(found.values, expected(model, lambda _: []))


def test_a_hook_that_the_bridge_would_bypass_is_refused():
    model = random_model()
    model.transformer.h[1].attn.c_attn.register_forward_hook(lambda _m, _i, x: x * 0)
    found = predict(in_memory(model), ei.Heads("L1H0"), ROWS, ablate())
    assert found.crashed
    assert "other logits" in found.reason


@pytest.mark.gpu
def test_a_gpu_gives_the_cpus_verdicts_and_values(planted):
    claim = ei.Claim(**toys.true_claim(planted))
    cpu, gpu = (ei.run(claim, device=device) for device in ("cpu", "cuda"))
    assert cpu.gates == gpu.gates
    close(gpu.checks("intervention")[0].values, cpu.checks("intervention")[0].values)


def test_packing_stays_inside_a_window_that_counts_places():
    layers = {"attention_types": [[["local"], 3]], "num_layers": 3, "window_size": 12}
    effect = effect_of(random_model("gpt_neo", **layers), ei.Heads("L0H0"))
    assert not effect.engine.slowed
    close(
        effect.engine.values([[move.edit() for move in effect.interventions]] * 40),
        [effect.values] * 40,
    )


def test_a_model_built_in_memory_needs_no_saved_architecture():
    assert not predict(in_memory(random_model("olmo2")), ei.Heads("L1H0"), ROWS, ablate()).crashed


def test_neurons_of_a_mixture_of_experts_do_not_exist():
    model = in_memory(random_model("mixtral", num_key_value_heads=2))
    assert "name it whole" in predict(model, ei.Neurons("L1N3"), ROWS, ablate()).reason
