"""What a large model needs: its own dtype, one hash, no spare copies, and its devices."""

import copy
import hashlib
import json
import weakref

import families
import pytest
import torch
import toys
from accelerate import dispatch_model
from tensor_shapes import Shapes
from toys import cue_rows, in_memory, random_model

import pytest_ei as ei
from pytest_ei.files.paths import Paths
from pytest_ei.registration import weights
from pytest_ei.runtime.compute import kernels, placement
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.subjects import checkpoints, loading
from pytest_ei.spec.models.model import resolve_model

TOKENS = torch.tensor([[0, 5, 9, 20, 4]])


@pytest.fixture
def two_cpus(monkeypatch):
    """Two devices to transformers and accelerate, which need move nothing between them."""
    monkeypatch.setattr("accelerate.hooks.set_module_tensor_to_device", lambda *_, **__: None)
    return torch.device("cpu"), torch.device("cpu", 1)


def claim_on(model, target=None, **keys):
    target = target or ei.Heads("L0H0")
    return ei.Claim("c", model=model, target=target, data=cue_rows(), metric="logit_diff", **keys)


def logits_of(subject):
    return subject.logits(subject.observe(TOKENS, [subject.final])[subject.final])


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"dtype": "bfloat16"}, "bfloat16"),
        ({"dtype": None, "torch_dtype": "float16"}, "float16"),
        ({"text_config": {"dtype": "bfloat16"}}, "bfloat16"),
        ({"dtype": "float64"}, "float32"),
        ({}, "float32"),
    ],
)
def test_auto_is_the_dtype_that_a_checkpoint_or_its_base_states(tmp_path, config, expected):
    adapter = {"base_model_name_or_path": "base"}
    for name, content in (("base/config", config), ("lora/adapter_config", adapter)):
        (file := tmp_path / f"{name}.json").parent.mkdir()
        file.write_text(json.dumps(content))
        paths = Paths(tmp_path, tmp_path)
        assert resolve_model(ei.Model(file.parent, dtype="auto"), paths).dtype == expected
        assert resolve_model(ei.Model(file.parent), paths).dtype == "float32"


@pytest.mark.parametrize("text", ["", "[]", '{"text_config": 1}'])
def test_auto_names_a_config_that_it_cannot_read(tmp_path, text):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(ei.ClaimError, match=r"reads .*config\.json"):
        resolve_model(ei.Model(tmp_path, dtype="auto"), Paths(tmp_path, tmp_path))


def test_a_model_in_memory_is_widened_only_if_asked():
    network = random_model("llama").bfloat16()
    unasked, asked = claim_on(in_memory(network)), claim_on(in_memory(network, dtype="float32"))
    study = toys.study_of(unasked, device="cpu")
    assert study.model.dtype == "bfloat16"
    held = {each.data_ptr() for each in study.subject.network.parameters() if each.ndim == 2}
    assert held == {each.data_ptr() for each in network.parameters() if each.ndim == 2}
    assert toys.study_of(asked).subject.dtype == torch.float32


def test_a_function_gives_the_dtype_that_each_claim_asks_for(tmp_path):
    def make():
        return random_model().bfloat16()

    models = ei.Model(make), ei.Model(make, dtype="float32"), ei.Model(make)
    found = [resolve_model(each, Paths(tmp_path, tmp_path)).dtype for each in models]
    assert found == ["bfloat16", "float32", "bfloat16"]


@pytest.mark.slow
def test_a_run_hashes_a_model_in_memory_once(tmp_path, monkeypatch):
    calls, real = [], weights._hash
    monkeypatch.setattr(weights, "_hash", lambda each: calls.append(1) or real(each))
    claim = claim_on(in_memory(toys.planted_model()), predicts=ei.Ablate(drops=1, controls=19))
    assert ei.run(claim, root=tmp_path).checks("intervention")[0].status == "pass"
    assert len(calls) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x[3, 5].add_(1),
        lambda x: x[-1, -1].neg_(),
        lambda x: x.neg_(),
        lambda x: x[:, 3::4].neg_(),
        lambda x: x.copy_(x.flip(0)),
        lambda x: x.copy_(x.roll(4, 1)),
    ],
)
def test_a_write_that_torch_does_not_count_changes_the_hash(change, monkeypatch):
    monkeypatch.setattr(weights, "_WEIGHTS_AT_ONCE", 1000)
    network, plain = random_model().bfloat16(), hashlib.sha256()
    before = weights._hash_once(network)
    change(network.transformer.wte.weight.data)
    for name, tensor in network.state_dict().items():
        plain.update(name.encode() + tensor.float().numpy().tobytes())
    assert before != weights._hash_once(network) == plain.hexdigest()


@pytest.mark.parametrize("family", ["Llama 3", "Gemma 2", "OPT"])
def test_the_checks_in_float32_widen_no_embedding_whole(family, monkeypatch):
    monkeypatch.setattr(kernels, "_WIDENED_ON_A_CPU", 1000)
    network = families.build(family, vocab_size=5000).bfloat16()
    expected = copy.deepcopy(network).float()(TOKENS).logits
    with Shapes() as made:
        subject = toys.study_of(claim_on(in_memory(network)), device="cpu").subject
        with subject.in_float32():
            found = logits_of(subject)
    assert network.lm_head.weight.shape not in made.seen
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_half_precision_through_float32_is_rounded_once(monkeypatch):
    monkeypatch.setattr(kernels, "_EMULATED", {torch.bfloat16: True})
    monkeypatch.setattr(kernels, "_WIDENED_ON_A_CPU", 100)
    torch.manual_seed(0)
    x, weight, bias = (torch.randint(-40, 40, shape) for shape in [(2, 5, 30), (7, 30), (7,)])
    with torch.no_grad():
        found = kernels.linear(x.bfloat16(), weight.bfloat16(), bias.bfloat16())
    assert torch.equal(found, (x @ weight.T + bias).bfloat16())


@pytest.mark.slow
def test_untrained_copies_are_freed_and_give_the_same_numbers(planted, monkeypatch):
    def judged():
        probe = ei.Probe(accuracy=0.8, untrained_copies=2)
        return toys.observe(planted, ei.Heads("L0H0"), ei.Data(cue_rows(), unit="pair"), probe)

    kept, storages, bridged = judged(), [], loading._bridged

    def noted(network, *rest):
        assert not any(each() for each in storages)
        made = bridged(network, *rest)
        storages.extend(weakref.ref(each.untyped_storage()) for each in network.parameters())
        return made

    monkeypatch.setattr(loading, "_MOST_BYTES_OF_A_TOY", 0)
    monkeypatch.setattr(loading, "_bridged", noted)
    assert judged().details["untrained"] == kept.details["untrained"]
    assert storages
    assert not any(each() for each in storages)
    # One that its caller only drops is gone before the next claim starts.
    subject = loading.load_subject(planted, Options())
    loading.untrained_copy(subject, 0)
    loading.load_subject(planted, Options())
    assert not any(each() for each in storages)


@pytest.mark.parametrize("family", ["Llama 3", "GPT-2"])
def test_a_checkpoint_is_read_straight_to_several_devices(family, two_cpus, tmp_path, monkeypatch):
    asked, read = [], checkpoints.AutoModelForCausalLM.from_pretrained

    def noted(*args, **keys):
        asked.append(keys["device_map"])
        return read(*args, **keys)

    monkeypatch.setattr(checkpoints.AutoModelForCausalLM, "from_pretrained", noted)
    network, folder = families.save_with_lora(families.build(family), tmp_path)
    subject = loading._stored(ei.Model(folder), "0", two_cpus)
    assert set(asked[0].values()) == set(two_cpus)
    assert not any("_hf_hook" in vars(each) for each in subject.network.modules())
    torch.testing.assert_close(logits_of(subject), network(TOKENS).logits, atol=1e-4, rtol=0)


def test_a_model_that_accelerate_has_dispatched_keeps_its_hooks(two_cpus):
    network = random_model("llama")
    dispatch_model(network, placement.device_map(network, two_cpus))
    subject = toys.study_of(claim_on(in_memory(network)), device="cpu").subject
    assert "_hf_hook" in vars(network)
    assert not any("_hf_hook" in vars(each) for each in subject.network.modules())
    torch.testing.assert_close(logits_of(subject), network(TOKENS).logits)
