"""Predictions on generated text, in a toy where SIGNAL turns neutral words into kind ones."""

import json

import numpy as np
import pytest
import torch
import toys
from plain_decoding import adding, clamping, greedy
from talker import KIND, kindness, prompts, rows_with_moods, talker
from toys import SIGNAL
from transformers import AutoModelForSequenceClassification, GPT2Config

import pytest_ei as ei
from pytest_ei.record.checks import as_finding_keys

TOKENS = 6
METRIC = {"judge": kindness, "tokens": TOKENS}
SITE = "blocks.0.hook_resid_post"
STEER = {"doses": [1, 2], "rises": 0.3}


@pytest.fixture(scope="module")
def network():
    return talker()


@pytest.fixture(scope="module")
def model(network, tmp_path_factory):
    return ei.Model(toys.save(network, tmp_path_factory.mktemp("talker")))


def along(direction=SIGNAL, **keys):
    return {"site": SITE, "direction": direction, "at": "response"} | keys


def predict(model, check, target=None, rows=None, metric=METRIC, **keys):
    return toys.predict(model, target or along(), rows or prompts(24), check, metric=metric, **keys)


def plain_texts(network, rows, edits=None):
    ids = ([0, *toys.ids(row["prompt"])] for row in rows)
    return [" ".join(toys.WORDS[n] for n in greedy(network, x, TOKENS, edits)) for x in ids]


@pytest.fixture(scope="module")
def steered(model):
    return predict(model, {"steer": STEER})


def test_a_direction_that_steers_passes(steered, network):
    assert steered.status == "pass", steered.reason
    assert (steered.details["controls"]["draws"], "placebos" in steered.details) == (39, False)
    entry, rows = steered.to_record(), prompts(24)
    assert entry["texts"] == {
        "baseline": plain_texts(network, rows),
        "edited": plain_texts(network, rows, {0: adding(2 * SIGNAL)}),
    }
    assert steered.values == [kindness(each, None) for each in entry["texts"]["edited"]]
    assert ei.Finding(**as_finding_keys(json.loads(json.dumps(entry)))).to_record() == entry


def test_its_damage_is_measured_at_each_dose(steered, network):
    losses = []
    for row, text in zip(prompts(24), steered.details["texts"]["edited"], strict=True):
        ids = torch.tensor([[0, *toys.ids(f"{row['prompt']} {text}")]])
        scores = network(ids).logits[0, -TOKENS - 1 : -1].log_softmax(-1)
        losses.append(-scores.gather(1, ids[0, -TOKENS:, None]).mean().item())
    points = steered.details["dose_response"]
    assert [each["dose"] for each in points] == [0, 1, 2]
    assert points[-1]["damage"]["loss"] == pytest.approx(np.mean(losses), abs=1e-4)
    assert points[0]["damage"]["loss"] < points[-1]["damage"]["loss"]
    assert steered.details["generation"]["cut_off"] == {"baseline": 24, "edited": 24}


def test_the_opposite_prediction_fails_and_its_items_go_the_wrong_way(model):
    found = predict(model, {"steer": {"doses": [1, 2], "drops": 0.3}})
    rose = int((np.subtract(found.values, found.baseline) > 0).sum())
    assert (found.status, found.details["wrong_way"]) == ("fail", {"count": rose, "of": 24})


def test_a_change_that_comes_with_a_loop_does_not_pass(model):
    word = 10 * SIGNAL + torch.eye(toys.WIDTH)[20]  # kind, and with the number 0 next
    found = predict(model, {"steer": {"doses": [50, 100], "rises": 0.3}}, along(word))
    assert set(found.details["texts"]["edited"]) == {" ".join(KIND[:1] * TOKENS)}
    assert found.interval[0] > 0.3
    assert (found.status, "24 of 24 texts broke down" in found.reason) == ("unknown", True)


def test_a_change_that_comes_with_gibberish_does_not_pass(model):
    """Without the first MLP the toy loses its grammar, and with it the words that it had."""
    metric = {"judge": lambda text, _: text.count("f") / TOKENS, "tokens": TOKENS}
    target = {"layer": "blocks.0.hook_mlp_out", "at": "response"}
    found = predict(model, {"ablate": {"with": "zero", "drops": 0.1}}, target, metric=metric)
    assert found.interval[1] < -0.1
    assert (found.status, "broke down" in found.reason) == ("unknown", True)


def test_a_short_text_of_junk_has_broken_down(model, network):
    junk = network.lm_head.weight[toys.ids("Doe")[0]].detach() * (torch.arange(64) < 63)
    check = {"steer": {"doses": [2e4, 4e4], "rises": 0.3}}
    found = predict(model, check, along(junk), metric={"matches": "Doe", "tokens": 2})
    assert (found.estimate, found.status, "broke down" in found.reason) == (1, "unknown", True)


def test_a_clamp_is_as_strong_as_it_is_far_from_the_unedited_value(model):
    """The cue holds SIGNAL at 2.1, and words are kind from 1 on."""
    check = {"steer": {"how": "clamp", "units": "absolute", "doses": [0, 1.5], "drops": 0.5}}
    found = predict(model, check, rows=prompts(24, "a1"))
    assert (found.status, found.estimate, found.details["dose"]) == ("pass", -1, 0), found.reason


def test_texts_that_cannot_be_scored_are_counted_and_block_a_pass(model):
    def judge(text, row):
        return None if row.number == 3 else kindness(text, row)

    found = predict(model, {"steer": STEER}, metric=METRIC | {"judge": judge})
    assert (found.status, found.reason) == ("unknown", "2 of 48 texts could not be scored")


def test_a_judge_that_returns_words_is_an_error(model):
    found = predict(model, {"steer": STEER}, metric=METRIC | {"judge": lambda *_: "0"})
    assert (found.crashed, "the judge returned '0'" in found.reason) == (True, True)


def test_the_judge_sees_each_text_once_in_an_order_that_hides_its_condition(model):
    seen = []

    def judge(text, row):
        seen.append((text, row.number))
        return kindness(text, row)

    check = {"ablate": {"with": "zero", "drops": 0.3, "controls": 0}}
    found = predict(model, check, rows=prompts(24, "a1"), metric=METRIC | {"judge": judge})
    is_edited = [text != found.details["texts"]["baseline"][number - 1] for text, number in seen]
    assert len(seen) == len(set(seen))
    assert is_edited not in (sorted(is_edited), sorted(is_edited, reverse=True))


def test_removal_from_every_layer_passes_against_placebos_in_every_layer(model, network):
    rows, check = prompts(24, "a1"), {"ablate": {"with": "zero", "drops": 0.3}}
    found = predict(model, check, along(layers="all"), rows)
    assert (found.status, found.details["placebos"]["as_strong"]) == ("pass", 0), found.reason
    edits = dict.fromkeys(range(network.config.n_layer), clamping(SIGNAL))
    assert found.details["texts"]["edited"] == plain_texts(network, rows, edits)


@pytest.mark.parametrize(("label", "passes"), [("label", True), ("coin", False)])
def test_a_fitted_direction_must_beat_shuffled_labels(model, label, passes):
    target = along({"fit": "mean_difference", "label": label, "at": "response"})
    check = {"steer": {"doses": [1, 2], "units": "absolute", "rises": 0.01}}
    found = predict(model, check, target, discovery={"rows": rows_with_moods(40)})
    assert (found.status == "pass") == passes, found.reason


def test_a_head_is_judged_on_text_against_other_heads(model):
    target = {"heads": ["L0H0"], "at": "response"}
    found = predict(model, {"ablate": {"with": "zero", "drops": 0.3}}, target, prompts(24, "a1"))
    assert found.status == "pass", found.reason


def test_a_patch_restores_what_is_written(model):
    rows = [
        row | {"counterfactual": row["prompt"].replace("a1", "b1")} for row in prompts(24, "a1")
    ]
    found = predict(model, {"patch": {"restores": 0.5}}, rows=rows)
    assert (found.status, found.estimate) == ("pass", pytest.approx(1, abs=0.1)), found.reason
    assert found.interval[0] < 0.95  # though every text was restored


@pytest.mark.parametrize(
    ("pattern", "within", "status"),
    [("yes", 0.1, "pass"), ("yes", 0.01, "unknown"), ("|".join(KIND), 0.1, "fail")],
)
def test_that_no_text_changed_its_score_bounds_only_how_many_would(model, pattern, within, status):
    metric = {"matches": rf"\b({pattern})\b", "tokens": TOKENS}
    check = {"steer": {"doses": [1, 2], "within": within}}
    assert predict(model, check, rows=prompts(60), metric=metric).status == status


def test_samples_of_one_prompt_are_one_item(model):
    metric = METRIC | {"temperature": 0.5, "samples": 3}
    found = predict(model, {"steer": STEER | {"controls": 0}}, rows=prompts(10), metric=metric)
    assert (found.details["items"], found.details["generation"]["texts"]) == (10, 30)
    assert found.status == "unknown"


def test_an_edit_from_a_table_cannot_go_on_into_generated_text(model):
    target = {"circuit": {"finder": {"heads": ["L0H0"], "at": "all"}}}
    found = predict(model, {"faithful": {"with": "mean", "keeps": 0.5}}, target, prompts(24, "a1"))
    assert (found.status, found.crashed) == ("unknown", False)
    assert "cannot go on into generated text" in found.reason


@pytest.mark.parametrize(
    ("prompt", "count", "status"), [("f3", 24, "pass"), ("a1 a2", 24, "fail"), ("f3", 8, "unknown")]
)
def test_a_plain_prompt_is_a_rival(model, prompt, count, status):
    keys = {"predicts": [{"steer": STEER}], "rivals": {"asking": {"prompt": prompt, "by": 0.2}}}
    found = toys.gate_of("evidence", model, along(), prompts(count), metric=METRIC, **keys)[0]
    assert (found.kind, found.status) == ("rival", status), found.reason


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    torch.manual_seed(0)
    size = {"vocab_size": len(toys.WORDS), "n_embd": 8, "n_layer": 1, "n_head": 1}
    config = GPT2Config(**size, id2label={0: "SAD", 1: "GLAD"}, pad_token_id=1, initializer_range=1)
    network = AutoModelForSequenceClassification.from_config(config).eval()
    return network, str(toys.save(network, tmp_path_factory.mktemp("classifier")))


def test_a_classifier_gives_the_probability_of_its_label(model, classifier):
    network, folder = classifier
    metric = {"classifier": folder, "label": "glad", "tokens": TOKENS}
    found = predict(model, {"steer": STEER | {"controls": 0}}, metric=metric)
    ids = torch.tensor(list(map(toys.ids, found.details["texts"]["edited"])))
    expected = network(ids).logits.softmax(-1)[:, 1].detach()
    np.testing.assert_allclose(found.values, expected, atol=1e-5)


def test_a_classifier_needs_a_label_and_a_trained_head(model, classifier):
    found = predict(model, {"steer": STEER}, metric={"classifier": classifier[1], "tokens": 2})
    assert "choose from: glad, sad" in found.reason
    found = predict(model, {"steer": STEER}, metric={"classifier": str(model.source), "tokens": 2})
    assert (found.crashed, "its scores would be random" in found.reason) == (True, True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tokens": 4}, "exactly one of"),
        ({"matches": "("}, "regular expression"),
        ({"judge": "someone/model"}, "under `classifier`"),
        ({"matches": "a", "samples": 2}, "add `temperature`"),
    ],
)
def test_a_metric_that_cannot_be_meant_is_refused(keys, message):
    with pytest.raises(ei.ClaimError, match=message):
        ei.Generated(**keys)
