"""`at: all` is every token but the sequence's first, those of an answer included."""

import numpy as np
import plain_hooks as plain
import pytest
import torch
import toys
from toys import SIGNAL, cue_rows, ids, in_memory, predict, random_model

import pytest_ei as ei
from pytest_ei.runtime import metrics, moves
from pytest_ei.runtime.interventions import damage, isolation
from pytest_ei.runtime.setup import Setup

ANSWERS = [(" John Smith", " John Doe"), (" Mary Doe then", " John"), (" yes", " no f1 f2 f3")]
ROWS = [
    row | {"answer": answer, "foil": foil}
    for row, (answer, foil) in zip(cue_rows(6), ANSWERS * 2, strict=True)
]
REST, HEAD_0, HEAD_1 = slice(1, None), slice(16), slice(16, 32)
SITE = "blocks.1.hook_resid_post"


@pytest.fixture(scope="module")
def network():
    return random_model()


def tokens(row, column="prompt"):
    return [0, *ids(row[column])]


def margins(network, edits_for, column="prompt", rows=ROWS):
    """`edits_for(row, answer)` gives the edits of the pass that scores that answer."""

    def score(row, side):
        answer = ids(row[side])
        return plain.score(network, tokens(row, column), answer, edits_for(row, answer))

    return [score(row, "answer") - score(row, "foil") for row in rows]


def setup_of(network, target, rows=ROWS, **options):
    keys = {"model": in_memory(network), "data": {"rows": rows}, "metric": "logit_diff"}
    return Setup.of(toys.study_of(ei.Claim("A claim", target=target, **keys), **options))


def adding(vector):
    def edit(x):
        x[1:] += vector
        return x

    return edit


@pytest.mark.parametrize("batch_size", [None, 1])
def test_steering_reaches_the_tokens_of_answers(network, batch_size):
    target = ei.Direction(SITE, direction=SIGNAL, at="all")
    steer = ei.Steer(doses=[1, 2], rises=1, controls=0)
    found = predict(in_memory(network), target, ROWS, steer, batch_size=batch_size)
    wanted = margins(network, lambda *_: [(1, "block", adding(2 * SIGNAL))])
    assert found.values == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("kind", ["zero", "mean", "resample", "patch"])
def test_each_edit_reaches_the_tokens_of_answers(network, kind):
    into, donor = ("counterfactual", "prompt") if kind == "patch" else ("prompt", "counterfactual")

    def z(row, answer=()):
        return plain.activation(network, [*tokens(row, donor), *answer], 0, "z")[REST, HEAD_0]

    mean = torch.cat([z(row) for row in ROWS]).mean(0)

    def edits(row, answer):
        value = {"zero": 0.0, "mean": mean}.get(kind, z(row, answer))
        return [(0, "z", plain.setting(REST, HEAD_0, value))]

    check = ei.Patch(restores=0.5) if kind == "patch" else ei.Ablate(kind, drops=1)
    found = predict(in_memory(network), ei.Heads("L0H0", at="all"), ROWS, check)
    assert found.values == pytest.approx(margins(network, edits, into), abs=1e-4)


def test_a_latent_is_removed_at_the_tokens_of_answers(network, tmp_path):
    folder, unit = toys.exact_dictionary(tmp_path), SIGNAL / SIGNAL.norm()

    def removed(x):
        x[1:] -= (x[1:] @ unit).relu()[:, None] * unit
        return x

    target = ei.Latents(dictionary={"source": folder, "centred": False}, latents=[0], at="all")
    found = predict(in_memory(network), target, ROWS, ei.Ablate("zero", drops=1))
    wanted = margins(network, lambda *_: [(0, "block", removed)])
    assert found.values == pytest.approx(wanted, abs=1e-4)


@pytest.mark.slow
def test_other_heads_are_edited_at_the_same_tokens(network):
    setup = setup_of(network, ei.Heads("L0H0", at="all"))
    effect = metrics.effect_of(setup, setup.prompts, moves.ablation(setup, "zero"))

    def without(layer, head):
        edits = [(layer, "z", plain.setting(REST, slice(16 * head, 16 * head + 16)))]
        return margins(network, lambda *_: edits)

    each_head = [without(layer, head) for layer in range(3) for head in range(4)]
    for _, values in effect.run(effect.controls().draws, 3):
        assert np.abs(np.array(each_head[1:]) - values).max(1).min() < 1e-4


def test_a_random_direction_is_as_long_and_is_added_at_the_same_tokens(network):
    setup = setup_of(network, ei.Direction(SITE, direction=SIGNAL, at="all"))
    effect = metrics.effect_of(setup, setup.prompts, moves.pushing(setup, 2))
    ((control, values),) = effect.run(effect.controls().draws, 1)
    vector = control.condition[0].change(None, torch.tensor([0]))[0, 0]
    assert float(vector.norm()) == pytest.approx(2 * float(SIGNAL.norm()), rel=1e-4)
    wanted = margins(network, lambda *_: [(1, "block", adding(vector))])
    assert values == pytest.approx(wanted, abs=1e-4)


def test_the_size_of_an_ablation_is_taken_from_each_answers_own_tokens(network):
    target, unit = ei.Direction(SITE, direction=SIGNAL, at="all"), SIGNAL / SIGNAL.norm()
    setup = setup_of(network, target, ROWS[2:3])
    effect = metrics.effect_of(setup, setup.prompts, moves.ablation(setup, "zero"))
    (edit,) = next(iter(effect.controls().draws)).condition
    x = plain.activation(network, [*tokens(ROWS[2]), *ids("no f1 f2")], 1, "block")
    lengths = edit.change(None, torch.tensor([0]))[0].norm(dim=-1)
    assert lengths.tolist() == pytest.approx((x[1:] @ unit).abs().tolist(), abs=1e-4)


@pytest.mark.parametrize("kind", ["zero", "mean", "resample"])
def test_a_circuit_is_run_alone_on_the_tokens_of_answers(network, kind):
    rows = [ROWS[0], ROWS[0] | {"prompt": ROWS[0]["swapped"], "answer": " Mary Doe"}]
    rows[1] |= {"counterfactual": ROWS[0]["prompt"], "foil": " Mary then"}

    def edits(row, answer):
        def z(of, layer):
            sequence = [*tokens(of, "counterfactual"), *ids(of["answer"])]
            return plain.activation(network, sequence, layer, "z")[REST]

        found = []
        for layer, outside in enumerate([slice(16, None), slice(None), slice(None)]):
            mean = torch.stack([z(each, layer) for each in rows]).mean(0)
            value = {"zero": 0 * mean, "mean": mean, "resample": z(row, layer)}[kind]
            found.append((layer, "z", plain.setting(REST, outside, value[:, outside])))
        return found

    setup = setup_of(network, ei.Heads("L0H0", at="all"), rows)
    alone = isolation.Isolation(setup, kind)
    (values,) = metrics.engine_for(setup, setup.prompts).values([alone.only(alone.pieces)])
    assert values == pytest.approx(margins(network, edits, rows=rows), abs=1e-4)


def test_a_path_is_patched_at_the_tokens_of_answers(network):
    def edits(row, answer):
        sequence = [*tokens(row), *answer]
        mlp = plain.activation(network, sequence, 0, "mlp")
        only_direct = [(0, "z", plain.setting(REST, HEAD_0)), (0, "mlp", lambda _: mlp)]
        seen = []
        plain.log_probs(network, sequence, [*only_direct, (1, "z", lambda x: seen.append(x) or x)])
        return [(1, "z", plain.setting(REST, HEAD_1, seen[0][REST, HEAD_1]))]

    circuit = ei.Circuit({"a": ei.Heads("L0H0", at="all"), "b": ei.Heads("L1H1", at="all")})
    found = predict(in_memory(network), circuit, ROWS, ei.Path("a -> b", with_="zero", drops=1))
    assert found.values == pytest.approx(margins(network, edits), abs=1e-4)


def test_scrubbing_has_no_donor_for_the_tokens_of_an_answer(network):
    scrub = ei.Scrub(classes="label", keeps=0.8)
    found = predict(in_memory(network), ei.Heads("L0H0", at="all"), ROWS, scrub)
    assert (found.status, found.crashed) == ("unknown", False)
    assert "row 1: the answer or foil has several tokens" in found.reason


@pytest.mark.parametrize("written", ["", "<s> "])
def test_the_first_token_is_neither_edited_nor_averaged(network, written):
    rows = [{"prompt": written + r["prompt"], "answer": " yes", "foil": " no"} for r in ROWS]
    model, target = in_memory(network, bos=False), ei.Heads("L0H0", at="all")
    found = predict(model, target, rows, ei.Ablate("mean", drops=1))
    prompts = [ids(row["prompt"]) for row in rows]
    mean = torch.cat([plain.activation(network, p, 0, "z")[REST, HEAD_0] for p in prompts]).mean(0)
    edits = [(0, "z", plain.setting(REST, HEAD_0, mean))]
    wanted = [plain.logit_diff(network, each, ids("yes"), ids("no"), edits) for each in prompts]
    assert found.values == pytest.approx(wanted, abs=1e-4)


def test_a_node_at_the_first_token_is_not_called_idle(network):
    rows = [row | {"prompt": f"John {row['prompt']}", "name": "John"} for row in cue_rows(40)]
    rows = [row | {"counterfactual": f"Mary {row['counterfactual']}"} for row in rows]
    rows = [row | {"answer": " yes", "foil": " no"} for row in rows]
    circuit = ei.Circuit({"a": ei.Heads("L1H1"), "b": ei.MLPs(0, at="name")})
    minimal = {"minimal": {"each": 0.01, "with": "zero"}}
    found = predict(in_memory(network, bos=False), circuit, rows, minimal)
    assert found.status == "unknown"
    assert "row 1: `b` lies at the sequence's first token" in found.reason


def test_a_prompt_of_one_token_has_none_at_all(network):
    model, rows = in_memory(network, bos=False), [ROWS[0] | {"prompt": "f1"}]
    found = predict(model, ei.Heads("L0H0", at="all"), rows, ei.Ablate("zero", drops=1))
    assert "row 1: `all` leaves out a sequence's first token" in found.reason


@pytest.mark.pretrained
def test_steering_between_options_in_brackets():
    """The last layer reaches the letter only through the token " (" that both options share."""
    network, words = toys.pretrained("distilbert/distilgpt2")
    answer, foil = words.encode(" (A)"), words.encode(" (B)")
    vector = (network.lm_head.weight[answer[1]] - network.lm_head.weight[foil[1]]).detach()
    prompts = [f"Is it a {noun}? (A) yes (B) no. Answer:" for noun in ("cat", "big dog", "tree")]
    rows = [{"prompt": prompt, "answer": " (A)", "foil": " (B)"} for prompt in prompts]
    target = ei.Direction("blocks.5.hook_resid_post", direction=vector, at="all")
    claim = ei.Claim(
        "A", model="distilgpt2", target=target, data=ei.Data(rows), metric="logit_diff"
    )
    effect = ei.Steer(doses=[4, 8], rises=1).intervene(Setup.of(toys.study_of(claim)))
    edits = [(5, "block", adding(8 * vector))]
    prompts = [[words.bos_token_id, *words.encode(each)] for each in prompts]
    wanted = [plain.logit_diff(network, each, answer, foil, edits) for each in prompts]
    assert effect.values == pytest.approx(wanted, abs=1e-3)
    assert (effect.values - effect.baseline > 1).all()

    def divergence(sequence):
        """At the letter, where the options part."""
        clean, edited = (plain.log_probs(network, list(sequence), e)[-2] for e in ([], edits))
        return float((clean.exp() * (clean - edited)).sum())

    on_task, on_text = damage.divergences(effect)
    assert on_task == pytest.approx([divergence([*p, *answer[:2]]) for p in prompts], rel=0.01)
    text = damage.OrdinaryText.like(effect.setup.text_examples, len(on_text) // 2)
    assert on_text[0] == pytest.approx(divergence(text.cut(0, beyond=2)), rel=0.01)
