"""Whether a target is special, in linear networks whose heads have known gains."""

import numpy as np
import pytest
import toys
from scipy.stats import beta
from toys import SIGNAL, cue_rows, predict

import pytest_ei as ei
from pytest_ei.runtime.engine.evaluation import ModelEngine
from pytest_ei.runtime.toys.planted import Heads, linear_model

HEADS, ITEMS, FIRST_ITEM = 12, 64, 3
ROWS = [{"prompt": [FIRST_ITEM + item], "answer": 2, "foil": 1} for item in range(ITEMS)]
SITE = "blocks.0.hook_resid_post"


@pytest.fixture
def network(tmp_path):
    """Four layers. Removing a head lowers the metric by its gain times its loudness."""

    def build(gains, loudness=(), inputs=1):
        count, rng = 4 * HEADS, np.random.default_rng(0)
        gain, loud = 0.1 * rng.uniform(0.5, 1, count), np.ones(count)
        gain[list(gains)], loud[list(loudness)] = list(gains.values()), 10
        axes = np.eye(5 * HEADS)
        writes, source = axes[:count], axes[count]
        sizes = np.broadcast_to(inputs * rng.normal(1, 0.01, ITEMS), ITEMS)
        states = np.vstack([np.zeros((FIRST_ITEM, len(axes))), sizes[:, None] * source])
        reads = np.tile(2 * source, (HEADS, 1))
        layers = [Heads(reads, each) for each in np.split(writes * loud[:, None], 4)]
        return linear_model(tmp_path, states, layers, np.vstack([0 * axes[:2], gain @ writes]))

    return build


def ablated(model, *heads, **keys):
    target = ei.Heads([divmod(head, HEADS) for head in heads])
    return predict(model, target, ROWS, ei.Ablate("zero", **keys or {"drops": 0.01}))


@pytest.mark.slow
def test_a_head_passes_beside_a_stronger_one_in_its_layer(network):
    found = ablated(network({0: 1, 1: 3}), 0)
    controls = found.details["controls"]
    assert (found.status, controls["as_strong"], controls["draws"]) == ("pass", 1, 47)
    assert (controls["p"], max(controls["strengths"])) == pytest.approx((2 / 48, 3), rel=0.01)


@pytest.mark.slow
def test_controls_never_refute(network):
    model = network({0: 0.04})
    real, false = ablated(model, 0), ablated(model, 0, drops=0.5)
    assert (real.status, "not shown to be special" in real.reason) == ("unknown", True)
    assert (false.status, "controls" in false.details) == ("fail", False)


def test_a_merely_loud_head_is_not_special(network):
    found = ablated(network({0: 0.07}, loudness=[0]), 0)
    assert (found.status, found.estimate) == ("unknown", pytest.approx(-0.7, rel=0.01))


@pytest.mark.slow
def test_a_set_is_told_which_member_carries_it(network):
    found = ablated(network({0: 0.05, 1: 0.05, 4: 4.9}), 0, 1, 4)
    assert (found.status, found.details["carried_by"]) == ("unknown", ["L0H4"])
    assert found.details["adds"] == pytest.approx({"L0H4": 0.98, "L0H0": 0.01, "L0H1": 0.01}, 0.01)


def test_a_set_of_strong_heads_is_not_matched_by_its_best_among_quiet_ones(network):
    """Its first head alone does more for the size of its edit than all three together."""
    found = ablated(network({0: 3, 1: 0.5, 2: 0.5}, loudness=[0, 1, 2]), 0, 1, 2)
    controls = found.details["controls"]
    assert controls["as_strong"] > 0
    assert (found.status, controls["by_members"]) == ("pass", {"draws": 219, "as_strong": 0})


@pytest.mark.slow
def test_more_controls_do_not_widen_the_pool(network):
    found = ablated(network({0: 0.05, 1: 0.05, 4: 4.9}), 0, 1, 4, drops=0.01, controls=999)
    assert found.status == "unknown"
    assert found.details["controls"]["pool"] == "sets of 3 heads from layer 0"


@pytest.mark.slow
@pytest.mark.parametrize(("keys", "passes"), [({}, 39), ({"controls": 199}, 199)])
def test_only_the_default_stops_on_a_clear_pass(network, monkeypatch, keys, passes):
    model, edited = network({0: 1, 1: 1, 2: 1}), []
    values = ModelEngine.values

    def counting(engine, conditions):
        edited.extend(filter(None, conditions))
        return values(engine, conditions)

    monkeypatch.setattr(ModelEngine, "values", counting)
    found = ablated(model, 0, 1, 2, drops=1, **keys)
    assert (found.status, found.details["controls"]["draws"]) == ("pass", passes)
    assert len(edited) == passes + len(found.details["adds"])


@pytest.mark.parametrize("movers", [0, 1])
def test_no_change_asserts_a_bound_on_the_share_that_moves(network, movers):
    inputs = np.where(np.arange(ITEMS) < movers, 50, 1 + np.arange(ITEMS) / 2)
    found = ablated(network({0: 0.1}, inputs=inputs), 0, within=4)
    bound = beta.ppf(0.95, movers + 1, ITEMS - movers)
    assert (found.status, "on these items" in found.reason) == ("pass", True)
    wanted = {"count": movers, "of": ITEMS, "noun": "items", "at_most": pytest.approx(bound)}
    assert found.details["moved"] == wanted


def fitted(planted, **rule):
    target = ei.Direction(SITE, direction={"fit": "mean_difference", **rule})
    discovery = [row | {"twin": row["label"]} for row in cue_rows(48, seed=7)]
    return predict(planted, target, cue_rows(), ei.Ablate(drops=0.001), discovery=discovery)


def test_a_true_direction_beats_its_placebos_in_a_quarter_of_the_passes(planted):
    found = fitted(planted, placebos="coin")
    assert found.status == "pass", found.reason
    assert found.details["controls"]["draws"] + found.details["placebos"]["draws"] <= 199 / 4
    assert found.details["unrelated"]["`coin`"] > 0


def test_a_direction_that_an_unrelated_contrast_matches_is_not_special(planted):
    found = fitted(planted, placebos="twin")
    assert (found.status, "`twin`" in found.next_step) == ("unknown", True)


def test_a_fit_to_a_coin_is_matched_by_its_placebos(planted):
    """By chance it leans towards the one direction that matters, and has a large effect."""
    found = fitted(planted, label="coin")
    assert found.estimate < -0.1
    assert (found.status, found.details["placebos"]["as_strong"] > 0) == ("unknown", True)


def test_a_given_direction_must_beat_the_same_edit_of_others(planted):
    found = predict(planted, ei.Direction(SITE, direction=SIGNAL), cue_rows(), ei.Ablate(drops=1))
    assert (found.status, found.details["placebos"]["draws"]) == ("pass", 24)


@pytest.mark.slow
def test_random_directions_seldom_pass_where_each_item_has_its_own_answer(tmp_path):
    """An item's state is its answer's readout, so removing any direction lowers the metric."""
    rng, axes = np.random.default_rng(0), np.eye(ITEMS + HEADS - ITEMS % HEADS)
    states = np.vstack([0 * axes[:FIRST_ITEM], axes[:ITEMS]])
    idle = Heads(0 * axes[:HEADS], 0 * axes[:HEADS])
    model = linear_model(tmp_path, states, [idle, idle], states)
    rows = [row | {"answer": row["prompt"][0]} for row in ROWS]
    vectors = rng.normal(size=(20, ITEMS)) @ (axes[:ITEMS] - axes[:ITEMS].mean(0))
    found = [
        predict(model, ei.Direction(SITE, direction=each), rows, ei.Ablate(drops=1e-4))
        for each in vectors
    ]
    assert sum(each.details["controls"]["as_strong"] == 0 for each in found) > 15
    assert sum(each.status == "pass" for each in found) <= 3


def test_a_silent_latent_that_is_steered_is_ranked_among_silent_ones(planted, tmp_path):
    toys.exact_dictionary(tmp_path / "sae")
    target = ei.Latents(0, dictionary=str(tmp_path / "sae"))
    without_cue = [row for row in cue_rows() if not row["label"]]
    found = predict(planted, target, without_cue, ei.Steer(doses=[1, 2, 4], drops=0.5))
    assert found.status == "pass", found.reason


def test_placebos_need_a_fit_to_labels():
    with pytest.raises(ei.ClaimError, match="`placebos` are for"):
        ei.Fit(fit="principal", placebos="coin")


def test_a_directions_cosine_with_the_readout_is_reported(planted):
    weights = toys.planted_model().lm_head.weight.detach()
    readout = weights[toys.ids("yes")[0]] - weights[toys.ids("no")[0]]
    found = predict(planted, ei.Direction(SITE, direction=SIGNAL), cue_rows(), ei.Ablate(drops=1))
    cosine = readout @ SIGNAL / readout.norm() / SIGNAL.norm()
    assert found.details["readout_cosine"] == pytest.approx(float(cosine), abs=1e-5)
