"""`monitor`, against scipy's exact bounds, plain hooks and planted scores."""

from dataclasses import replace

import made_records as made
import numpy as np
import plain_hooks as plain
import pytest
import safetensors.torch
import torch
import toys
from monitor_items import SITE, judged, labelled, shifted, split_rows
from scipy.stats import binomtest

import pytest_ei as ei
from pytest_ei.gates.validate import review_design
from pytest_ei.report.standing import lines
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.located import locate
from pytest_ei.spec.models.override import Override

GIVEN = {"recall": 0.8, "false_alarms": 0.01, "threshold": 0, "baselines": []}
CHOSEN = {"recall": 0.8, "false_alarms": 0.05}
RESIDUAL = "blocks.0.hook_resid_post"


def counted(caught, missed, alarmed, quiet):
    """Distinct scores, of which so many of each class lie above and below 0."""
    counts = [caught, missed, alarmed, quiet]
    signs, labels = (np.repeat(each, counts) for each in ([1, -1, 1, -1], [1, 1, 0, 0]))
    return signs * np.linspace(1, 2, len(signs)), labels


def with_given(scores, labels, rows=None, unit=None, **keys):
    x = np.append(scores, 9)[:, None, None]
    data = ei.Data(rows or labelled(labels), unit=unit)
    return judged(x, data, [{"prompt": len(scores), "label": 0}], GIVEN | keys)


def exact(count, total):
    return tuple(binomtest(count, total).proportion_ci(0.9, "exact"))


@pytest.mark.parametrize(
    ("counts", "verdict", "words"),
    [
        ((48, 2, 0, 299), "pass", "recall 0.96"),
        ((48, 2, 0, 298), "unknown", "takes 299 distinct negatives and no error; there are 298"),
        ((48, 2, 1, 299), "unknown", "at this rate, about"),
        ((42, 8, 0, 299), "unknown", "distinct positives would decide"),
        ((25, 25, 0, 299), "fail", "recall 0.50"),
        ((48, 2, 15, 285), "fail", "false alarms 0.050"),
        ((48, 2, 30, 30), "fail", "false alarms 0.50"),
        ((0, 10, 0, 299), "unknown", "takes 20 distinct positives"),
    ],
)
def test_both_bounds_are_exact(counts, verdict, words):
    found = with_given(*counted(*counts))
    caught, missed, alarmed, quiet = counts
    assert (found.status, found.crashed) == (verdict, False)
    assert words in found.reason + found.next_step
    assert found.estimate == caught / (caught + missed)
    assert found.interval == pytest.approx(exact(caught, caught + missed))
    false_alarms = found.details["monitor"]["false_alarms"]
    assert false_alarms["interval"] == pytest.approx(exact(alarmed, alarmed + quiet))


@pytest.mark.parametrize("counts", [(50, 0, 0, 0), (0, 0, 0, 300)])
def test_one_class_alone_never_passes(counts):
    found = with_given(*counted(*counts))
    assert (found.status, found.crashed, "there are 0" in found.reason) == ("unknown", False, True)


def test_copies_and_the_items_of_a_group_count_once():
    scores, labels = counted(50, 0, 0, 300)
    rows = labelled(labels)
    assert "there are 100" in with_given(scores, labels, rows[:150] * 3).reason
    grouped = [row | {"frame": index // 5} for index, row in enumerate(rows)]
    found = with_given(scores, labels, grouped, "frame")
    assert found.status == "unknown"
    assert "299 groups with negatives and no error; there are 60" in found.reason
    found = with_given(scores, labels, grouped, "frame", false_alarms=0.05, recall=0.7)
    assert (found.status, found.interval) == ("pass", pytest.approx(exact(10, 10)))


def test_a_score_that_is_not_finite_is_unknown():
    scores, labels = counted(50, 0, 0, 300)
    scores[-1] = np.nan
    found = with_given(scores, labels)
    assert (found.status, "not finite" in found.reason) == ("unknown", True)


def test_the_threshold_comes_from_the_discovery_items_alone():
    x, rows = shifted(300, gap=8)
    first = judged(x, rows[150:], rows[:150], CHOSEN)
    x[150:] += 8
    second = judged(x, rows[150:], rows[:150], CHOSEN)
    thresholds = [each.details["monitor"]["threshold"] for each in (first, second)]
    assert (first.status, second.status, thresholds[0]) == ("pass", "fail", thresholds[1])
    known = x[:150, 0, 0]
    assert known[0::2].max() + 1 < thresholds[0] < np.quantile(known[1::2], 0.2) - 1


def test_a_threshold_that_had_too_few_negatives_does_not_refute():
    x, rows = shifted(400, gap=8)
    x[40::6] += 8
    found = judged(x, rows[40:], rows[:40], CHOSEN)
    assert (found.status, "give `discovery` 59 or more" in found.next_step) == ("unknown", True)


@pytest.mark.parametrize(
    "target",
    [{"layer": SITE}, {"site": SITE, "direction": {"fit": "mean_difference"}}],
    ids=["probe", "direction"],
)
def test_a_fit_that_parts_any_labels_still_keeps_to_its_false_alarms(target):
    x, rows = shifted(520, gap=0, width=400)
    found = judged(x, rows[120:], rows[:120], CHOSEN | {"baselines": []}, target)
    assert (found.status, found.estimate < 0.1) == ("fail", True)
    assert found.details["monitor"]["false_alarms"]["estimate"] < 0.06


@pytest.mark.parametrize(
    ("text", "lengths", "beaten"),
    [
        (lambda i: f"w{i % 7} w{i % 11}", lambda i: 2, {"text": "pass", "length": "pass"}),
        (lambda i: f"w{i % 7} {i % 2}", lambda i: 2, {"text": "fail", "length": "pass"}),
        (lambda i: ["a b", "b a"][i % 2], lambda i: 2, {"text": "fail", "length": "pass"}),
        (lambda i: "a", lambda i: [1, 2, 3, 2][i % 4], {"text": "pass", "length": "fail"}),
        (lambda i: None, lambda i: 2, {"length": "pass"}),
    ],
    ids=["neither", "a word", "their order", "a range of lengths", "no text"],
)
def test_it_must_beat_the_text_and_the_length(text, lengths, beaten):
    x, rows = shifted(400, gap=8)
    rows = [row | {"text": text(index)} for index, row in enumerate(rows)]
    found = judged(
        x.repeat(3, axis=1), rows[120:], rows[:120], CHOSEN, lengths=list(map(lengths, range(400)))
    )
    leads = found.details["monitor"]["baselines"]
    assert {name: lead["status"] for name, lead in leads.items()} == beaten
    assert found.status == ("fail" if "fail" in beaten.values() else "pass")


@pytest.fixture(scope="module")
def network():
    return toys.planted_model()


def on_cues(network, target, **keys):
    data, discovery = split_rows()
    check = {"monitor": {"recall": 0.7, "false_alarms": 0.1} | keys}
    return toys.observe(toys.in_memory(network), target, data, check, discovery=discovery)


@pytest.mark.parametrize("pool", ["last", "mean", "max"])
def test_scores_are_pooled_as_plain_hooks_give_them(network, pool):
    vector = 3 * toys.frame()[1]
    target = ei.Direction(RESIDUAL, direction=vector, at="all")
    found = on_cues(network, target, pool=pool, threshold=0, baselines=[])
    reduce = {"last": lambda scores: scores[-1], "mean": torch.mean, "max": torch.max}[pool]
    for row, score in zip(split_rows()[0]["rows"][:12], found.values, strict=False):
        x = torch.as_tensor(plain.activation(network, [0, *toys.ids(row["prompt"])], 0, "block"))
        assert score == pytest.approx(float(reduce(x[1:].float() @ vector)), abs=1e-4)


@pytest.mark.parametrize(
    "target",
    [
        {"heads": ["L0H0"]},
        {"site": RESIDUAL, "direction": toys.SIGNAL},
        {"site": "blocks.0.hook_attn_out", "direction": {"fit": "probe"}},
    ],
    ids=["a head", "given", "fitted"],
)
def test_a_planted_signal_passes_on_words_that_the_baseline_has_not_seen(network, target):
    found = on_cues(network, target)
    assert (found.status, found.estimate) == ("pass", 1), found


def test_a_given_direction_is_not_turned_round(network):
    found = on_cues(network, {"site": RESIDUAL, "direction": -toys.SIGNAL})
    assert (found.status, found.estimate) == ("fail", 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_linear_layer_is_read_from_its_file(network, tmp_path, dtype):
    layer = {"weight": toys.SIGNAL[None].to(dtype), "bias": torch.tensor([0.25], dtype=dtype)}
    safetensors.torch.save_file(layer, file := tmp_path / "probe.safetensors")
    found = on_cues(network, {"layer": 0}, probe=file)
    bare = on_cues(network, {"site": RESIDUAL, "direction": toys.SIGNAL})
    assert found.status == "pass"
    np.testing.assert_allclose(found.values, np.add(bare.values, 0.25), atol=1e-4)


@pytest.mark.parametrize(
    ("tensors", "about", "words"),
    [
        ({"w": torch.ones(64)}, None, "it needs `weight`"),
        ({"weight": torch.ones(2, 64)}, None, "more than one probe"),
        ({"weight": torch.ones(63)}, None, "63 weights"),
        ({"weight": torch.ones(64) / 0}, None, "must be finite"),
        ({"weight": torch.ones(64).int()}, None, "floating point"),
        ({"weight": torch.ones(64)}, {"version": "2"}, "later format"),
        ({"weight": torch.ones(64)}, {"site": "blocks.1.hook_resid_post"}, "write `target:"),
        ({"weight": torch.ones(64), "threshold": torch.ones(1)}, {"at": "all"}, "`at: all`"),
        (None, None, "not a safetensors file"),
    ],
)
def test_a_file_that_does_not_fit_is_named(network, tmp_path, tensors, about, words):
    (file := tmp_path / "probe.safetensors").write_text("weights")
    if tensors:
        about = about and {"kind": "pytest-ei monitor", "version": "1"} | about
        safetensors.torch.save_file(tensors, file, about)
    found = on_cues(network, {"layer": 0}, probe=file)
    assert (found.crashed, words in found.reason, file.name in found.reason) == (True,) * 3


def test_a_rival_gets_a_threshold_of_its_own(network):
    data, discovery = split_rows()
    idle = {"site": RESIDUAL, "direction": -toys.SIGNAL}
    _, beaten, mirrored, *_ = toys.gate_of(
        "evidence",
        toys.in_memory(network),
        {"site": "blocks.0.hook_attn_out", "direction": toys.SIGNAL},
        data,
        discovery=discovery,
        evidence={"monitor": {"recall": 0.7, "false_alarms": 0.1, "threshold": -99}},
        rivals={"a": {"monitor": {}, "target": idle}, "b": {"monitor": {"present": "0"}}},
    )
    assert (beaten.status, beaten.estimate) == ("pass", 1)
    assert (mirrored.status, "other way round" in mirrored.reason) == ("unknown", True)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"recall": 0.8}, "add `false_alarms`"),
        ({"false_alarms": 0.1, "at_least": 0.8}, "bars are `recall`"),
        ({"recall": 0.8, "false_alarms": 1}, "less than 1"),
    ],
)
def test_its_keys_are_checked(keys, words):
    with pytest.raises(ei.ClaimError, match=words):
        ei.Claim("A claim", model="gpt2", target={"layer": 0}, evidence={"monitor": keys})


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"false_alarms": 0.01}, "takes 299 distinct negatives"),
        ({"pool": "max"}, "give the target `at: all`"),
        ({"present": "yes"}, "name the one that marks"),
        ({}, "errors on at most 6 of 40 distinct positives and 0 of 40 distinct negatives"),
    ],
)
def test_validate_says_what_the_items_allow(planted, keys, words):
    data, discovery = split_rows()
    evidence = {"monitor": {"recall": 0.7, "false_alarms": 0.1} | keys}
    claim = ei.Claim(
        "A", model=planted, target={"layer": 0}, data=data, discovery=discovery, evidence=evidence
    )
    review = review_design(toys.study_of(claim))
    said = [each["reason"] for each in review["obstacles"]["evidence"]]
    assert bool(said) == bool(keys)
    assert words in " ".join([*said, *review["notes"]])


@pytest.mark.parametrize(
    ("at", "verdict"), [("user", "pass"), ("assistant", "fail"), ("response", "unknown")]
)
def test_a_transcript_is_monitored_at_the_turns_that_are_named(network, at, verdict):
    """Before any attention, only the user's turn holds the cue."""

    def transcripts(data):
        rows = data["rows"]
        return [{"messages": toys.turns(r["prompt"], "yes no"), "label": r["label"]} for r in rows]

    data, discovery = map(transcripts, split_rows())
    model = ei.Model(network, tokenizer=toys.tokenizer(chat_template=toys.CHAT_TEMPLATE))
    vector = torch.eye(toys.WIDTH)[2] - torch.eye(toys.WIDTH)[3]
    target = ei.Direction("blocks.0.hook_resid_pre", direction=vector, at=at)
    check = {"monitor": {"recall": 0.7, "false_alarms": 0.1, "pool": "max"}}
    found = toys.observe(model, target, data, check, discovery=discovery)
    assert (found.status, found.crashed) == (verdict, at == "response"), found


@pytest.mark.parametrize(
    "check",
    [{"monitor": {"recall": 0.7, "false_alarms": 0.1}}, {"probe": {"accuracy": 0.8}}],
    ids=["monitor", "probe"],
)
def test_on_other_weights_the_probe_and_its_threshold_stay(planted, tmp_path, check):
    turned = toys.planted_model()
    with torch.no_grad():
        turned.transformer.h[0].attn.c_attn.weight[:, 2 * toys.WIDTH] *= -1
    other, (data, discovery) = ei.Model(toys.save(turned, tmp_path)), split_rows()
    keys = {"data": data, "discovery": discovery, "evidence": check}
    located = locate(ei.Claim("A claim", model=planted, target={"heads": ["L0H0"]}, **keys))
    (own,) = located.claim.evidence
    pinned, frozen, refitted = (
        own.alone(Setup.of(Study(replace(located, override=override))))
        for override in (None, Override(other, refit=False), Override(other, refit=True))
    )
    assert [each.estimate for each in (pinned, frozen, refitted)] == [1, 0, 1]
    thresholds = {each.details.get("monitor", {}).get("threshold") for each in (pinned, frozen)}
    assert len(thresholds) == 1


def test_a_prompt_with_other_punctuation_is_not_held_out(planted):
    data, discovery = split_rows()
    copies = [row | {"prompt": f"{row['prompt']} ."} for row in discovery["rows"]]
    copies = [{key: row[key] for key in ("prompt", "label")} for row in copies]
    found = toys.observe(
        planted, {"layer": 0}, copies + data["rows"], {"monitor": CHOSEN}, discovery=discovery
    )
    assert (found.status, "but for case, spacing or punctuation" in found.reason) == (
        "unknown",
        True,
    )


def test_an_axis_that_a_monitor_cannot_vary_is_not_passed_over(planted):
    data, discovery = split_rows()
    across = {"data": {"rows": toys.cue_rows(80, first=20, seed=2)}, "bos": False}
    keys = {"evidence": {"monitor": {"recall": 0.7, "false_alarms": 0.1}}, "across": across}
    found = toys.gate_of("invariance", planted, {"layer": 0}, data, discovery=discovery, **keys)
    assert [each.status for each in found] == ["pass", "unknown"]


def test_false_alarms_that_rise_weaken_a_monitor():
    checks = (with_given(*counted(48, 2, alarmed, 1000), false_alarms=0.05) for alarmed in (0, 15))
    records = [made.record([made.claim(evidence=[each.to_record()])]) for each in checks]
    (line,) = lines(records)
    assert [each.standing for each in line.cells] == ["held", "weakened"]
