"""Graphs: verdicts on a planted route, their controls, and what is shown beside them."""

import json
import os
import re
from base64 import b64decode
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import toys
from toys import cue_rows, gate_of, in_memory, predict

import pytest_ei as ei
from pytest_ei.report import html
from pytest_ei.runtime.engine.wiring import Wiring
from pytest_ei.runtime.interventions.random_graphs import rewired
from pytest_ei.spec.claims.graph import link_named, read_graph

# The counterfactual's cue is of the other class, so the route needs values and nothing else.
ROWS = [row | {"counterfactual": row["swapped"]} for row in cue_rows()]
ROUTE = ["input->a0.h0<v>", "a0.h0->a1.h0<v>", "a1.h0->logits"]
BY_KEYS = [ROUTE[0], "a0.h0->a1.h0<k>", ROUTE[2]]
RULE = {"graph": {"fit": "integrated_gradients"}, "top": 3}
KEYS = {"with_": "resample", "controls": 19}
FAITHFUL = ei.Faithful(keeps=0.8, **KEYS)


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    return ei.Model(toys.save(toys.relay_model(), tmp_path_factory.mktemp("relay")))


@pytest.fixture
def scored_file(tmp_path):
    scores = dict(zip([*ROUTE, "m0->m1", "m1->logits"], [3, -2, 4, 0.1, 0.2], strict=True))
    edges = {x: {"score": score, "in_graph": x in ROUTE} for x, score in scores.items()}
    (file := tmp_path / "graph.json").write_text(
        json.dumps({"cfg": {"n_heads": 8}, "edges": edges})
    )
    return file


@pytest.mark.parametrize(
    ("edges", "rows", "prediction", "verdict"),
    [
        (ROUTE, ROWS, FAITHFUL, "pass"),
        (BY_KEYS, ROWS, FAITHFUL, "fail"),
        (ROUTE[1:], ROWS, FAITHFUL, "fail"),
        (ROUTE, ROWS[:12], FAITHFUL, "unknown"),
        (ROUTE, ROWS, FAITHFUL.but(at="last"), "unknown"),
        (ROUTE, ROWS, FAITHFUL.but(metric={"matches": "yes", "tokens": 2}), "unknown"),
        (ROUTE, ROWS, ei.Complete(gap=0.2, **KEYS), "pass"),
        (BY_KEYS, ROWS, ei.Complete(gap=0.2, **KEYS), "fail"),
        (ROUTE, ROWS[:40], ei.Complete(gap=0.2, **KEYS), "unknown"),
        (ROUTE, ROWS, ei.Minimal(each=0.2, **KEYS), "pass"),
        ([*ROUTE, "input->a0.h0<q>"], ROWS, ei.Minimal(each=0.2, **KEYS), "fail"),
        (["input->a0.h0", "a0.h0->a1.h0", ROUTE[2]], ROWS, ei.Minimal(each=0.2, **KEYS), "pass"),
        (ROUTE, ROWS[:12], ei.Minimal(each=0.2, **KEYS), "unknown"),
        (ROUTE, ROWS, ei.Path("a0.h0 -> a1.h0.v", drops=1), "pass"),
    ],
)
def test_verdicts(relay, edges, rows, prediction, verdict):
    found = predict(relay, {"graph": edges}, rows, prediction)
    assert (found.status, found.crashed) == (verdict, False), found.reason


def test_a_graph_that_any_like_it_matches_is_not_special(relay):
    wiring = Wiring([8, 8], [False, False])
    edges = [str(wiring.link(place)) for place in np.argwhere(wiring.everything)]
    found = predict(relay, {"graph": [x for x in edges if x != "a1.h5->m1"]}, ROWS, FAITHFUL)
    assert found.estimate == pytest.approx(1, abs=0.01)
    assert (found.status, "not shown to be special" in found.reason) == ("unknown", True)


def test_a_graph_that_only_restores_a_prior_does_not_pass():
    network = toys.relay_model()
    network.transformer.h[0].attn.c_attn.bias.data[2 * toys.WIDTH] = 50  # L0H0 always says yes
    network.transformer.h[1].attn.c_proj.weight.data[0] *= 50
    rows, check = [row for row in ROWS if row["label"]], FAITHFUL.but(with_="zero", keeps=0.5)
    found = predict(in_memory(network), {"graph": ROUTE[1:]}, rows, check)
    assert (found.status, "get this from the prompt" in found.reason) == ("unknown", True)


def test_one_step_of_kl_has_no_gradient(relay):
    rule = RULE | {"graph": {"fit": "integrated_gradients", "steps": 1}}
    assert "has no gradient" in predict(relay, rule, ROWS, FAITHFUL, metric="kl").reason


def test_a_route_outside_the_graph_makes_it_incomplete():
    model = in_memory(toys.relay_model(second_route=1))
    assert predict(model, {"graph": ROUTE}, ROWS, ei.Complete(gap=0.2, **KEYS)).status == "fail"


def test_the_rule_finds_the_planted_route_and_tests_it_on_other_items(relay):
    found = predict(relay, RULE, ROWS, FAITHFUL)
    assert found.status == "pass", found.reason
    assert sorted(found.details["graph"]["edges"]) == sorted(ROUTE)
    assert 20 <= len(found.values) < len(ROWS)


def test_a_rule_that_finds_no_path_is_unknown(relay):
    found = predict(relay, RULE | {"top": 1}, ROWS, FAITHFUL)
    assert (found.status, found.next_step) == ("unknown", "raise `top`")


def test_other_sizes_other_ablations_and_the_worst_items_are_shown(relay, scored_file):
    found = predict(relay, {"graph": scored_file}, ROWS, FAITHFUL)
    curve = {each["size"]: each["estimate"] for each in found.details["by_size"]}
    assert list(curve) == [1, 2, 3, 5]
    assert [curve[1], curve[2], curve[3]] == pytest.approx([0, 0, found.estimate], abs=1e-6)
    for kind, shown in found.details["by_ablation"].items():
        alone = predict(relay, {"graph": ROUTE}, ROWS, FAITHFUL.but(with_=kind, controls=0))
        assert shown["estimate"] == pytest.approx(alone.estimate)
    assert list(found.details["by_ablation"]) == ["resample", "mean", "zero"]
    whole = predict(relay, {"heads": "L0H0"}, ROWS, ei.Ablate(drops=1, controls=0)).baseline
    furthest = np.argsort(-np.abs(np.subtract(found.values, whole)))[:5]
    assert [each["row"] for each in found.details["worst"]] == list(furthest + 1)


def test_an_ablation_that_the_items_do_not_allow_is_left_out(relay):
    rows = [{key: row[key] for key in ("prompt", "answer", "foil")} for row in ROWS]
    found = predict(relay, {"graph": ROUTE}, rows, FAITHFUL.but(with_="mean"))
    assert list(found.details["by_ablation"]) == ["mean", "zero"]


def test_gate_5_wants_the_edges_run_together_and_not_one_by_one(relay):
    def gaps(prediction):
        findings = gate_of("intervention", relay, {"graph": ROUTE}, ROWS, predicts=[prediction])
        return [each.reason for each in findings[1:-1]]

    assert gaps(FAITHFUL) == []
    assert gaps(ei.Ablate(drops=1, controls=0)) == ["no prediction runs the graph's edges"]


@pytest.mark.slow
def test_a_found_graph_is_validated_and_drawn(relay, tmp_path):
    """Against a counterfactual with no cue, the route also needs the keys that find it."""
    attends = {"node": "a0.h0", "at": "last", "at_least": 0.5}
    keys = toys.true_claim(
        {"source": str(relay.source)},
        target=RULE | {"top": 4},
        data={"rows": cue_rows(40)},
        discovery={"rows": cue_rows(20, first=40, seed=1)},
        evidence=[
            {"attends": attends | {"to": "cue"}},
            {"probe": {"node": "heads", "at": "last", "at_least": 0.8}},
        ],
        predicts=[{"faithful": {"with": "resample", "keeps": 0.7}}],
        across={
            "data": {"rows": cue_rows(40, seed=2)},
            "ablation": "mean",
            "bos": False,
            "seeds": [1],
        },
    )
    (file := tmp_path / "a.claim.yaml").write_text(json.dumps(keys))
    ei.register(file)
    result = ei.run(file)
    assert result.disposition == "validated", str(result)
    page = html.render(result.record)
    images = re.findall(r"base64,([^\"]+)", page)
    drawn = [" ".join(ElementTree.fromstring(b64decode(each)).itertext()) for each in images]
    for words in (["input", "a0.h0", "a1.h0", "logits"], ["edges taken"], ["resample", "zero"]):
        assert any(all(word in figure for word in words) for figure in drawn), words
    assert "a graph of the top 4 edges by integrated gradients kept" in page


def test_a_graph_of_another_model_fails_gate_2(relay, tmp_path):
    (file := tmp_path / "g.json").write_text(json.dumps({"cfg": {"n_heads": 12}, "edges": ROUTE}))
    parallel = in_memory(toys.random_model("gpt_neox"))
    for model, graph, reason in [
        (relay, file, "n_heads 12"),
        (relay, ["input->a1.h8<v>"], "no node `a1.h8`"),
        (parallel, ["a0.h0->m0"], "`m0` runs beside the heads"),
    ]:
        found = gate_of("boundary", model, {"graph": graph}, ROWS)[1]
        assert (found.status, reason in found.reason) == ("fail", True), found.reason


@pytest.mark.parametrize(
    ("edges", "others", "pool"),
    [
        (ROUTE, 8 * 8 - 1, "the same layers"),
        (["input->a0.h0<v>", "a0.h0->m1", "m1->logits"], 3 * (2 * 8 + 8) - 1, "any heads"),
        (["input->m0", "m0->logits"], 1, "any heads"),
    ],
)
def test_random_graphs_are_all_the_others_that_are_as_connected(edges, others, pool):
    wiring = Wiring([8, 8], [False, False])
    places = np.array([wiring.places(link_named(each))[0] for each in edges])
    name, draws = rewired(wiring, places, np.random.default_rng(0), 0.05)
    masks = [wiring.mask(each) for each in islice(draws, 200)]
    assert len({each.tobytes() for each in [wiring.mask(places), *masks]}) == 1 + others
    assert {wiring.connected(each).sum() for each in masks} == {len(edges)}
    assert (len(masks), pool in name) == (others, True)


def test_the_published_graph_loads_as_it_is():
    if not (file := Path(os.environ.get("EI_OUTSIDE_DATA", "."), "ioi_edges.json")).exists():
        pytest.skip("set EI_OUTSIDE_DATA to the folder that holds MIB's ioi_edges.json")
    listing, wiring = read_graph(file), Wiring([12] * 12, [False] * 12)
    assert (len(listing.scores), len(listing.taken(None))) == (32_491, 756)
    every = wiring.mask(place for link in listing.scores for place in wiring.places(link))
    assert (every == wiring.everything).all()
