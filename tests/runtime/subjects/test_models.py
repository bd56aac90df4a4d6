"""Adapters, quantized weights, hybrids and other models that are not the tidy case."""

import copy
import json
import shutil

import families
import family_hooks as plain
import numpy as np
import pytest
import torch
import toys
from huggingface_hub.errors import EntryNotFoundError
from peft import PromptTuningConfig, get_peft_model
from safetensors.torch import load_file, save_file
from toys import cue_rows, ids, in_memory, predict
from transformers.integrations.finegrained_fp8 import FP8Linear

import pytest_ei as ei
from pytest_ei.cli.scaffold import Scaffold
from pytest_ei.errors import NoSuchPartError
from pytest_ei.files.paths import Paths
from pytest_ei.runtime import moves
from pytest_ei.runtime.interventions import attribution
from pytest_ei.runtime.interventions.attention import attention_share
from pytest_ei.runtime.interventions.paths import Route
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.subjects.loading import untrained_copy
from pytest_ei.spec.data.rows import Row
from pytest_ei.spec.models.model import adapter_base, resolve_model
from pytest_ei.spec.site import Site

ROWS = cue_rows(6)
HEAD, ZERO = ei.Heads("L1H2"), ei.Ablate("zero", drops=0.1, controls=0)
YES, NO = ids("yes no")


def setup_of(model, target=HEAD, rows=ROWS, **keys):
    claim = ei.Claim("c", model=model, target=target, data=rows, metric="logit_diff", **keys)
    return Setup.of(toys.study_of(claim))


def differences(network, rows=ROWS, edit=None):
    found = []
    for row in rows:
        logits = plain.logits(network, [0, *ids(row["prompt"])], *([edit()] if edit else []))
        found.append(float(logits[ids(row["answer"])] - logits[ids(row["foil"])]))
    return np.array(found)


def without_head(network, layer=1):
    def zero(x):
        x[-1].view(4, -1)[2] = 0
        return x

    return lambda: plain.Block(network, layer).edited("attn.hook_z", zero)


def assert_own_values(model, network, rows=ROWS, layer=1, tolerance=1e-4):
    found = predict(model, ei.Heads(f"L{layer}H2"), rows, ZERO)
    assert found.values, found.reason
    np.testing.assert_allclose(found.baseline, differences(network, rows), atol=tolerance)
    edited = differences(network, rows, without_head(network, layer))
    np.testing.assert_allclose(found.values, edited, atol=tolerance)


def refusal(model):
    with pytest.raises(ei.ClaimError) as raised:
        _ = setup_of(model).subject
    return str(raised.value)


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    return families.save_with_lora(families.build("Llama 3"), tmp_path_factory.mktemp("lora"))


@pytest.mark.parametrize(
    ("family", "fused"),
    [("GPT-2", "c_attn"), ("GPT-NeoX", "query_key_value"), ("Phi-3", "qkv_proj")],
)
def test_an_adapter_on_a_fused_projection_is_not_dropped_in_bfloat16(tmp_path, family, fused):
    base = families.build(family)
    for weight in base.parameters():
        weight.data = weight.data.bfloat16()
    alone = differences(base)
    network, folder = families.save_with_lora(base, tmp_path, target_modules=[fused])
    assert np.abs(differences(network) - alone).max() > 0.5
    assert_own_values(ei.Model(folder, dtype="bfloat16"), network, tolerance=0.1)


def test_the_direct_effect_of_an_adapted_head_is_the_merged_models(adapted):
    network, folder = adapted
    found, wanted = (
        ei.DirectEffect(at_least=1).measure(setup_of(model)).values
        for model in (ei.Model(folder), in_memory(copy.deepcopy(network).merge_and_unload()))
    )
    np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize(
    "keys",
    [
        {"use_dora": True},
        {"target_modules": ["lm_head"], "modules_to_save": ["norm"]},
        {"trainable_token_indices": ids("then")},
    ],
    ids=["DoRA", "a tied unembedding", "trained tokens"],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapter_in_memory_is_merged_in_a_copy(keys):
    network = families.with_lora(families.build("Llama 3", tie_word_embeddings=True), **keys)
    for weight in network.parameters():
        weight.data += 0.1 * torch.randn_like(weight) * weight.requires_grad
    before = copy.deepcopy(network.state_dict())
    assert_own_values(in_memory(network), network)
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapter_on_experts_is_merged():
    experts = ["mlp.experts.gate_up_proj", "mlp.experts.down_proj"]
    base = families.build("Mixtral")
    network = families.with_lora(base, target_modules=["q_proj"], target_parameters=experts)
    assert_own_values(in_memory(network), network)


def test_an_adapter_that_is_switched_off_stays_off(adapted):
    with adapted[0].disable_adapter():
        assert_own_values(in_memory(adapted[0]), adapted[0])


def test_an_adapter_that_is_no_change_of_weights_is_refused():
    config = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    assert "cannot be merged" in refusal(in_memory(get_peft_model(families.build("GPT-2"), config)))


def test_an_adapter_on_the_hub_is_pinned_and_finds_its_base(adapted, tmp_path, monkeypatch):
    snapshot = shutil.copytree(adapted[1], tmp_path / ("a" * 40))

    def download(_repository, name, revision):
        if not (snapshot / name).exists():
            raise EntryNotFoundError(name)
        return snapshot / name

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    model = resolve_model("owner/an-adapter", Paths(tmp_path, tmp_path))
    assert model.revision == snapshot.name
    assert adapter_base(model).source == adapted[1].with_name("base")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"base_model_name_or_path": None}, "must name the adapter's base"),
        ({"base_model_name_or_path": "/no/such/base"}, "names a base that cannot be used"),
        ({"base_model_name_or_path": "make.py:model"}, "not a hub id or a folder"),
        ({"target_modules": ["q_proj"]}, "does not fit its base"),
    ],
)
def test_an_adapter_without_its_base_is_refused(adapted, tmp_path, change, message):
    file = shutil.copytree(adapted[1], tmp_path / "adapter") / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    assert message in refusal(ei.Model(file.parent))


def test_the_load_check_is_tight_in_bfloat16():
    network = toys.random_model()
    # The bridge goes round this projection, so the hook's few per cent would be lost.
    network.transformer.h[1].attn.c_attn.register_forward_hook(lambda _m, _i, x: 1.02 * x)
    assert "other logits" in refusal(in_memory(network, dtype="bfloat16"))


def test_an_fp8_model_in_memory_is_refused():
    network = families.build("Llama 3")
    network.model.layers[1].mlp.up_proj = FP8Linear(32, 48, block_size=(16, 16))
    assert "is quantized" in refusal(in_memory(network))


def test_an_fp8_folder_is_read_with_its_scales(tmp_path):
    network = families.build("Llama 3")
    file = toys.save(network, tmp_path) / "model.safetensors"
    stored = load_file(file)
    for name, weight in network.named_parameters():
        if name.endswith("_proj.weight"):
            scale = 2.0**-8
            stored[name] = (weight.data / scale).to(torch.float8_e4m3fn)
            stored[f"{name}_scale_inv"] = torch.full([n // 16 for n in weight.shape], scale)
            weight.data = stored[name].float() * scale
    save_file(stored, file, metadata={"format": "pt"})
    network.config.quantization_config = {"quant_method": "fp8", "weight_block_size": [16, 16]}
    network.config.save_pretrained(tmp_path)
    assert_own_values(ei.Model(tmp_path), network)


@pytest.mark.parametrize("name", "qkv")
def test_latent_attention_is_edited_at_the_named_token(name):
    network, site = families.build("DeepSeek-V3"), f"attn.hook_{name}"
    # As many tokens as heads, where the wrong layout has the right shape.
    rows = [row | {"prompt": f"f1 {row['cue']} then"} for row in ROWS]
    found = predict(in_memory(network), ei.Layer(f"blocks.1.{site}", at="cue"), rows, ZERO)

    def edit():
        return plain.Block(network, 1).edited(site, lambda x: x.index_fill(0, torch.tensor(2), 0))

    np.testing.assert_allclose(found.values, differences(network, rows, edit), atol=1e-4)


@pytest.mark.parametrize(
    ("family", "layer"),
    [("Gemma 3, multimodal", 1), ("Gemma 4, multimodal", 3), ("Granite", 1)],
    ids=["multimodal", "wide heads that share keys", "scaled writes"],
)
def test_heads_equal_plain_hooks(family, layer):
    network = families.build(family)
    assert_own_values(in_memory(network), network, layer=layer)


def test_a_multimodal_model_has_an_untrained_copy():
    subject = setup_of(in_memory(families.build("Mistral 3, multimodal"))).subject
    assert untrained_copy(subject, 0).width("blocks.1.attn.hook_z") == 32


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    network = families.build("Qwen 3.5")
    return network, ei.Model(toys.save(network, tmp_path_factory.mktemp("hybrid")))


def test_queries_are_read_without_their_gate(hybrid):
    (network, model), tokens, site = hybrid, [0, 5, 6, 7], "blocks.1.attn.hook_q"
    found = setup_of(model).subject.observe(torch.tensor([tokens]), [site])[site][0]
    torch.testing.assert_close(found, plain.activation(network, tokens, 1, "attn.hook_q"))


def test_a_sweep_takes_the_layers_that_have_heads(hybrid):
    rows = [{"prompt": ids(row["prompt"])} for row in cue_rows(60)]
    setup = setup_of(in_memory(hybrid[0]), ei.Sweep("heads", attends="first", top=1), rows)
    assert [part.site for part in setup.parts] == ["blocks.1.attn.hook_z"]
    with pytest.raises(NoSuchPartError, match="these layers have it: 1"):
        setup.subject.width("blocks.0.attn.hook_z")


def test_the_first_claim_is_written_for_a_hybrid(hybrid, tmp_path):
    scaffold = Scaffold(hybrid[1], tmp_path)
    assert "top: 1" in scaffold.files()[scaffold.claim_file]


@pytest.mark.parametrize("name", ["pre", "post"])
def test_a_layer_of_experts_has_no_neurons(name):
    subject = setup_of(in_memory(families.build("Mixtral"))).subject
    with pytest.raises(NoSuchPartError, match="not one plain MLP"):
        subject.width(f"blocks.1.mlp.hook_{name}")


@pytest.mark.slow
def test_under_longrope_each_row_is_as_if_alone():
    factors = {"short_factor": [1.0] * 4, "long_factor": [8.0] * 4}
    rope = {"rope_type": "longrope", "rope_theta": 100.0, **factors}
    network = families.build("Phi-3", rope_parameters=rope, original_max_position_embeddings=6)
    rows = [ROWS[0] | {"prompt": " ".join(toys.FILLERS[:count])} for count in (3, 5, 6, 9)]
    assert_own_values(in_memory(network), network, rows)
    # An early token of a long row is turned by the long frequencies too.
    setup = setup_of(in_memory(network), rows=rows)
    found = setup.states_under([()], Site("blocks.1.attn.hook_z"), [(2,)] * 4)[0, :, 0]
    wanted = [plain.activation(network, [0, *ids(r["prompt"])], 1, "attn.hook_z")[2] for r in rows]
    torch.testing.assert_close(found, torch.stack(wanted), rtol=0, atol=1e-4)


def test_a_direct_effect_is_in_the_logits_after_the_soft_cap():
    network = families.build("Gemma 2")
    rows = [row | {"answer": " yes", "foil": " no"} for row in ROWS]
    without = [
        plain.logits_without_direct_path(
            network, [0, *ids(row["prompt"])], 1, "attn.hook_z", slice(16, 24)
        )
        for row in rows
    ]
    wanted = differences(network, rows) - [float(x[YES] - x[NO]) for x in without]
    found = ei.DirectEffect(at_least=1).measure(setup_of(in_memory(network), rows=rows)).values
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_a_path_to_the_logits_is_scaled_by_each_layer_that_it_passes():
    network = families.build("Gemma 4")
    setup, block = setup_of(in_memory(network)), plain.Block(network, 1)
    removal = moves.ablation(setup, "zero")
    routed = Route(setup, removal, None, "qkv")([[move.edit() for move in removal]])
    tokens = [0, *ids(ROWS[0]["prompt"])]
    z = plain.activation(network, tokens, 1, "attn.hook_z")[-1]
    own, norm = z * (torch.arange(64) // 16 == 2), plain.Norm(block.after_attention)
    write = norm.normalised(block.output(own), scaled_as=block.output(z)) * norm.gain
    write *= torch.cat([later.layer_scalar for later in block.blocks[1:]]).prod()
    at = [(len(prompt.tokens) - 1,) for prompt in setup.prompts]
    found = setup.states_under(routed, Site("blocks.3.hook_resid_post"), at)[0, 0, 0]
    wanted = plain.activation(network, tokens, 3, "hook_resid_post")[-1] - write
    torch.testing.assert_close(found, wanted, rtol=0, atol=1e-4)


def test_an_explanation_that_fails_leaves_the_measurement(planted, monkeypatch):
    def judged():
        check = ei.Ablate("mean", drops=1, controls=19)
        return predict(planted, ei.Heads("L0H0"), cue_rows(), check)

    whole = judged()
    monkeypatch.setattr(attribution.Attribution, "of_interventions", lambda _: 1 / 0)
    found = judged()
    assert (found.status, found.values) == (whole.status, whole.values)
    assert "direct effect could not be measured (ZeroDivisionError" in found.notes[-1]


def test_attention_looks_at_each_row_a_fixed_number_of_times(planted, monkeypatch):
    looks, contains = [], Row.__contains__
    monkeypatch.setattr(Row, "__contains__", lambda *given: looks.append(1) or contains(*given))
    attention_share(setup_of(planted, ei.Heads("L0H0"), cue_rows(200)), "previous")
    assert 200 <= len(looks) < 200 * 20
