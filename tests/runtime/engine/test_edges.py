"""Graphs' values and scores against an edge-by-edge pass through the plain model."""

import random
from collections import defaultdict

import families
import numpy as np
import pytest
import torch
import toys
from edge_by_edge import EdgeByEdge, all_edges
from toys import cue_rows, ids, in_memory

import pytest_ei as ei
from pytest_ei.runtime.discovery.graphs import scored
from pytest_ei.runtime.engine.wiring import Wiring
from pytest_ei.runtime.interventions.graphs import GraphTrial
from pytest_ei.runtime.metrics import engine_for
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.subjects.sublayers import Block
from pytest_ei.spec.claims.graph import link_named

# One after another, in parallel, and with grouped queries; the last two with a norm on each head
# and with a sliding window.
KINDS = ["GPT-2", "GPT-NeoX", "Llama 3", "Qwen 3", "Mistral"]
ROWS = cue_rows(3)
LONG = [row | {"answer": " John Smith", "foil": " Mary Doe"} for row in ROWS[:2]]


def setup_of(model, edges, rows, *, metric="logit_diff", batch_size=None, **keys):
    target, model = {"graph": edges}, in_memory(model, **keys)
    claim = ei.Claim("A claim", model=model, target=target, data={"rows": rows}, metric=metric)
    return Setup.of(toys.study_of(claim, batch_size=batch_size))


def trial_of(setup, ablation="resample"):
    graph = setup.target.graph_in(setup)
    return GraphTrial(setup, graph, engine_for(setup, setup.prompts), ablation)


def some_edges(model, share):
    edges = all_edges(model)
    through = ["input->a0.h1<v>", "a0.h1->m1", "m1->a2.h0<k>", "a2.h0->m2", "m2->logits"]
    return {*random.Random(0).sample(edges, int(share * len(edges))), *through} & set(edges)


def passes(model, row, first=(0,), then=()):
    texts = row["prompt"], row["counterfactual"]
    return [EdgeByEdge(model, [*first, *ids(text), *then]) for text in texts]


def margin(logits, row):
    return logits[-1, ids(row["answer"])[0]] - logits[-1, ids(row["foil"])[0]]


@pytest.mark.parametrize(
    ("kind", "share"), [*((kind, 0.4) for kind in KINDS), ("GPT-2", 0.08), ("Llama 3", 0.08)]
)
@torch.no_grad()
def test_values_equal_an_edge_by_edge_pass(kind, share):
    model = families.build(kind)
    edges, expected, empty = some_edges(model, share), [], []
    for row in ROWS:
        own, other = passes(model, row)
        expected.append(margin(own.logits(edges, other.outputs()), row))
        empty.append(margin(model(other.tokens).logits[0], row))
    trial = trial_of(setup_of(model, list(edges), ROWS, batch_size=2))
    assert np.abs(trial.values - trial.baseline).max() > 0.01
    assert trial.values == pytest.approx(np.array(expected), abs=1e-4)
    assert trial.baseline == pytest.approx(np.array(empty), abs=1e-4)


@pytest.mark.parametrize(("kind", "ablation"), [("GPT-2", "zero"), ("GPT-NeoX", "mean")])
@torch.no_grad()
def test_other_ablations_do_too_and_reach_the_first_token(kind, ablation):
    model = families.build(kind)
    rows = [row for row in cue_rows(16) if len(ids(row["prompt"])) in (4, 5)][:5]
    edges, others, expected = some_edges(model, 0.2), defaultdict(list), []
    for row in rows:
        others[len(ids(row["prompt"]))].append(passes(model, row, first=())[1].outputs())
    assert [len(each) > 1 for each in others.values()] == [True, True]
    for row in rows:
        alike = others[len(ids(row["prompt"]))]
        ablated = {x: sum(each[x] for each in alike) / len(alike) for x in alike[0]}
        ablated = {x: mean * (ablation == "mean") for x, mean in ablated.items()}
        expected.append(margin(passes(model, row, first=())[0].logits(edges, ablated), row))
    trial = trial_of(setup_of(model, list(edges), rows, bos=False), ablation)
    assert trial.values == pytest.approx(np.array(expected), abs=1e-4)


@torch.no_grad()
def test_answers_of_several_tokens_are_scored_by_the_graph():
    model = families.build("GPT-2")
    edges = some_edges(model, 0.3)

    def log_probability(row, column):
        first, second = ids(row[column])
        own, other = passes(model, row, then=[first])
        logs = own.logits(edges, other.outputs()).log_softmax(-1)
        return logs[-2, first] + logs[-1, second]

    expected = [log_probability(row, "answer") - log_probability(row, "foil") for row in LONG]
    trial = trial_of(setup_of(model, list(edges), LONG))
    assert trial.values == pytest.approx(np.array(expected), abs=1e-4)


@pytest.mark.parametrize("ablation", ["resample", "mean", "zero"])
@pytest.mark.parametrize("metric", ["logit_diff", "loss"])
def test_all_edges_are_the_model(metric, ablation):
    model = families.build("GPT-2", num_hidden_layers=2)
    trial = trial_of(setup_of(model, all_edges(model), LONG, metric=metric), ablation)
    assert trial.values == pytest.approx(trial.engine.values([()])[0], abs=1e-4)


def test_no_node_outside_the_graph_is_computed(monkeypatch):
    edges = ["input->a0.h1<v>", "a0.h1->m1", "m1->logits", "input->m0", "a2.h2->logits"]
    trial, calls = trial_of(setup_of(families.build("GPT-2"), edges, ROWS)), []

    def counted(method):
        def call(block, *given):
            calls.append((method.__name__, next(len(x) for x in given if torch.is_tensor(x))))
            return method(block, *given)

        return call

    for method in (Block.projected, Block.written, Block.mlp):
        monkeypatch.setattr(Block, method.__name__, counted(method))
    trial.alone.engine.values([trial.alone.graph.mask])
    assert [name for name, _ in calls] == ["projected", "written", "mlp"]
    assert calls[1:] == [("written", len(ROWS)), ("mlp", len(ROWS))]


@pytest.mark.parametrize(("kind", "steps"), [("GPT-2", 3), ("GPT-NeoX", 1), ("Llama 3", 2)])
def test_scores_are_the_gradients_of_an_edge_by_edge_pass(kind, steps):
    model = families.build(kind, num_hidden_layers=2).requires_grad_(False)
    nudges, total = {x: torch.zeros((), requires_grad=True) for x in all_edges(model)}, 0
    for row in ROWS[:2]:
        own, other = passes(model, row)
        here, there = own.outputs(), other.outputs()

        def nudged(edge, sender, output, here=here, there=there):
            return output + nudges[edge] * (here[sender] - there[sender])

        for step in range(1, steps + 1):
            embedding = there["input"].lerp(here["input"], step / steps)
            total = total + margin(own.run(nudged, embedding)[1], row) / (2 * steps)
    expected = torch.stack(torch.autograd.grad(total, list(nudges.values()))).numpy()
    setup = setup_of(model, "input->logits", ROWS[:2], batch_size=1)
    scores, wiring = scored(setup, steps), Wiring.of(setup.language_model)
    assert wiring.everything.sum() == len(nudges)
    found = [scores[wiring.places(link_named(edge))[0]] for edge in nudges]
    assert np.abs(expected).max() > 0.05
    assert found == pytest.approx(expected, abs=1e-4)


def test_half_precision_is_checked_in_float32_and_runs_in_its_own():
    model = families.build("Llama 3")
    edges = list(some_edges(model, 0.4))
    exact, rounded = (
        trial_of(setup_of(model, edges, ROWS, dtype=x)) for x in ("float32", "bfloat16")
    )
    assert rounded.values == pytest.approx(exact.values, abs=0.2)


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("Gemma 2", "normalises the sum of its heads"),
        ("OLMoE", "a head's output depends on more than its own"),
        ("LFM2", "layer 0 is not made of heads and one MLP"),
    ],
)
def test_a_model_that_is_not_a_sum_of_edges_is_unknown(kind, reason):
    model, target = in_memory(families.build(kind)), {"graph": ["input->m1", "m1->logits"]}
    found = toys.predict(model, target, cue_rows(), ei.Faithful(keeps=0.5))
    assert (found.status, found.crashed, found.values) == ("unknown", False, None)
    assert reason in found.reason
