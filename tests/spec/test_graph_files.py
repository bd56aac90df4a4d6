"""Graphs as other tools write them."""

import json

import pytest

import pytest_ei as ei
from pytest_ei.spec.claims.graph import read_graph
from pytest_ei.spec.claims.targets import TARGETS

SCORED = {
    "input->a0.h1<v>": {"score": 0.2, "in_graph": True},
    "a0.h1->m1": {"score": -0.9, "in_graph": False},
    "m1->logits": {"score": 0.5, "in_graph": True},
}


def taken(tmp_path, content, top=None):
    text = content if isinstance(content, str) else json.dumps(content)
    (file := tmp_path / "g.json").write_text(text)
    return list(map(str, read_graph(file).taken(top)))


@pytest.mark.parametrize(
    ("content", "top", "edges"),
    [
        ({"cfg": {}, "nodes": {}, "edges": SCORED}, None, ["m1->logits", "input->a0.h1<v>"]),
        ({"m0->m1": 1.0, "m0->m2": 0.0}, None, ["m0->m1"]),
        ('{"m0->m1": 0.5, "m0->m2": Infinity}', None, ["m0->m2"]),
        ({"edges": SCORED}, 2, ["a0.h1->m1", "m1->logits"]),
        (["A9.9->Resid End", "MLP 3->A9.9.Q"], None, ["m3->a9.h9<q>", "a9.h9->logits"]),
        ({"Resid Start->MLP 0": 0.1, "MLP 0->A1.10": -3}, 1, ["m0->a1.h10.qkv"]),
        ({"edges": {"L0H1 -> L2H3.kq": True, "m0->m1": False}}, None, ["a0.h1->a2.h3.qk"]),
    ],
)
def test_each_layout_is_read(tmp_path, content, top, edges):
    assert taken(tmp_path, content, top) == edges


@pytest.mark.parametrize(
    ("content", "top", "message"),
    [
        ('{"edges": {', None, "line 1 is not valid JSON"),
        ('{"m0->m1": 1, "m0->m1": 2}', None, "`m0->m1` is given twice"),
        (["m0->m1", "MLP 0->MLP 1"], None, "`MLP 0->MLP 1` is given twice"),
        ({"prompts": []}, None, "'prompts' is not an edge"),
        (3, None, "it holds no edges"),
        (["m0->b1"], None, "'b1' is not a node"),
        (["m2->a2.h0<q>"], None, "does not come before"),
        (["a2.h0->a2.h1<q>"], None, "does not come before"),
        (["m0->m1<q>"], None, "only a head has"),
        ({"m0->m1": {"in_graph": "false"}}, None, "true or false"),
        ({"m0->m1": {"score": 1}, "m0->m2": {"in_graph": True}}, None, "has no `in_graph`"),
        ({"m0->m1": {"score": 1, "in_graph": False}}, None, "none of its edges"),
        ('{"m0->m1": NaN, "m0->m2": 1}', 1, "a finite score on every edge"),
        ({"m0->m1": 0, "m0->m2": 0}, 1, "not all the same"),
        (SCORED, 4, "it scores 3 edges"),
        ({"nodes": {"m0": {"neurons": [1, 0]}}, "edges": SCORED}, None, "only some neurons"),
    ],
)
def test_a_fault_is_named_with_its_file(tmp_path, content, top, message):
    with pytest.raises(ei.ClaimError, match=rf"^g\.json: .*{message}"):
        taken(tmp_path, content, top)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"graph": {"fit": "integrated_gradients"}}, "add `top`"),
        ({"graph": "integrated_gradients", "top": 5}, "give a .json file"),
        ({"graph": ["m0->m1"], "top": 1}, "has no scores"),
        ({"graph": []}, "the list is empty"),
        ({"graph": "g.json", "at": "last"}, "act at every token"),
    ],
)
def test_a_target_that_cannot_be_meant_is_refused(keys, message):
    with pytest.raises(ei.ClaimError, match=message):
        TARGETS.parse_inline(keys)
