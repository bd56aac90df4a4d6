import itertools

import numpy as np
import pytest

from pytest_ei.analysis import alignment, pairings, worlds


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def pair(rng):
    return worlds.shared_factors(rng, 60)


def debiased_cka(x, y):
    """From the definition of unbiased HSIC: a mean over all distinct quadruples of items."""
    i, j, q, r = np.array(list(itertools.permutations(range(len(x)), 4))).T

    def hsic(k, m):
        return np.mean(k[i, j] * (m[i, j] + m[q, r] - 2 * m[i, q]))

    k, m = x @ x.T, y @ y.T
    return hsic(k, m) / np.sqrt(hsic(k, k) * hsic(m, m))


def test_the_estimate_is_debiased_cka_on_unit_rows(pair):
    x, y = pair.x[:20] + 1, pair.y[:20]
    unit = (side / np.linalg.norm(side, axis=1, keepdims=True) for side in (x, y))
    assert alignment(x, y).estimate == pytest.approx(debiased_cka(*unit))


def test_every_cell_of_the_grid_is_a_recomputed_score(rng, monkeypatch):
    monkeypatch.setattr(pairings, "_CELLS_AT_ONCE", 130)
    x, y = rng.standard_normal((2, 10, 5))
    strata = np.arange(10) % 2
    rows, columns = pairings.grid(strata, 11, rng)
    scores = pairings.cka_scores(pairings.kernel(x), pairings.kernel(y), rows, columns)
    assert scores.shape == (3, 4)
    assert (strata[np.vstack([rows, columns])] == strata).all()
    expected = [[debiased_cka(x[a], y[b]) for b in columns] for a in rows]
    assert scores == pytest.approx(np.array(expected))


def test_the_lead_is_over_the_mean_of_all_pairings_within_strata(rng):
    x, y = (pairings.kernel(side) for side in rng.standard_normal((2, 7, 3)))
    strata = np.array([0, 0, 0, 1, 1, 1, 2])
    halves = itertools.product(itertools.permutations(range(3)), itertools.permutations([3, 4, 5]))
    null = [np.vdot(x, y[np.ix_(p := [*a, *b, 6], p)]) for a, b in halves]
    assert pairings.lead(x, y, strata, np.arange(7)).value == pytest.approx(null[0] - np.mean(null))


@pytest.mark.parametrize("name", worlds.ALIGNED_WORLDS)
def test_shared_factors_pass_on_every_measure(name, rng):
    pair = worlds.ALIGNED_WORLDS[name](rng, 100)
    result = alignment(pair.x, pair.y)
    assert result.status == "pass"
    assert list(result.measures) == ["cka", "svcca", "procrustes"]
    for measure in result.measures.values():
        assert (measure.status, measure.p) == ("pass", 0.001)
        assert f"{measure.score:.3f} (mispaired {measure.null:.3f}" in result.reason


def test_a_rotated_copy_scores_one(pair, rng):
    result = alignment(pair.x, 3 * pair.x @ worlds.rotation(rng, 96))
    assert result.status == "pass"
    assert [each.score for each in result.measures.values()] == pytest.approx([1, 1, 1])


@pytest.mark.parametrize("name", worlds.UNALIGNED_WORLDS)
def test_what_any_two_models_share_fails(name, rng):
    pair = worlds.UNALIGNED_WORLDS[name](rng, 200)
    result = alignment(pair.x, pair.y, groups=pair.groups)
    assert result.status == "fail"
    assert abs(result.lead.value) < 0.03
    assert all(abs(each.score - each.null) < 0.1 for each in result.measures.values())


def test_group_effects_count_unless_the_groups_are_named(rng):
    pair = worlds.shared_groups(rng, 100)
    assert alignment(pair.x, pair.y).status == "pass"
    assert alignment(pair.x, pair.y, groups=pair.groups).measures["cka"].null > 0.8


def test_length_counts_in_pooled_vectors_unless_it_is_given(pair, rng):
    texts = worlds.shared_lengths(rng, 200)
    x, y = ([item[-1] for item in side] for side in (texts.x, texts.y))
    assert alignment(x, y).status == "pass"
    assert alignment(x, y, lengths=[len(item) for item in texts.x]).status == "fail"
    assert alignment(pair.x, pair.y, lengths=rng.integers(4, 30, 60)).status == "pass"


def test_factors_within_groups_pass(pair):
    assert (
        alignment(pair.x, pair.y, groups=["abcdefghij"[i % 10] for i in range(60)]).status == "pass"
    )


def test_the_lead_must_clear_its_bar(pair):
    lead = alignment(pair.x, pair.y).lead.value
    statuses = [alignment(pair.x, pair.y, at_least=bar).status for bar in (0.5, lead, 0.99)]
    assert statuses == ["pass", "unknown", "fail"]


def test_disagreement_is_stated_and_is_no_pass(rng):
    # Every item pairs with one other on both sides: alike in CKA, with no map that carries over.
    twins = np.arange(60) // 2
    x, y = rng.standard_normal((2, 30, 400))[:, twins] + rng.standard_normal((2, 60, 400)) / 3
    result = alignment(x, y, groups=twins // 3)
    assert result.measures["cka"].status == "pass"
    assert result.interval[0] > 0.05
    assert result.status == "unknown"
    assert "disagree" in result.reason


def test_cka_alone_is_no_pass(pair):
    result = alignment(pair.x[:30], pair.y[:30])
    assert (result.status, list(result.measures)) == ("unknown", ["cka"])
    assert "40 are needed" in result.reason


def test_order_copies_and_basis_change_nothing(pair, rng):
    expected = alignment(pair.x, pair.y)
    rows = rng.permutation([*range(60), *range(25)])
    assert alignment(pair.x[rows], pair.y[rows]) == expected
    assert alignment(pair.x @ worlds.rotation(rng, 96), pair.y).reason == expected.reason


def test_tensors_lists_and_short_floats_are_read(pair):
    import torch

    result = alignment(torch.tensor(pair.x).half(), pair.y.tolist())
    assert result.estimate == pytest.approx(alignment(pair.x, pair.y).estimate, abs=1e-3)


def test_tokens_are_pooled_where_their_counts_differ(rng):
    pair = worlds.shared_factors(rng, 60, tokens=9)
    assert "pooled" not in alignment(pair.x, pair.y).reason
    for result in (alignment(pair.x, pair.y[:, :7]), alignment(pair.x, pair.y, pool=True)):
        assert result.status == "pass"
        assert "pooled" in result.reason


UNUSABLE = {
    "19 distinct items": lambda x, y: (x[:19], y[:19]),
    "0 distinct items": lambda x, y: ([], []),
    "6 distinct items": lambda x, y: (np.tile(x[:6], (10, 1)), y),
    "1 distinct item": lambda x, y: (x, np.ones_like(y)),
    "y: values are not finite": lambda x, y: (x, np.where(y > 4, np.nan, y)),
    "x: item 0 has a row of zeros": lambda x, y: (0 * x, y),
    "no token after its first": lambda x, y: (x[:, None], y[:, None]),
    "equally far apart": lambda x, y: (np.eye(60), y),
    "only in their length": lambda x, y: ((x[:, :1] ** 2 * x[0]).astype(np.float32), y),
}


@pytest.mark.parametrize("reason", UNUSABLE)
def test_unusable_data_is_unknown(reason, pair):
    result = alignment(*UNUSABLE[reason](pair.x, pair.y))
    assert (result.status, result.estimate) == ("unknown", None)
    assert reason in result.reason


@pytest.mark.parametrize(("count", "reason"), [(4, "4 groups"), (60, "swapped")])
def test_groups_too_few_or_too_small_are_unknown(count, reason, pair):
    result = alignment(pair.x, pair.y, groups=np.arange(60) % count)
    assert result.status == "unknown"
    assert reason in result.reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": np.ones((59, 8))}, "60 and 59"),
        ({"y": np.ones(60)}, r"y must be .* \[60\]"),
        ({"y": np.ones((60, 5, 8))}, "token axis"),
        ({"x": np.ones((10_001, 2)), "y": np.ones((10_001, 2))}, "limit"),
        ({"lengths": [3]}, "each of 60 items"),
        ({"draws": 18}, "19 or more"),
        ({"at_least": 0}, "at_least"),
    ],
)
def test_a_wrong_argument_is_refused(options, message, pair):
    with pytest.raises(ValueError, match=message):
        alignment(**{"x": pair.x, "y": pair.y} | options)


def test_padding_that_is_not_zero_aligns_nothing(rng):
    alive = (np.arange(24) < rng.integers(6, 24, (60, 1)))[..., None]
    x, y = (np.where(alive, rng.normal(size=(60, 24, 8)), rng.normal(size=8)) for _ in "xy")
    result = alignment(x, y)
    assert (result.status, "padded" in result.reason) == ("unknown", True)
