"""Modes as targets, `persists` and `aligns`, on sources whose structure is planted."""

import numpy as np
import pytest
import torch
import toys

import pytest_ei as ei
from pytest_ei.analysis import worlds
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.toys.synthetic import SITE, Convolutional, Recurrent, synthetic_rows

ROWS = synthetic_rows(120)
SLOW = ei.Mode("slow", site=SITE)


def observed(source, evidence, target=SLOW, rows=ROWS, **keys):
    if isinstance(source, Recurrent):
        keys.setdefault("ladder", {"untrained": Recurrent(9, has_mode=False)})
    return toys.observe(ei.Model(source), target, rows, evidence, metric=None, **keys)


def on_arrays(x, evidence="persists", target=SLOW, **keys):
    return observed(ei.Stored(state=x), {evidence: keys}, target, list(range(len(x))))


def target_basis(source, target):
    claim = ei.Claim("A claim", model=ei.Model(source), target=target, data=ROWS)
    return Setup.of(toys.study_of(claim)).parts[0].basis.numpy()


def test_a_mode_is_the_planted_subspace():
    planted = Recurrent().axes[:2]
    assert np.square(target_basis(Recurrent(), SLOW) @ planted.T).sum() / 2 > 0.98
    slowest = target_basis(Recurrent(), ei.Mode(1, site=SITE))
    assert np.square(slowest @ planted.T).sum() / len(slowest) > 0.98


@pytest.mark.slow
def test_a_planted_mode_persists_and_its_spectrum_is_recorded():
    found = observed(Recurrent(), ei.Persists(), rows=synthetic_rows(400))
    assert found.status == "pass"
    assert found.details["modes"][0]["half_life"] == pytest.approx(-1 / np.log2(0.95), rel=0.5)


def test_a_network_with_no_untrained_copy_is_not_shown_to_persist():
    found = observed(Recurrent(), ei.Persists(), ladder={})
    assert (found.status, found.crashed) == ("unknown", False)
    assert (
        observed(Recurrent(), ei.Persists(), ladder={"untrained": Recurrent()}).status == "unknown"
    )


def test_absence_of_persistence_needs_a_planted_mode_to_be_found():
    def status(x):
        return on_arrays(x, target=ei.Layer(SITE), at_most=0.05).status

    rows = synthetic_rows(400)
    x, noise = (Recurrent(has_mode=m).trajectory(rows, SITE) for m in (True, False))
    as_slow_as_each_other = np.random.default_rng(0).normal(size=(400, 32, 6)).cumsum(axis=1)
    assert list(map(status, [noise, x, as_slow_as_each_other])) == ["pass", "fail", "unknown"]


def test_copies_of_an_array_stay_on_one_side_of_the_split():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(100, 2, 200)), rng.integers(2, size=100)
    rows = [{"prompt": i, "label": labels[i % 100]} for i in range(400)]
    fitted = ei.Direction(SITE, direction={"fit": "mean_difference"})
    source = ei.Stored(state=np.tile(x, (4, 1, 1)))
    assert observed(source, ei.Contrast("label", auroc=0.8), fitted, rows).status == "fail"


def test_padding_that_is_declared_is_left_out():
    x, lengths = Recurrent().trajectory(ROWS, SITE), 20 + np.arange(len(ROWS)) % 12
    padded = np.where(np.arange(32)[:, None] < lengths[:, None, None], x, np.nan)
    source = ei.Stored(lengths, state=padded)
    assert observed(source, ei.Persists(), rows=list(range(len(x)))).status == "pass"


def test_autocorrelated_noise_does_not_persist():
    found = observed(Recurrent(has_mode=False), ei.Persists(), rows=synthetic_rows(400))
    assert (found.status, found.reason[:16]) == ("fail", "structure absent")


def test_a_mode_that_an_untrained_copy_also_holds_fails():
    ladder = {"untrained": ei.Model(Recurrent(seed=5))}
    found = observed(Recurrent(), ei.Persists(), ladder=ladder)
    assert found.status == "fail"
    assert found.details["untrained"] == pytest.approx([found.estimate], abs=1e-3)


@pytest.mark.slow
def test_a_random_transformer_does_not_beat_its_untrained_copies():
    rows = np.random.default_rng(0).integers(2, 100, size=(80, 20)).tolist()
    target = ei.Mode("slow", site="blocks.1.hook_resid_post")
    found = toys.observe(toys.in_memory(toys.random_model()), target, rows, ei.Persists())
    assert found.status != "pass"
    assert not found.crashed


def test_a_subspace_beside_the_mode_is_not_credited_with_it():
    source = Recurrent()
    inside, beside = (ei.Direction(SITE, direction=source.axes[n : n + 2]) for n in (0, 2))
    assert observed(source, ei.Persists(), inside).status == "pass"
    assert observed(source, ei.Persists(), beside).status == "unknown"


@pytest.mark.parametrize("fault", ["few", "copies", "nan"])
def test_persistence_without_evidence_is_unknown(fault):
    x = Recurrent().trajectory(ROWS, SITE)
    x = {"few": x[:20], "copies": np.repeat(x[:10], 12, axis=0), "nan": x}[fault]
    if fault == "nan":
        x[::7, 5, 0] = np.nan
    found = on_arrays(x)
    assert (found.status, found.crashed) == ("unknown", False)


def test_an_oscillation_is_found_and_a_previous_token_copy_is_not():
    rng, target = np.random.default_rng(0), ei.Mode("oscillating", site=SITE)
    turning = next(
        world.x
        for make in worlds.PLANTED_WORLDS.values()
        if (world := make(rng, 80)).statistic == "rotation"
    )
    assert on_arrays(turning, target=target).status == "pass"
    assert on_arrays(worlds.previous_token_copy(rng, 80), target=target).status != "pass"


def test_a_margin_that_noise_could_clear_is_refused():
    with pytest.raises(ei.ClaimError, match="at_least"):
        ei.Persists(at_least=0.01)


def test_a_rival_site_must_persist_less():
    x, noise = (Recurrent(has_mode=m).trajectory(ROWS, SITE) for m in (True, False))
    rival = {"any site": {"persists": {}, "target": {"mode": "slow", "site": "other"}}}

    def lead(other):
        model = ei.Model(ei.Stored(state=x, other=other))
        keys = {"evidence": ei.Persists(), "rivals": rival, "metric": None}
        return toys.gate_of("evidence", model, SLOW, list(range(len(x))), **keys)[1].status

    assert (lead(noise), lead(2 * x)) == ("pass", "fail")


def test_a_rival_site_must_align_less():
    x, noise = (Recurrent(has_mode=m).trajectory(ROWS, SITE) for m in (True, False))
    model, other = ei.Model(ei.Stored(state=x, other=noise)), ei.Model(ei.Stored(state=2 * x))
    rival = {"noise": {"aligns": {"target": {"layer": SITE}}, "target": {"layer": "other"}}}
    keys = {"evidence": ei.Aligns(other, at_least=0.5), "rivals": rival, "metric": None}
    found = toys.gate_of("evidence", model, ei.Layer(SITE), list(range(len(x))), **keys)
    assert found[1].status == "pass", found[1].reason


def test_the_shared_mode_aligns_across_architectures():
    found = observed(Recurrent(), ei.Aligns(ei.Model(Convolutional(4)), at_least=0.5))
    assert found.status == "pass"
    assert set(found.details["measures"]) == {"cka", "svcca", "procrustes"}
    assert found.details["measures"]["cka"]["null"] == pytest.approx(0, abs=0.02)


def test_unrelated_activations_do_not_align():
    x, y = np.random.default_rng(0).normal(size=(2, 120, 6, 10))
    found = on_arrays(x, "aligns", ei.Layer(SITE), model=ei.Model(ei.Stored(state=y)), at_least=0.2)
    assert found.status == "fail"


def test_alignment_with_itself_or_by_index_is_unknown():
    assert observed(Recurrent(), ei.Aligns(at_least=0.5)).status == "unknown"
    fixed = ei.Coordinates(SITE, coordinates=[0, 1])
    found = observed(Recurrent(), ei.Aligns(ei.Model(Recurrent(1)), at_least=0.5), fixed)
    assert (found.status, found.crashed) == ("unknown", False)


def test_layers_of_a_transformer_align(planted):
    aligns = ei.Aligns(target=ei.Layer(1), at_least=0.3)
    found = toys.observe(planted, ei.Layer(0, at="all"), toys.cue_rows(), aligns)
    assert found.status == "pass"


def test_sides_that_share_only_their_lengths_do_not_align():
    for seed in range(3):
        world = worlds.shared_lengths(np.random.default_rng(seed), 100)
        other = ei.Model(ei.Stored(state=world.y))
        found = on_arrays(world.x, "aligns", ei.Layer(SITE, at="all"), model=other, at_least=0.05)
        assert (found.status == "pass", found.crashed) == (False, False)


@pytest.mark.parametrize("frequency", [0, 0.125])
def test_loud_noise_is_not_credited_with_the_mode_beside_it(frequency):
    rng = np.random.default_rng(0)
    x = worlds.planted(rng, 120, rotated=False, d=16, tokens=32, frequency=frequency).x
    x[..., 2] = 3000 * rng.normal(size=x.shape[:2])
    loud = ei.Direction(SITE, direction=np.eye(16)[2])
    found = on_arrays(x, target=loud, rank=2, statistic="rotation" if frequency else "gap")
    assert (found.status, found.estimate > 0.1) == ("unknown", True)


def test_a_mode_that_was_missed_for_want_of_power_is_not_refuted_by_its_lead():
    rng = np.random.default_rng(0)
    x, noise = worlds.planted(rng, 300, tokens=16).x, worlds.ar1(rng, 300, tokens=16)
    keys = {"ladder": {"untrained": ei.Stored(state=noise)}, "discovery": {"rows": [0, 1, 2]}}
    found = observed(ei.Stored(state=x), ei.Persists(), ei.Layer(SITE), [*range(3, 300)], **keys)
    assert (found.status, "missed too" in found.reason) == ("unknown", True)


@pytest.mark.slow
def test_neurons_picked_from_a_random_transformer_do_not_beat_its_untrained_copies():
    network, rows = toys.random_model(seed=7), np.random.default_rng(0).integers(2, 100, (600, 30))
    seen = []
    with network.transformer.h[2].mlp.act.register_forward_hook(lambda *io: seen.append(io[2])):
        network(torch.tensor(rows))
    x = seen[0].detach().numpy()[:, 1:]
    x = x - x.mean(0) - x.mean(1, keepdims=True) + x.mean((0, 1))
    order = np.argsort((x[:, 1:] * x[:, :-1]).mean((0, 1)) / x.var((0, 1)))
    picked = ei.Neurons(*(f"L2N{index}" for index in order[[0, 1, -2, -1]]))
    found = toys.observe(toys.in_memory(network, bos=False), picked, rows.tolist(), ei.Persists())
    assert (found.status == "pass", found.estimate > 0.07) == (False, True)


def test_persistence_refutes_its_absence_only_at_the_corrected_level():
    x = Recurrent().trajectory(ROWS, SITE)
    check = ei.Persists(at_most=on_arrays(x).interval[0] - 1e-3)

    def status(checks):
        model, keys = ei.Model(ei.Stored(state=x)), {"evidence": [check] * checks, "metric": None}
        return toys.gate_of("evidence", model, SLOW, list(range(len(x))), **keys)[0].status

    assert (status(1), status(3)) == ("fail", "unknown")


def test_a_site_under_another_name_is_no_evidence_of_alignment(planted):
    aligns = ei.Aligns(target=ei.Layer("blocks.1.hook_resid_pre", at="all"), at_least=0.3)
    found = toys.observe(planted, ei.Layer(0, at="all"), toys.cue_rows(), aligns)
    assert (found.status, found.reason) == ("unknown", "both sides are the same")


@pytest.mark.parametrize("bar", ["at_least", "at_most"])
def test_groups_that_hold_most_of_the_variance_do_not_make_a_turned_copy_unlike(bar):
    rng = np.random.default_rng(0)
    world = worlds.shared_groups(rng, 100)
    x, turned = (ei.Stored(state=s[:, None]) for s in (world.x, world.x @ worlds.rotation(rng, 96)))
    rows = {"rows": [{"prompt": i, "set": int(g)} for i, g in enumerate(world.groups)]}
    aligns = ei.Aligns(ei.Model(turned), **{bar: 0.5})
    found = observed(x, aligns, ei.Layer(SITE), rows | {"unit": "set"})
    assert (found.status, found.crashed) == ("unknown", False)


def test_token_ids_are_not_compared_across_vocabularies(planted, monkeypatch):
    rows = [toys.ids(row["prompt"]) for row in toys.cue_rows(200)]
    network = toys.planted_model()
    network.transformer.wte.weight.data[2:] = network.transformer.wte.weight.data[2:].roll(37, 0)
    monkeypatch.setattr(toys, "WORDS", [*toys.WORDS[:2], *np.roll(toys.WORDS[2:], 37).tolist()])
    aligns = ei.Aligns(toys.in_memory(network), at_least=0.8)
    as_text = toys.observe(planted, ei.Layer(0, at="all"), toys.cue_rows(200), aligns)
    as_ids = toys.observe(planted, ei.Layer(0, at="all"), rows, aligns)
    assert (as_text.status, as_ids.status, as_ids.crashed) == ("pass", "unknown", False)


def test_alignment_can_pass_at_a_small_alpha():
    aligns = ei.Aligns(ei.Model(Convolutional(4)), at_least=0.5)
    assert observed(Recurrent(), aligns, alpha=0.0005).status == "pass"
