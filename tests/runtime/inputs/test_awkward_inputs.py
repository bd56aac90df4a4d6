"""Inputs that break other tools."""

import math

import numpy as np
import plain_hooks as plain
import pytest
import torch
import toys
from toys import FILLERS, cue_rows, ids, in_memory, predict, random_model

import pytest_ei as ei

HEAD = ei.Heads("L0H0")
DROPS = ei.Ablate("zero", drops=1, controls=19)
YES_NO = {"answer": " yes", "foil": " no"}


@pytest.mark.parametrize("options", [{}, {"padding_side": "left", "pad_token": "<unk>"}])
def test_a_short_prompt_is_unmoved_by_a_long_neighbour(options):
    model = in_memory(random_model(), tokenizer=toys.tokenizer(**options))
    short, long = ({"prompt": " ".join(FILLERS[:n]), **YES_NO} for n in (5, 20))
    alone, batched = (predict(model, HEAD, rows, DROPS) for rows in ([short], [short, long]))
    assert batched.values[0] == pytest.approx(alone.values[0], abs=1e-5)
    assert batched.baseline[0] == pytest.approx(alone.baseline[0], abs=1e-5)


@pytest.mark.parametrize("adds_bos", [True, False])
@pytest.mark.parametrize("bos", [True, False])
def test_bos_is_as_the_model_says(adds_bos, bos):
    network = random_model()
    model = in_memory(network, tokenizer=toys.tokenizer(adds_bos), bos=bos)
    found = predict(model, HEAD, [{"prompt": "f1 f2", **YES_NO}], DROPS)
    wanted = plain.logit_diff(network, [0] * bos + ids("f1 f2"), ids("yes"), ids("no"))
    assert found.baseline == pytest.approx([wanted], abs=1e-5)


def test_a_bos_in_the_row_is_not_doubled():
    prompts = ["f1 f2", "<s> f1 f2", ids("<s> f1 f2"), ids("f1 f2")]
    found = predict(
        in_memory(random_model()), HEAD, [{"prompt": p, **YES_NO} for p in prompts], DROPS
    )
    assert np.ptp(found.baseline) < 1e-6


def test_copies_of_one_row_are_one_item(planted):
    rows = [cue_rows(1)[0] | {"id": index, "pair": index} for index in range(200)]
    found = predict(planted, HEAD, ei.Data(rows, unit="pair"), DROPS)
    assert (found.status, found.details["items"], len(found.values)) == ("unknown", 1, 200)
    assert "20 are needed" in found.reason


def test_answers_are_scored_whole():
    network = random_model()
    pairs = [(" John Smith", " John Doe"), (" Mary Doe then", " John"), (" yes", " no")]
    rows = [{"prompt": "f1 f2", "answer": answer, "foil": foil} for answer, foil in pairs]
    found = predict(in_memory(network), HEAD, rows, DROPS)
    edits = [(0, "z", plain.setting(2, slice(16)))]
    wanted = [plain.logit_diff(network, ids("<s> f1 f2"), ids(a), ids(f), edits) for a, f in pairs]
    assert found.values == pytest.approx(wanted, abs=1e-4)


@pytest.mark.pretrained
def test_spaces_between_prompt_and_answer():
    def scored(prompt, space):
        rows = [{"prompt": "He saw", "answer": " a", "foil": " b"}]
        rows.append({"prompt": prompt, "answer": f"{space}Mary", "foil": f"{space}John"})
        return predict("gpt2", ei.Heads("L11H0"), rows, DROPS)

    assert scored("I gave it to ", "").values == scored("I gave it to", " ").values
    assert "row 2: `answer` 'Mary' has no leading space" in scored("I gave it to", "").reason
    assert "row 2: the prompt ends in a space" in scored("I gave it to ", " ").reason


@pytest.mark.slow
@pytest.mark.parametrize(
    "target", [HEAD, ei.MLPs(0), ei.Direction("blocks.0.hook_resid_post", direction=toys.SIGNAL)]
)
def test_batch_size_and_row_order_change_nothing(planted, target):
    rows, prediction = cue_rows(24), ei.Ablate("mean", drops=1e-3, controls=19)
    first = predict(planted, target, rows, prediction)
    for size, order in [(1, 1), (3, 1), (8, 1), (8, -1)]:
        other = predict(planted, target, rows[::order], prediction, batch_size=size)
        assert other.values[::order] == pytest.approx(first.values, abs=1e-5)
        assert other.interval == pytest.approx(first.interval, abs=1e-5)
        assert (other.status, other.details.get("p")) == (first.status, first.details.get("p"))


@pytest.mark.parametrize(("dtype", "verdict"), [("bfloat16", "unknown"), ("float32", "fail")])
def test_an_effect_under_the_dtypes_noise(planted, dtype, verdict):
    weak = ei.Ablate("resample", drops=0.05)
    found = predict(planted.but(dtype=dtype), ei.Neurons("L1N0"), cue_rows(), weak)
    assert found.status == verdict
    assert ("rounding noise of bfloat16" in found.reason) == (dtype == "bfloat16")


def test_a_large_effect_still_passes_in_bfloat16(planted):
    assert predict(planted.but(dtype="bfloat16"), HEAD, cue_rows(), DROPS).status == "pass"


def test_nan_rows_are_counted_and_block_a_pass(planted):
    def margin(logits, row):
        (answer,), (foil,) = ids(row["answer"]), ids(row["foil"])
        return math.nan if row["pair"] == broken else logits[answer] - logits[foil]

    broken = None
    assert predict(planted, HEAD, cue_rows(), DROPS, metric=margin).status == "pass"
    broken = 3
    found = predict(planted, HEAD, cue_rows(), DROPS, metric=margin)
    assert (found.status, found.details["not_finite"]) == ("unknown", 2)
    assert found.reason.startswith("2 of 64")
    assert found.to_record()["values"].count(None) == 2


def test_the_opposite_effect_fails(planted):
    assert predict(planted, HEAD, cue_rows(), ei.Ablate("zero", rises=1)).status == "fail"


@pytest.mark.parametrize(
    ("target", "prediction", "cause"),
    [
        (ei.Heads("L0H7"), ei.Ablate("zero", within=1), "did not change"),
        (ei.Heads("L0H7"), ei.Ablate("zero", drops=1), "did not change"),
        (
            ei.Heads("L0H1"),
            ei.Ablate("resample", within=1, data={"columns": {"counterfactual": "prompt"}}),
            "did not change",
        ),
        (ei.Heads("L1H1", at="cue"), ei.Ablate("zero", within=1), "no path"),
        (ei.Heads("L0H1"), ei.Ablate("zero", within=1, metric="loss"), "no path"),
    ],
)
def test_a_check_that_tested_nothing_is_unknown(planted, target, prediction, cause):
    found = predict(planted, target, cue_rows(), prediction)
    assert (found.status, found.crashed) == ("unknown", False)
    assert cause in found.reason


@pytest.mark.parametrize("prediction", [ei.Patch(restores=0.5), ei.Ablate("resample", drops=1)])
def test_unequal_lengths_are_never_shifted(planted, prediction):
    rows = cue_rows()
    rows[4]["counterfactual"] += " then"
    found = predict(planted, ei.Heads("L0H0", at="all"), rows, prediction)
    assert found.crashed
    assert "row 5: at `all` the prompt has" in found.reason


def test_a_prompt_longer_than_the_context(planted):
    rows = cue_rows()
    rows[2]["prompt"] = " ".join(FILLERS * 2)
    found = predict(planted, HEAD, rows, DROPS)
    assert found.crashed
    assert "row 3: `prompt` has 61 tokens and the model's context holds 32" in found.reason


def test_a_number_as_an_answer_is_not_taken_for_a_token_id(planted):
    found = predict(planted, HEAD, [{"prompt": "f1", "answer": 4, "foil": 5}], DROPS)
    assert "`answers_as: words` if it is text" in found.reason


def test_a_piece_that_occurs_twice_must_be_chosen(planted):
    rows = [{"prompt": "f1 a1 f1 then", "word": "f1", "index": 2, **YES_NO}]
    assert "occurs 2 times" in predict(planted, ei.Heads("L0H1", at="word"), rows, DROPS).reason
    first, last, third = (
        predict(planted, ei.Heads("L0H1", at=at), rows, DROPS).values
        for at in ("word[0]", "word[-1]", "index")
    )
    assert first != last == third


def test_nan_weights_are_unknown():
    network = toys.planted_model()
    with torch.no_grad():
        network.transformer.wte.weight[ids("a3")] = math.nan
    found = predict(in_memory(network), HEAD, cue_rows(), DROPS)
    assert (found.status, found.details["not_finite"]) == ("unknown", 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda row, n: row | {"label": n},
        lambda row, n: row | {"prompt": " " * n + row["prompt"]},
        lambda row, n: row | {"foil": f" f{n}"},
        lambda row, n: row | {"counterfactual": f"f{n} then"},
    ],
)
def test_one_prompt_is_one_item_whatever_else_differs(planted, change):
    rows = [change(cue_rows(1)[0], n) for n in range(30)]
    found = predict(planted, HEAD, rows, DROPS.but(with_="resample"))
    assert (found.status, found.details["items"]) == ("unknown", 1)


def test_a_metric_that_cannot_move(planted):
    found = predict(planted, HEAD, cue_rows(), ei.Ablate(within=1), metric=lambda *_: 0.0)
    assert (found.status, found.crashed) == ("unknown", False)


def test_a_contrast_does_not_guess_which_label_is_the_construct(planted):
    rows = [row | {"label": "cue" if row["label"] else "none"} for row in cue_rows()]
    assert (
        "`present: ...`"
        in toys.observe(planted, HEAD, rows, ei.Contrast("label", auroc=0.8)).reason
    )


def test_a_bare_number_in_a_table_is_neither_taken_for_text_nor_for_an_index(planted, tmp_path):
    def at(cell):
        (tmp_path / "a.csv").write_text(f"prompt,answer,foil,place\nf2 f3 f1 then, yes, no,{cell}")
        return predict(planted, ei.Heads("L0H1", at="place"), ei.Data(tmp_path / "a.csv"), DROPS)

    assert "write [1] for that token index" in at("1").reason
    assert at("[1]").values == at("f3").values != at("f1").values
