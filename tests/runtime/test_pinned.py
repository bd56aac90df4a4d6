"""What was fitted or found on the pinned model stays as it is on other weights."""

import copy
import json
from dataclasses import replace

import families
import numpy as np
import pytest
import torch
import toys
from tokenizers import Tokenizer, pre_tokenizers
from transformers import PreTrainedTokenizerFast

import pytest_ei as ei
from pytest_ei.gates.judge import judge
from pytest_ei.runtime.discovery.pinned import on_pinned
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.located import locate
from pytest_ei.spec.models.override import Override


def on_other_weights(claim, other, refit=False):
    return Study(replace(locate(claim), override=Override(other, refit)))


def test_fits_go_to_the_pinned_model_unless_a_refit_is_asked_for(tmp_path):
    pinned, other = ei.Model(tmp_path, bos=False), ei.Model(tmp_path / "other")
    claim = ei.Claim(**toys.true_claim(pinned))
    study = on_other_weights(claim, other)
    assert (study.model.source, study.model.bos) == (other.source, False)
    assert study.of(claim.but(seed=1)).model == study.model
    assert study.of(claim.but(model=pinned.but(bos=True))).model.source == tmp_path
    fitting = on_pinned(Setup.of(study).using(at="all"))
    assert (fitting.study.model.source, fitting.at) == (tmp_path, "all")
    for same in (on_other_weights(claim, other, refit=True), toys.study_of(claim)):
        assert on_pinned(Setup.of(same)) is Setup.of(same)


@pytest.fixture(scope="module")
def turned(tmp_path_factory):
    """The planted model with its signal in two other coordinates, from where it is read as well."""
    model, basis = toys.planted_model(), torch.eye(toys.WIDTH)
    other = basis[10] - basis[11]
    with torch.no_grad():
        model.transformer.wte.weight[:, 10:12] = 0
        model.transformer.h[0].attn.c_proj.weight[0] = other / 2
        model.lm_head.weight[toys.ids("yes no")] = torch.stack([other, -other]) / 2
    return ei.Model(toys.save(model, tmp_path_factory.mktemp("turned")))


def fitted_claim(model, **changes):
    target = {"site": "blocks.0.hook_attn_out", "direction": {"fit": "mean_difference"}}
    return ei.Claim(**toys.true_claim(model, target=target) | changes)


@pytest.mark.parametrize(("refit", "along"), [(False, (4, 5)), (True, (10, 11))])
def test_a_direction_stays_where_it_was_fitted(planted, turned, refit, along):
    study = on_other_weights(fitted_claim(planted), turned, refit)
    (part,) = Setup.of(study).parts
    assert part.subject is study.subject
    assert (part.basis[0, along[0]] - part.basis[0, along[1]]) / 2**0.5 > 0.95
    found = judge(study, ei.Gate.INTERVENTION)[0]
    assert found.status == ("pass" if refit else "fail")


@pytest.mark.parametrize(("refit", "head"), [(False, "L0H0"), (True, "L0H3")])
def test_a_sweep_keeps_the_head_that_it_found(planted, refit, head):
    model = toys.planted_model()
    attention, order = model.transformer.h[0].attn, torch.arange(toys.WIDTH).roll(3 * 8)
    columns = torch.cat([order + n * toys.WIDTH for n in range(3)])
    attention.c_attn.weight.data = attention.c_attn.weight.data[:, columns]
    attention.c_attn.bias.data = attention.c_attn.bias.data[columns]
    attention.c_proj.weight.data = attention.c_proj.weight.data[order]
    claim = fitted_claim(planted, target={"sweep": "heads"})
    (part,) = Setup.of(on_other_weights(claim, ei.Model(model), refit)).parts
    assert part.names == [head]


@pytest.mark.slow
@pytest.mark.parametrize("rule", [{"latents": {"top": 1}}, {"coalition": "loudest", "k": 3}])
def test_latents_stay_those_that_were_chosen(planted, turned, tmp_path, rule):
    toys.exact_dictionary(tmp_path, site="blocks.0.hook_attn_out")
    claim = fitted_claim(planted, target={"dictionary": {"source": tmp_path}, "at": "last"} | rule)
    frozen, afresh = (on_other_weights(claim, turned, refit) for refit in (False, True))
    own, kept, found = (
        Setup.of(s).parts[0].latents for s in (toys.study_of(claim), frozen, afresh)
    )
    assert own == kept != found
    if "coalition" in rule:
        groups = (claim.target.groups(Setup.of(s)) for s in (toys.study_of(claim), frozen))
        assert next(groups) == next(groups)


def test_a_pinned_model_is_not_loaded_where_nothing_is_fitted(planted, turned):
    study = on_other_weights(ei.Claim(**toys.true_claim(planted)), turned)
    assert judge(study, ei.Gate.INTERVENTION)[0].status == "pass"
    assert not study.pinned.is_loaded


def reordered_words():
    words = json.loads(toys.tokenizer().backend_tokenizer.to_str())
    words["model"]["vocab"] |= {"yes": 3, "no": 2}
    return PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(json.dumps(words)))


def cut_at_punctuation():
    tokenizer = toys.tokenizer()
    tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return tokenizer


@pytest.mark.parametrize(
    ("shape", "words", "message"),
    [
        ({"num_hidden_layers": 3}, toys.tokenizer, "shape: its number of layers is 3, not 2"),
        ({"num_attention_heads": 4}, toys.tokenizer, "its number of heads is 4, not 8"),
        ({"architecture": "llama"}, toys.tokenizer, "its architecture is llama, not gpt2"),
        ({}, reordered_words, "another tokenizer: token 2 is 'yes' in the pinned one"),
        ({}, cut_at_punctuation, "another tokenizer: it cuts the same text into other tokens"),
    ],
)
def test_another_shape_or_tokenizer_is_refused(planted, tmp_path, shape, words, message):
    network = toys.random_model(**{"num_hidden_layers": 2, "num_attention_heads": 8} | shape)
    other = ei.Model(toys.save(network, tmp_path, words()))
    study = on_other_weights(ei.Claim(**toys.true_claim(planted)), other)
    (found,) = judge(study, ei.Gate.BOUNDARY)
    assert (found.status, found.crashed) == ("unknown", True)
    assert message in found.reason


@pytest.mark.parametrize(("width", "fault"), [(4, ""), (5, "its width at `state` is 5, not 4")])
def test_stored_activations_stand_in_for_others_as_wide(tmp_path, width, fault):
    for name, size in (("old", 4), ("new", width)):
        np.savez(tmp_path / name, state=np.random.default_rng(0).normal(size=(30, 6, size)))
    claim = ei.Claim("c", model=str(tmp_path / "old.npz"), target={"mode": "slow", "site": "state"})
    found = ei.run(claim, model=tmp_path / "new.npz").checks("boundary")[0]
    assert found.crashed == bool(fault)
    assert fault in found.reason


def test_added_tokens_are_no_other_tokenizer(planted, tmp_path):
    network, words = toys.planted_model(), toys.tokenizer()
    words.add_tokens(["<tool>"])
    network.resize_token_embeddings(len(words), mean_resizing=False)
    other = ei.Model(toys.save(network, tmp_path, words))
    study = on_other_weights(ei.Claim(**toys.true_claim(planted)), other)
    assert judge(study, ei.Gate.INTERVENTION)[0].status == "pass"


def test_a_pin_that_was_changed_in_place_cannot_be_frozen(tmp_path):
    network = toys.planted_model()
    claim = fitted_claim(toys.in_memory(network)).defined_in(tmp_path / "a.claim.yaml")
    ei.register(claim, root=tmp_path)
    network.lm_head.weight.data *= 2
    tuned = Override(toys.in_memory(copy.deepcopy(network)))
    (found,) = judge(Study(replace(locate(claim, tmp_path), override=tuned)), ei.Gate.BOUNDARY)
    assert (found.crashed, "not the one that was registered" in found.reason) == (True, True)


def test_an_adapter_that_holds_the_pinned_model_is_refused():
    network = toys.planted_model()
    claim, adapted = fitted_claim(toys.in_memory(network)), families.with_lora(network)
    with pytest.raises(ei.ClaimError, match="made by changing that in place"):
        _ = on_other_weights(claim, toys.in_memory(adapted)).subject


def test_an_own_check_meets_the_new_weights_under_any_name(planted, turned):
    claim, seen = fitted_claim(planted.but(bos=False)), []

    @claim.check("evidence")
    def test_weights(load_model):
        seen.append(float(load_model(str(planted.source)).W_E[:, 10].abs().max()))
        assert seen

    ei.run(claim, model=turned, fast=True)
    assert seen == [0]
