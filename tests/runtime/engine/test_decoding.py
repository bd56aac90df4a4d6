"""Continuations equal a plain greedy loop with hooks, token for token."""

import copy
import random
from collections import Counter
from functools import cache

import families
import numpy as np
import pytest
import torch
import toys
from plain_decoding import adding, clamping, greedy, streams
from scipy.stats import chisquare

import pytest_ei as ei
from pytest_ei.runtime import metrics, moves
from pytest_ei.runtime.engine import decoding
from pytest_ei.runtime.engine.decoding import Ending
from pytest_ei.runtime.engine.streams import Lanes, OwnCache, WholePasses
from pytest_ei.runtime.setup import Setup

TOKENS = 6
STOPS = [0, *range(40, 55)]  # many, so that drafts end at every step


def prompts_of(count, seed=0, lengths=(2, 12)):
    rng = random.Random(seed)
    return [rng.choices(range(2, 39), k=rng.randint(*lengths)) for _ in range(count)]


def vector_for(network, seed=0):
    width = network.config.get_text_config().hidden_size
    return 3 * torch.randn(width, generator=torch.Generator().manual_seed(seed))


def setup_of(model, rows, vector, batch_size=None, metric=None, layer=1, **target):
    target = {
        "site": f"blocks.{layer}.hook_resid_post",
        "direction": vector,
        "at": "response",
    } | target
    metric = {"matches": "yes", "tokens": TOKENS} | (metric or {})
    claim = ei.Claim("A claim", model=model, target=target, data=rows, metric=metric)
    return Setup.of(toys.study_of(claim, batch_size=batch_size))


def written(setup, *made, prompts=None):
    """For each list of interventions, each prompt's tokens."""
    conditions = [[each.edit() for each in own] for own in made]
    found = setup.decoder.continuations(prompts or setup.prompts, conditions)
    return [[list(first.tokens) for first, *_ in each] for each in found]


def stopping_often(network):
    network.generation_config.eos_token_id = STOPS
    network.generation_config.repetition_penalty = 2.0  # which must not be applied
    return network


@pytest.fixture(scope="module")
def network():
    return stopping_often(toys.random_model(initializer_range=0.3, tie_word_embeddings=False))


@pytest.fixture(scope="module")
def model(network, tmp_path_factory):
    return ei.Model(toys.save(network, tmp_path_factory.mktemp("random")), bos=False)


@pytest.fixture(params=[Lanes, OwnCache, WholePasses])
def way(request, monkeypatch):
    monkeypatch.setattr(decoding, "way_for", lambda _: request.param)


@cache
def by_plain_hooks(network, start):
    vector = vector_for(network)
    return [
        [greedy(network, each, TOKENS, {0: edit, 1: edit}, start, STOPS) for each in prompts_of(5)]
        for edit in (adding(vector), lambda x, _: x, clamping(vector), clamping(vector, 40))
    ]


@pytest.mark.parametrize(("at", "start"), [("response", None), ("all", 1)])
@pytest.mark.parametrize("batch_size", [None, pytest.param(1, marks=pytest.mark.slow), 5])
def test_conditions_together_equal_each_alone(way, model, network, at, start, batch_size):
    setup = setup_of(model, prompts_of(5), vector_for(network), batch_size, at=at, layers=[0, 1])
    clamped = moves.pushing(setup, 40, "absolute", clamps=True)
    found = written(setup, moves.pushing(setup, 1), [], moves.ablation(setup, "zero"), clamped)
    assert found == by_plain_hooks(network, start)
    assert len(set(map(str, found))) == 4
    assert len({len(text) for each in found for text in each}) > 2


def test_an_edit_at_the_last_token_does_not_go_on(way, model, network):
    prompts, vector = prompts_of(6), vector_for(network)
    setup = setup_of(model, prompts, vector, at="last")

    def first_only(x, _):
        return torch.cat([x[:1] + vector, x[1:]])

    expected = [greedy(network, each, TOKENS, {1: first_only}, stops=STOPS) for each in prompts]
    assert written(setup, moves.pushing(setup, 1)) == [expected]


def test_a_donor_goes_on_with_the_same_text(way, model, network):
    pairs = list(zip(prompts_of(5), prompts_of(5, seed=1), strict=True))
    rows = [{"prompt": one, "counterfactual": other} for one, other in pairs]
    vectors, unedited = torch.eye(toys.WIDTH)[:24], copy.deepcopy(network)
    setup = setup_of(model, rows, vectors)

    def from_(donor):
        def exchange(x, text):
            theirs = streams(unedited, donor + text)[1][len(donor) - 1 :]
            return torch.cat([theirs[:, :24], x[:, 24:]], dim=1)

        return {1: exchange}

    expected = [greedy(network, own, TOKENS, from_(other), stops=STOPS) for own, other in pairs]
    edited, plain = written(setup, moves.interchange(setup), [])
    assert edited == expected != plain


def test_the_order_of_the_rows_changes_nothing(model, network):
    prompts, vector = prompts_of(9), vector_for(network)
    sampling = {"temperature": 1, "samples": 2}
    one, other = (
        setup_of(model, x, vector, n, sampling) for x, n in ((prompts, 3), (prompts[::-1], None))
    )
    assert (
        written(one, moves.pushing(one, 1))[0] == written(other, moves.pushing(other, 1))[0][::-1]
    )


def test_samples_follow_the_model_and_are_paired_across_conditions(model, network):
    prompt, count = [5, 9, 7], 2000
    metric = {"tokens": 1, "temperature": 0.7, "samples": count}
    setup = setup_of(model, [prompt], vector_for(network), metric=metric)
    nudge = [each.edit() for each in moves.pushing(setup, 0.01)]
    (plain,), (nudged,) = setup.decoder.continuations(setup.prompts, [(), nudge])
    assert np.mean([a == b for a, b in zip(plain, nudged, strict=True)]) > 0.95

    chances = (network(torch.tensor([prompt])).logits[0, -1].double() / 0.7).softmax(-1).detach()
    common = [n for n in np.flatnonzero(chances > 0.01).tolist() if n not in STOPS]
    drawn = Counter(each.tokens for each in plain)
    seen, due = [drawn[(n,)] for n in common], (count * chances[common]).tolist()
    assert chisquare([*seen, count - sum(seen)], [*due, count - sum(due)]).pvalue > 0.01


def test_logits_that_are_not_finite_give_no_text_to_score(model, network):
    setup = setup_of(model, prompts_of(3), vector_for(network))
    effect = metrics.effect_of(setup, setup.prompts, moves.pushing(setup, 1e39))
    (edited,) = effect.engine.written(effect.conditions[1:])
    assert {first.ending for (first,) in edited.continuations} == {Ending.NOT_FINITE}
    assert np.isnan(effect.values).all()
    assert np.isfinite(effect.baseline).all()


def test_it_stops_at_the_templates_end_of_turn(network):
    words = toys.tokenizer(chat_template=toys.CHAT_TEMPLATE, extra_special_tokens=["f23"])
    setup = setup_of(toys.in_memory(network, tokenizer=words), [[3]], vector_for(network))
    assert decoding.stop_tokens(setup.language_model) == sorted([*STOPS, *toys.ids("f23")])


def test_a_prompt_that_leaves_no_room_names_its_row(model, network):
    setup = setup_of(model, [[3] * 4, [3] * 30], vector_for(network))
    with pytest.raises(ei.ClaimError, match=r"row 2: its 30 tokens and the 6 .* lower `tokens`"):
        written(setup, [])


def compare(network, prompts, **keys):
    vector = vector_for(network)
    setup = setup_of(toys.in_memory(network, bos=False), prompts, vector, layers=[0, 1], **keys)
    expected = [
        [greedy(network, each, TOKENS, {0: edit, 1: edit}, stops=STOPS) for each in prompts]
        for edit in (adding(vector), clamping(vector))
    ]
    assert written(setup, moves.pushing(setup, 1), moves.ablation(setup, "zero")) == expected
    return {
        kind for (kind, _), is_exact in decoding._checked.get(setup.subject, {}).items() if is_exact
    }


@pytest.mark.families
@pytest.mark.parametrize(
    ("family", "expected"),
    [
        *((each, Lanes) for each in ("GPT-NeoX", "Llama 3", "Qwen 3 MoE", "Mixtral", "OPT")),
        *((each, OwnCache) for each in ("Mistral", "Gemma 2", "Gemma 3", "GPT-OSS", "Llama 4")),
        *((each, None) for each in ("DeepSeek-V3", "Gemma 4", "Qwen 3.5", "LFM2", "BLOOM")),
    ],
)
def test_families_with_windows_experts_and_recurrent_layers(family, expected):
    ways = compare(stopping_often(families.build(family)), prompts_of(4))
    assert expected is None or ways == {expected}


@pytest.mark.families
def test_a_text_may_grow_past_the_threshold_of_long_rope():
    factors = {"short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "rope_theta": 100.0}
    rope = {"rope_type": "longrope", "original_max_position_embeddings": 8, **factors}
    network = families.build("Phi-3", rope_parameters=rope, original_max_position_embeddings=8)
    assert compare(stopping_often(network), prompts_of(4, lengths=(4, 11))) == set()


@pytest.mark.pretrained
@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_pretrained_models(name):
    network, tokenizer = toys.pretrained(name)
    asked = ["Name a colour.", "The capital of France is", "Say yes or no: is the sea wet?"]
    rows = [{"messages": toys.turns(each)} if "Instruct" in name else each for each in asked]
    vector = vector_for(network) * (1 if "Instruct" in name else 0.5)
    for batch_size, order in ((None, 1), (2, -1)):
        setup = setup_of(ei.Model(name), rows[::order], vector, batch_size, {"tokens": 8}, layer=6)
        if order == 1:
            stops = [tokenizer.eos_token_id]
            expected = [
                [greedy(network, each.tokens, 8, edits, stops=stops) for each in setup.prompts]
                for edits in ({}, {6: adding(vector)})
            ]
        assert written(setup, [], moves.pushing(setup, 1)) == [each[::order] for each in expected]
    assert expected[0] != expected[1]
