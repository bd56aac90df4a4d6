"""Circuits: values against plain hooks, and verdicts on a planted two-step circuit."""

import numpy as np
import plain_hooks as plain
import pytest
import torch
import toys
from toys import cue_rows, gate_of, ids, in_memory, predict

import pytest_ei as ei
from pytest_ei.gates.intervention import gaps

ROWS, FEW = cue_rows(), cue_rows(12)
NODES = {"finder": ei.Heads("L0H0"), "relay": ei.Heads("L1H0")}
CIRCUIT = ei.Circuit(NODES)
PADDED = ei.Circuit(NODES | {"idle": ei.Heads("L1H5")})
FEW_CONTROLS = {"controls": 19}


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    return ei.Model(toys.save(toys.relay_model(), tmp_path_factory.mktemp("relay")))


def tokens(row, column="prompt"):
    return [0, *ids(row[column])]


def margin(model, row, edits):
    return plain.logit_diff(model, tokens(row), ids(row["answer"]), ids(row["foil"]), edits)


@pytest.mark.parametrize(
    ("target", "rows", "prediction", "verdict"),
    [
        (CIRCUIT, ROWS, ei.Path("finder -> relay", drops=1), "pass"),
        (CIRCUIT, ROWS, ei.Path("finder -> relay.v", drops=1), "pass"),
        (CIRCUIT, ROWS, ei.Path("relay -> logits", drops=1), "pass"),
        (CIRCUIT, ROWS, ei.Path("finder -> relay.qk", drops=1), "fail"),
        (CIRCUIT, ROWS, ei.Path("finder -> logits", drops=1), "fail"),
        (CIRCUIT, FEW, ei.Path("finder -> relay", drops=1), "unknown"),
        (CIRCUIT, ROWS, ei.Ablate(node="finder", drops=1), "pass"),
        (PADDED, ROWS, ei.Ablate(node="idle", drops=1), "fail"),
        *[
            (CIRCUIT, ROWS, ei.Faithful(keeps=0.8, with_=k, **FEW_CONTROLS), "pass")
            for k in ("mean", "zero", "resample")
        ],
        (NODES["relay"], ROWS, ei.Faithful(keeps=0.8, controls=0), "fail"),
        (
            ei.Circuit(NODES | {"finder": ei.Heads("L0H0", at="cue")}),
            ROWS,
            ei.Faithful(keeps=0.8, **FEW_CONTROLS),
            "fail",
        ),
        (CIRCUIT, FEW, ei.Faithful(keeps=0.8, **FEW_CONTROLS), "unknown"),
        (CIRCUIT, ROWS, ei.Complete(gap=0.2, **FEW_CONTROLS), "pass"),
        (CIRCUIT, ROWS[:40], ei.Complete(gap=0.2, **FEW_CONTROLS), "unknown"),
        (CIRCUIT, ROWS, ei.Complete(gap=0.2, controls=0), "unknown"),
        (CIRCUIT, ROWS, ei.Minimal(each=0.2, controls=0), "unknown"),
        (PADDED, ROWS, ei.Minimal(each=0.2), "fail"),
        (CIRCUIT, FEW, ei.Minimal(each=0.2), "unknown"),
        (CIRCUIT, ROWS, ei.Scrub(classes="label", keeps=0.8, **FEW_CONTROLS), "pass"),
        (NODES["finder"], ROWS, ei.Scrub(classes="label", keeps=0.8, **FEW_CONTROLS), "pass"),
        (CIRCUIT, ROWS, ei.Scrub(classes="coin", keeps=0.8), "fail"),
        (CIRCUIT, ROWS, ei.Scrub(classes={"finder": "coin", "relay": "label"}, keeps=0.8), "fail"),
        (CIRCUIT, ROWS, ei.Scrub(classes="cue", keeps=0.8), "unknown"),
    ],
)
def test_verdicts(relay, target, rows, prediction, verdict):
    found = predict(relay, target, rows, prediction)
    assert (found.status, found.crashed) == (verdict, False), found.reason


@pytest.mark.slow
def test_a_minimal_circuit_passes_where_there_are_enough_other_heads(relay):
    """Fourteen other heads cannot give 19 controls for a node of one."""
    alone = predict(relay, CIRCUIT, ROWS, ei.Minimal(each=0.2, controls=19))
    assert (alone.status, "0 of 14 random nodes" in alone.reason) == ("unknown", True)
    deeper = in_memory(toys.relay_model(layers=3))
    assert predict(deeper, CIRCUIT, ROWS, ei.Minimal(each=0.2, controls=19)).status == "pass"


def test_a_second_route_outside_the_circuit_makes_it_incomplete():
    found = predict(
        in_memory(toys.relay_model(second_route=1)), CIRCUIT, ROWS, ei.Complete(gap=0.2)
    )
    assert found.status == "fail"


def test_a_circuit_that_overshoots_is_not_faithful():
    found = predict(
        in_memory(toys.relay_model(second_route=-0.6)),
        CIRCUIT,
        ROWS,
        ei.Faithful(keeps=0.8, controls=0),
    )
    assert found.estimate > 1.5
    assert found.status == "fail"


def test_an_edge_that_is_drawn_must_be_tested(relay):
    circuit = ei.Circuit(NODES, edges=["finder -> relay.v", "relay -> logits"])
    findings = gate_of(
        "intervention", relay, circuit, ROWS, predicts=[ei.Path("finder->relay.v", drops=1)]
    )
    assert [(f.status, f.reason) for f in findings if f.kind == "edge"] == [
        ("unknown", "the edge relay -> logits is not tested")
    ]


GIVEN = ei.Direction("blocks.0.hook_resid_post", direction=toys.SIGNAL)


@pytest.mark.parametrize(
    ("extra", "prediction", "untested"),
    [
        ({}, ei.Ablate(drops=1), []),
        ({}, ei.Ablate(drops=1, node="finder"), ["relay"]),
        ({}, ei.Path("finder -> relay", drops=1), []),
        ({"fit": GIVEN.but(direction={"fit": "probe"})}, ei.Ablate(drops=1), ["fit"]),
        ({"given": GIVEN}, ei.Ablate(drops=1), ["given"]),
        ({"inner": ei.Circuit({"given": GIVEN})}, ei.Ablate(drops=1), ["inner"]),
    ],
)
def test_every_node_is_edited_and_a_direction_alone(extra, prediction, untested):
    claim = ei.Claim("c", model="gpt2", target=ei.Circuit(NODES | extra), predicts=[prediction])
    assert [(f.status, f.reason.split()[2]) for f in gaps(claim)] == [
        ("unknown", name) for name in untested
    ]


def test_an_edge_cannot_run_backwards(relay):
    assert (
        "lies before" in predict(relay, CIRCUIT, ROWS, ei.Path("relay -> finder", drops=1)).reason
    )


def test_a_circuit_alone_equals_plain_hooks():
    model, rows = toys.random_model(), cue_rows(6)
    circuit = ei.Circuit(
        {"a": ei.Heads("L0H1", at="cue+1"), "b": ei.Heads("L2H0"), "c": ei.MLPs(1, at="all")}
    )
    wanted = []
    for row in rows:
        length, edits = len(tokens(row)), []
        kept = {(0, "z"): (2 + row["prompt"].split().index(row["cue"]), slice(16, 32))}
        kept |= {(2, "z"): (length - 1, slice(16)), (1, "mlp"): (slice(None), slice(None))}
        for layer, what in ((layer, what) for layer in range(3) for what in ("z", "mlp")):
            donor = plain.activation(model, tokens(row, "counterfactual"), layer, what)

            keep = kept.get((layer, what))

            def ablate(x, donor=donor, keep=keep):
                new = donor.clone()
                if keep:
                    new[keep] = x[: len(new)][keep]
                x[: len(new)] = new
                return x

            edits.append((layer, what, ablate))
        wanted.append(margin(model, row, edits))
    found = predict(
        in_memory(model), circuit, rows, ei.Faithful(keeps=0.5, with_="resample", controls=0)
    )
    np.testing.assert_allclose(found.values, wanted, atol=1e-4)


@pytest.mark.parametrize("receiver", ["heads.q", "heads.kv", "heads", "mlps", "logits"])
def test_a_path_equals_adding_the_senders_change_to_the_receivers_inputs(receiver):
    model, rows = toys.random_model(), cue_rows(6)
    blocks, wanted = model.transformer.h, []
    letters = receiver.partition(".")[2] or "qkv"
    for row in rows:
        clean, other = (
            plain.activation(model, tokens(row, c), 0, "z") for c in ("prompt", "counterfactual")
        )
        change = torch.zeros(len(clean) + 1, 64)
        change[:-1] = (other - clean)[:, 16:32] @ blocks[0].attn.c_proj.weight[16:32].detach()
        handles = []
        for block in blocks[1:] if receiver != "logits" else ():
            if receiver == "mlps":
                handles.append(
                    block.ln_2.register_forward_pre_hook(lambda _, x, d=change: x[0] + d)
                )
                continue
            streams = []

            def reroute(layer, _inputs, qkv, block=block, streams=streams, change=change):
                moved = layer.forward(block.ln_1.forward(streams[-1] + change))
                for start in (64 * "qkv".index(letter) for letter in letters):
                    qkv[..., start : start + 16] = moved[..., start : start + 16]
                return qkv

            handles.append(
                block.ln_1.register_forward_pre_hook(lambda _, x, s=streams: s.append(x[0]))
            )
            handles.append(block.attn.c_attn.register_forward_hook(reroute))
        wanted.append(
            margin(model, row, [(2, "block", lambda x, d=change: x + d)] * (receiver == "logits"))
        )
        for handle in handles:
            handle.remove()
    nodes = {
        "s": ei.Heads("L0H1", at="all"),
        "heads": ei.Heads("L1H0", "L2H0", at="all"),
        "mlps": ei.MLPs(1, 2, at="all"),
    }
    found = predict(in_memory(model), ei.Circuit(nodes), rows, ei.Path(f"s -> {receiver}", drops=1))
    np.testing.assert_allclose(found.values, wanted, atol=1e-4)
    assert np.abs(np.subtract(found.values, found.baseline)).max() > 1e-2


DISCOVERY = {"discovery": cue_rows(40, seed=7)}


@pytest.mark.parametrize(
    ("model", "rule", "found"),
    [
        ("relay", ei.Sweep("heads", top=2), ["L0H0", "L1H0"]),
        ("planted", ei.Sweep("heads", attends="cue"), ["L0H0"]),
    ],
)
def test_a_sweep_finds_the_planted_heads_and_is_tested_on_other_items(request, model, rule, found):
    model = request.getfixturevalue(model)
    finding = predict(model, rule, ROWS, ei.Ablate(drops=1), **DISCOVERY)
    assert (finding.status, finding.details["found"]) == ("pass", found)
    assert predict(model, rule, ROWS, ei.Ablate(drops=1), discovery=ROWS).status == "unknown"


def test_a_sweep_among_idle_heads_finds_nothing_or_is_refuted(planted):
    rows = [row | {"answer": " yes", "foil": " no"} for row in cue_rows(60, seed=7)]
    rule = ei.Sweep("heads", layers=1)
    nothing = predict(planted, rule, ROWS, ei.Ablate(drops=1), discovery=ei.Data(rows[:4]))
    assert (nothing.status, "stands out" in nothing.reason) == ("unknown", True)
    assert (
        predict(planted, rule.but(by="rise"), ROWS, ei.Ablate(drops=1), **DISCOVERY).status
        == "fail"
    )


def dormant_world():
    """Neurons 0 and 1 read the class and cancel. Neuron 2 is constant, and writes SIGNAL."""
    model = toys.planted_model()
    mlp = model.transformer.h[0].mlp
    with torch.no_grad():
        mlp.c_proj.weight.zero_()
        mlp.c_fc.weight[:, :4] = torch.stack(
            [toys.SIGNAL, toys.SIGNAL, 0 * toys.SIGNAL, toys.SIGNAL], 1
        )
        mlp.c_fc.bias[:4] = torch.tensor([10.0, 10, 0, 10])
        mlp.c_proj.weight[0, 10], mlp.c_proj.weight[1, 10] = 1, -1
        mlp.c_proj.weight[2] = toys.SIGNAL / 2
    return model


def test_a_direction_that_works_through_a_dormant_pathway_fails():
    direction = torch.zeros(256)
    direction[:3] = torch.tensor([1, 1, 2**0.5])
    target = ei.Direction("blocks.0.mlp.hook_post", direction=direction)
    first, again, *_ = gate_of(
        "intervention",
        in_memory(dormant_world()),
        target,
        ROWS,
        predicts=[ei.Ablate("resample", drops=0.5)],
    )
    assert (first.kind, first.status) == ("ablate", "pass"), first.reason
    assert (again.kind, again.status) == ("readable_part", "fail")


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "verdict"), [(ROWS, "pass"), (FEW, "unknown")])
def test_a_direction_that_works_through_what_is_read_stands(rows, verdict):
    model = dormant_world()
    with torch.no_grad():
        model.transformer.h[0].mlp.c_proj.weight[2] = 0
        model.transformer.h[0].mlp.c_proj.weight[3] = toys.SIGNAL / 20
        model.transformer.h[0].mlp.c_proj.weight[4:40] = 0.01 * torch.eye(64)[20:56]
    direction = torch.zeros(256)
    direction[[3, 100]] = torch.tensor([1, 0.2])
    target = ei.Direction("blocks.0.mlp.hook_post", direction=direction)
    _, again, *_ = gate_of(
        "intervention", in_memory(model), target, rows, predicts=[ei.Ablate("resample", drops=0.1)]
    )
    assert (again.kind, again.status) == ("readable_part", verdict), again.reason


@pytest.mark.parametrize(
    "prediction",
    [
        ei.Faithful(keeps=0.8, **FEW_CONTROLS),
        ei.Complete(gap=0.2, **FEW_CONTROLS),
        ei.Minimal(each=0.2, **FEW_CONTROLS),
        ei.Scrub(classes="label", keeps=0.8, **FEW_CONTROLS),
    ],
)
@pytest.mark.parametrize(("first", "columns"), [(0, ["answer", "foil"]), (4, ["foil"])])
def test_a_circuit_is_not_run_alone_on_answers_of_several_tokens(relay, prediction, first, columns):
    """The true relay, left out of this circuit, would be live at the answer's first token."""
    wrong = ei.Circuit({"finder": NODES["finder"], "idle": ei.Heads("L1H5")})
    rows = ROWS[:first] + [row | {c: " then" + row[c] for c in columns} for row in ROWS[first:]]
    found = predict(relay, wrong, rows, prediction)
    assert (found.status, found.crashed) == ("unknown", False)
    assert f"row {first + 1}: the answer or foil has several tokens" in found.reason
    assert "one token" in found.next_step


@pytest.mark.parametrize(
    ("one", "other", "is_refused"),
    [
        (ei.Heads("L0H0"), ei.Heads("L0H0", at="all"), True),
        (ei.Heads("L0H0", "L0H1"), ei.Heads("L0H0", "L0H2"), True),
        (ei.MLPs(0), ei.MLPs(0, 1), True),
        (ei.Heads("L0H0"), ei.Heads("L0H0", at="cue"), False),
        (ei.Heads("L0H0"), ei.Heads("L0H1"), False),
    ],
)
def test_two_nodes_may_not_hold_one_unit_at_one_token(relay, one, other, is_refused):
    circuit = ei.Circuit({"one": one, "other": other})
    for found in (
        gate_of("boundary", relay, circuit, ROWS)[1],
        predict(relay, circuit, ROWS, ei.Ablate(drops=1, controls=0)),
        predict(relay, circuit, ROWS, ei.Scrub(classes="label", keeps=0.8, controls=0)),
    ):
        assert (found.crashed, "two nodes hold" in found.reason) == (is_refused, is_refused)
