import math
from collections import Counter

import numpy as np
import pytest

from pytest_ei import analysis
from pytest_ei.analysis import modes, persistence, worlds
from pytest_ei.analysis.held_out import fit_directions, judge_persistence
from pytest_ei.analysis.trajectories import Trajectories, components
from pytest_ei.errors import Unknown
from pytest_ei.stats import Design, Levels


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def slow(rng):
    return worlds.planted(rng, 60, d=16)


@pytest.mark.parametrize("name", worlds.NOISE_WORLDS)
@pytest.mark.parametrize("statistic", ["gap", "rotation"])
def test_noise_does_not_pass(name, statistic, rng):
    assert persistence(worlds.NOISE_WORLDS[name](rng, 100), 2, statistic).status != "pass"


@pytest.mark.parametrize("name", worlds.PLANTED_WORLDS)
def test_a_planted_mode_passes_and_its_subspace_is_found(name, rng):
    world = worlds.PLANTED_WORLDS[name](rng, 400)
    result = persistence(world.x, 2, world.statistic)
    assert result.status == "pass"
    assert result.oscillatory == (world.statistic == "rotation")
    assert result.basis @ result.basis.T == pytest.approx(np.eye(2))
    assert worlds.overlap(result.basis, world.basis) >= 0.99
    slowest = np.vstack([mode.basis for mode in modes(world.x)])[:2]
    assert worlds.overlap(slowest, world.basis) >= 0.99


def test_the_statistics_have_the_values_of_theory(rng):
    # With variance shares of 3/4 and 1/4, in items so long that their means matter little.
    options = {"snr": 3, "modulus": 0.9, "tokens": 1000, "d": 8}
    gap = persistence(worlds.planted(rng, 40, **options).x)
    assert gap.estimate == pytest.approx(0.75 * 0.9 + 0.25 * 0.5 - 0.5, abs=0.02)
    turn = persistence(worlds.planted(rng, 40, frequency=0.125, **options).x, 2, "rotation")
    assert turn.estimate == pytest.approx(0.75 * 0.9 * math.sin(math.pi / 4), abs=0.02)
    assert "lag 4" in turn.reason


@pytest.mark.parametrize("statistic", ["gap", "rotation"])
def test_absence_needs_the_planted_mode_to_be_found(statistic, rng):
    x = worlds.ar1(rng, 400)
    absent = persistence(x, 2, statistic)
    assert (absent.status, absent.planted_found) == ("fail", True)
    assert absent.reason.startswith("structure absent")
    blind = persistence(x, 2, statistic, size=0.02)
    assert (blind.status, blind.planted_found) == ("unknown", False)


def test_too_small_a_rank_is_not_absence(rng):
    x = worlds.planted(rng, 200, rank=4).x
    assert (persistence(x, 2).status, persistence(x, 4).status) == ("unknown", "pass")


def test_a_quiet_mode_beyond_the_leading_components_is_not_absent(rng):
    x = worlds.ar1(rng, 200, rate=np.r_[np.full(254, 0.5), 0.95, 0.95], d=256)
    x[..., 64:] *= 0.1
    assert persistence(x).status == "unknown"


@pytest.mark.parametrize("rate", [0.0, 0.5, 0.95])
def test_a_previous_token_copy_turns_and_is_not_oscillatory(rate, rng):
    result = persistence(worlds.previous_token_copy(rng, 200, rate=rate), 2, "rotation")
    assert result.interval[0] > 0.05
    assert (result.status, result.oscillatory) == ("unknown", False)


def test_white_directions_among_alternating_ones_do_not_persist(rng):
    result = persistence(worlds.ar1(rng, 100, rate=np.r_[0, 0, np.full(6, -0.6)], d=8))
    assert result.interval[0] > 0.05
    assert result.status == "unknown"


def test_templates_pass_only_until_they_are_named(rng):
    groups = np.arange(120) % 6
    own = np.stack([worlds.planted(rng, 1, snr=30).x[0] for _ in range(6)])
    x = worlds.ar1(rng, 120) + own[groups]
    assert persistence(x, 8).status == "pass"
    assert persistence(x, 8, groups=groups).status != "pass"


def test_order_basis_scale_and_copies_change_nothing(slow, rng):
    expected, groups = persistence(slow.x), np.arange(60) % 12
    copied = np.concatenate([slow.x, slow.x[:30], slow.x[:9] * (1 + 1e-6)])
    for x in (rng.permutation(copied), slow.x @ worlds.rotation(rng, 16), slow.x * 1e-6):
        assert persistence(x).interval == pytest.approx(expected.interval)
    order = rng.permutation(60)
    grouped = persistence(slow.x, groups=groups)
    assert grouped.status == "pass"
    assert persistence(slow.x[order], groups=groups[order]).interval == grouped.interval
    assert modes(slow.x[order])[0].eigenvalue == modes(slow.x)[0].eigenvalue


def test_lists_tensors_and_short_floats_are_read(slow):
    import torch

    tensor = torch.tensor(slow.x, requires_grad=True)
    expected = persistence(slow.x)
    for x in (slow.x.tolist(), tensor, list(tensor)):
        assert persistence(x).estimate == expected.estimate
    for x in (slow.x.astype(np.float16), slow.x.astype(np.float32), tensor.bfloat16()):
        assert worlds.overlap(persistence(x).basis, expected.basis) > 0.999


def test_the_input_is_left_as_it_was(slow):
    x = slow.x.copy()
    x.flags.writeable = False
    assert persistence(x).surrogate_p is not None
    assert modes(x)


def test_ragged_items_lose_their_means_exactly(slow, rng):
    lengths = rng.integers(2, 65, 60)
    means = 50 * rng.standard_normal((60, 1, 16)) + 50 * rng.standard_normal((64, 16))
    plain, shifted = (
        [item[:n] for item, n in zip(x, lengths, strict=True)] for x in (slow.x, slow.x + means)
    )
    result = persistence(shifted)
    assert result.status == "pass"
    assert f"{(lengths < 6).sum()} of 60 items had under 6 tokens" in result.reason
    left, right = (Trajectories.of(each).centred().rows for each in (plain, shifted))
    assert left == pytest.approx(right, abs=1e-9)


def spoiled(x, value):
    x = x.copy()
    x[7, 3, 0] = value
    return x


UNUSABLE = {
    "39 distinct items": lambda x: x[:39],
    "10 distinct items": lambda x: np.tile(x[:10], (9, 1, 1)),
    "1 distinct item": np.ones_like,
    "no item of 6 tokens": lambda x: x[:, :5],
    "no item": lambda x: [],
    "not finite in 1 of 60 items, first in item 7": lambda x: spoiled(x, np.nan),
    "not finite": lambda x: spoiled(x, np.inf),
    "nothing varies": lambda x: (x[:, :1] + x[:1]).astype(np.float32),
    "spans 3 directions": lambda x: x[..., :3] @ x[0, :3],
    "padded": lambda x: x * (np.arange(64) < np.arange(20, 80)[:, None])[..., None],
}


@pytest.mark.parametrize("reason", UNUSABLE)
def test_unusable_data_is_unknown(reason, slow):
    x = UNUSABLE[reason](slow.x)
    result = persistence(x)
    assert (result.status, result.estimate, result.surrogate_p) == ("unknown", None, None)
    assert reason in result.reason
    assert modes(x).reason


def test_too_few_groups_are_unknown(slow):
    assert "5 groups; 6 are needed" in persistence(slow.x, groups=np.arange(60) % 5).reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": np.ones((50, 8))}, r"its shape is \[50, 8\]"),
        ({"x": [np.ones((9, 8)), np.ones((9, 7))]}, r"item 1 is \[9, 7\]"),
        ({"x": np.ones((50, 9, 8), dtype=complex)}, "not real numbers"),
        ({"statistic": "top"}, "'gap' or 'rotation'"),
        ({"rank": 0}, "rank"),
        ({"rank": 3, "statistic": "rotation"}, "even"),
        ({"groups": [1, 2]}, "each of 60 items"),
        ({"margin": 0}, "margin"),
        ({"size": -1}, "size"),
        ({"alpha": 0.9}, "alpha"),
    ],
)
def test_a_wrong_argument_is_refused(options, message, slow):
    with pytest.raises(ValueError, match=message):
        persistence(**{"x": slow.x} | options)


def test_a_callers_own_split_is_scored_row_by_row(slow):
    train, test = slow.x[:30], slow.x[[*range(30, 60), 30]]
    directions = fit_directions(train, 2, "gap")
    result = judge_persistence(train, test, Design.independent(31), levels=Levels())
    assert result.status == "pass"
    assert result.values == pytest.approx(directions.score(test))
    assert result.values == pytest.approx(directions.score(test[::-1])[::-1])
    assert result.estimate == pytest.approx(result.values[:30].mean())
    with pytest.raises(Unknown, match="under 6 tokens"):
        directions.score(test[:, :4])


def test_items_are_never_fitted_and_tested(rng):
    x = worlds.ar1(rng, 40)
    assert judge_persistence(x, x).status == "unknown"
    assert judge_persistence(x, x[:20]).estimate == judge_persistence(x[20:], x[:20]).estimate


def test_the_textbook_test_passes_noise_and_decides_nothing(rng):
    result = persistence(worlds.first_token_outlier(rng, 40))
    assert result.surrogate_p <= 0.05
    assert result.status != "pass"
    with pytest.raises(ValueError, match="no power"):
        analysis.surrogate_p(worlds.ar1(rng, 4), phases="common")


def test_surrogates_of_white_noise_are_like_it():
    draws = (np.random.default_rng(seed).standard_normal((20, 16, 4)) for seed in range(40))
    assert Counter(analysis.surrogate_p(x, draws=19) <= 0.05 for x in draws)[True] <= 6


def test_modes_have_the_planted_rates_and_energy(rng):
    wave = worlds.planted(rng, 400, snr=8, frequency=0.1, rotated=False, d=16).x
    wave[..., 2] += 3 * worlds.ar1(rng, 400, rate=0.8, d=1)[..., 0]
    turning, decaying = modes(worlds.ragged(rng, wave, shortest=32))
    assert (len(turning.basis), len(decaying.basis)) == (2, 1)
    assert (turning.frequency, decaying.frequency) == pytest.approx((0.1, 0), abs=0.002)
    assert (turning.modulus, decaying.modulus) == pytest.approx((0.95, 0.8), abs=0.015)
    assert turning.modulus**turning.half_life == pytest.approx(0.5)
    assert turning.energy == pytest.approx(18 / 41, abs=0.05)


def test_a_modes_basis_is_its_pattern_where_modes_are_not_orthogonal(rng):
    patterns = np.array([[1.0, 0, 0], [0.8, 0.6, 0]])
    found = modes(worlds.ar1(rng, 200, rate=[0.9, 0.3], d=2) @ patterns, floor=False)
    for mode, pattern in zip(found, patterns, strict=True):
        assert worlds.overlap(mode.basis, pattern[None]) > 0.999


@pytest.mark.parametrize("rate", [0.0, 0.5, 0.9])
def test_noise_has_no_modes_above_its_floor(rate, rng):
    x = worlds.ar1(rng, 100, rate=rate)
    assert modes(x) == []
    assert sum(len(mode.basis) for mode in modes(x, rank=6, floor=False)) == 6


@pytest.mark.parametrize("shape", [(300, 40), (40, 300), (300, 110)])
def test_components_agree_with_a_full_svd(shape, rng, monkeypatch):
    monkeypatch.setattr("pytest_ei.analysis.trajectories._EXACT_UP_TO", 100)
    rows = rng.standard_normal(shape)
    rows[:, :3] *= [30, 20, 10]
    _, lengths, axes = np.linalg.svd(rows, full_matrices=False)
    found = components(rows, 0.0, 3)
    assert found.variances == pytest.approx(lengths[:3] ** 2 / len(rows))
    assert worlds.overlap(found.axes, axes[:3]) == pytest.approx(1)


@pytest.mark.parametrize("side", [1, -1])
def test_padding_that_is_not_zero_is_no_slow_mode(side):
    rng = np.random.default_rng(0)
    alive = (np.arange(64) < rng.integers(12, 64, (100, 1)))[:, ::side, None]
    result = persistence(np.where(alive, worlds.ar1(rng, 100), rng.normal(size=64)))
    assert (result.status, "padded" in result.reason) == ("unknown", True)


def test_a_state_that_is_held_for_a_while_is_not_taken_for_padding():
    x = np.repeat(worlds.planted(np.random.default_rng(0), 100, tokens=32, d=8).x, 3, axis=1)
    assert persistence(x).status == "pass"
