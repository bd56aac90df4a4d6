import itertools
import math

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from pytest_ei import Unknown, stats
from pytest_ei.stats import Design, Levels, classify

LEVELS = Levels()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def at_most_alpha(hits, trials):
    return scipy.stats.binomtest(int(hits), trials, 0.05, alternative="greater").pvalue > 0.01


def test_grouped_interval_is_t_on_unit_means(rng):
    values, units = rng.normal(size=45), rng.integers(6, size=45)
    means = [values[units == unit].mean() for unit in range(6)]
    expected = scipy.stats.ttest_1samp(means, 0).confidence_interval(0.9)
    assert stats.mean(values, Design(range(45), units)).interval(0.05) == pytest.approx(expected)


def test_ungrouped_interval_widens_t_on_the_skewed_side(rng):
    values = rng.lognormal(size=30)
    low, high = stats.mean(values).interval(0.05)
    student = scipy.stats.ttest_1samp(values, 0).confidence_interval(0.9)
    assert low == pytest.approx(student.low)
    assert high > student.high


def test_template_effects_do_not_pass_a_false_claim(rng):
    design = Design(range(48), np.repeat(range(6), 8))
    worlds = (1 + np.repeat(rng.normal(size=6), 8) + rng.normal(0, 0.5, 48) for _ in range(1000))
    passes = sum(stats.exceeds(stats.mean(x, design), 1, LEVELS) == "pass" for x in worlds)
    assert passes > 0
    assert at_most_alpha(passes, 1000)


def test_bca_resamples_whole_groups(rng):
    values, units = np.repeat(rng.normal(size=12), 5), np.repeat(range(12), 5)
    expected = scipy.stats.bootstrap((values[::5],), np.mean, confidence_level=0.9, rng=rng)
    found = stats.mean(values, Design(range(60), units), method="bca").interval(0.05)
    assert found == pytest.approx(expected.confidence_interval, abs=0.05)


def test_sign_flip_interval_inverts_the_test(rng):
    values = rng.normal(1, size=12)
    low, _ = stats.mean(values, method="sign_flip").interval(0.05)
    flips = np.array(list(itertools.product([1, -1], repeat=12)))
    exact = ((flips * (values - low)).mean(1) >= (values - low).mean() - 1e-12).mean()
    assert stats.sign_flip_test(values - low) == pytest.approx(exact, abs=1e-3)
    assert exact == pytest.approx(0.05, abs=0.01)


def test_fieller_bounds_are_where_the_paired_t_test_turns(rng):
    bottom = rng.normal(3, size=30)
    top = 0.4 * bottom + rng.normal(size=30)
    estimate = stats.ratio(top, bottom)
    assert estimate.value == pytest.approx(top.mean() / bottom.mean())
    for end in estimate.interval(0.05):
        assert scipy.stats.ttest_1samp(top - end * bottom, 0).pvalue == pytest.approx(0.1)


def test_a_ratio_over_what_may_be_zero_is_unknown(rng):
    estimate = stats.ratio(rng.normal(5, size=30), np.tile([-1.0, 1.1], 15))
    assert stats.exceeds(estimate, 0.5, LEVELS) == "unknown"


@pytest.mark.parametrize(
    ("centre", "verdict"), [(2, "pass"), (0, "fail"), (1, "unknown"), (-2, "fail")]
)
def test_changes(centre, verdict):
    assert stats.exceeds(stats.mean(centre + np.linspace(-1, 1, 30)), 1, LEVELS) == verdict


@pytest.mark.parametrize(
    ("size", "count", "verdict"),
    [(0.1, 60, "pass"), (0.1, 59, "unknown"), (3, 60, "fail"), (3, 20, "fail"), (1, 60, "unknown")],
)
def test_stays_is_judged_on_absolute_change(size, count, verdict):
    changes = size * np.linspace(0.5, 1.5, count) * np.resize([1, -1], count)
    assert stats.equivalent(changes, 1, LEVELS)[0] == verdict


def test_a_failure_among_many_checks_needs_more_evidence():
    estimate = stats.mean(0.78 + np.linspace(-1, 1, 30))
    assert stats.exceeds(estimate, 1, Levels(checks=1)) == "fail"
    assert stats.exceeds(estimate, 1, Levels(checks=8)) == "unknown"


@pytest.mark.parametrize("method", ["t", "bca", "sign_flip"])
def test_case_11_equal_effects(method):
    assert stats.mean([0.1] * 35, method=method).interval(0.05) == pytest.approx((0.1, 0.1))


def test_case_11_tied_controls(rng):
    rank = stats.rank_among(0.7, 0.7 + 1e-15 * rng.normal(size=199), 199, LEVELS)
    assert (rank.p, rank.status) == (1, "fail")


@pytest.mark.parametrize(
    ("null", "p", "verdict"),
    [
        ([0] * 199, 1 / 200, "pass"),
        ([0] * 190 + [2] * 9, 10 / 200, "pass"),
        ([0] * 189 + [2] * 10, 11 / 200, "unknown"),
        ([0, 2] * 99 + [0], 11 / 21, "fail"),
        ([0] * 198 + [math.nan], 2 / 200, "unknown"),
        ([0] * 100, 1 / 101, "unknown"),
    ],
)
def test_rank_among_controls(null, p, verdict):
    rank = stats.rank_among(1, null, 199, LEVELS)
    assert (rank.p, rank.status) == (pytest.approx(p), verdict)


def test_stopping_early_keeps_false_passes_at_alpha(rng):
    draws = rng.normal(size=(2000, 200))
    passes = sum(stats.rank_among(x[0], x[1:], 199, LEVELS).status == "pass" for x in draws)
    assert passes == sum((x[1:] >= x[0]).sum() <= 9 for x in draws)


def rank_of_first(effects, taken, rng):
    """The first units as a set, among 39 sets of the others."""
    sets = rng.permuted(np.tile(effects[taken:], (39, 1)), axis=1)[:, :taken].sum(axis=1)
    pools = [(range(taken, len(effects)), taken)]
    return stats.rank_among(effects[:taken].sum(), sets, 39, LEVELS, pools=pools)


@pytest.mark.parametrize(("taken", "units"), [(2, 12), (4, 12), (8, 24), (11, 24)])
def test_an_ordinary_set_of_skewed_units_passes_at_most_alpha(taken, units, rng):
    ranks = [rank_of_first(x, taken, rng) for x in rng.exponential(size=(1000, units))]
    assert at_most_alpha(sum(rank.status == "pass" for rank in ranks), 1000)


@pytest.mark.parametrize(("each", "verdict"), [(4, "pass"), (2.1, "unknown"), (1, "fail")])
def test_a_set_that_skew_could_explain_is_neither_passed_nor_refuted(each, verdict, rng):
    rank = rank_of_first(np.array([*[each] * 4, *np.linspace(0, 2, 8)]), 4, rng)
    assert (rank.status, bool(rank.too_near)) == (verdict, verdict == "unknown")


@pytest.mark.parametrize("test", [stats.mean, stats.sign_flip_test])
def test_non_finite_values_reach_no_test(test):
    with pytest.raises(Unknown, match="2 of 30 values"):
        test([1.0, math.nan, math.inf] + [2.0] * 27)


def test_false_discovery_counts_a_missing_test():
    assert stats.false_discovery([0.01, 0.04, math.nan, 0.03]) == pytest.approx(
        [0.04, 0.16 / 3, 1, 0.16 / 3]
    )


def test_max_statistic_holds_a_sweep_to_alpha(rng):
    sweeps = rng.normal(size=(500, 100, 30))
    assert at_most_alpha(sum(stats.max_statistic(x[0], x[1:]).min() <= 0.05 for x in sweeps), 500)
    assert stats.max_statistic([9, 0], sweeps[0, 1:]).tolist() == [0.01, 1]


@given(st.lists(st.sets(st.sampled_from("abcdefghijklmnop"), min_size=1, max_size=2), min_size=1))
def test_splits_keep_linked_rows_together_in_any_order(ties):
    sides = stats.split(ties, [1, 1, 2])
    for (one, a), (other, b) in itertools.combinations(zip(ties, sides, strict=True), 2):
        assert a == b or not one & other
    assert stats.split(ties[::-1], [1, 1, 2]).tolist() == sides[::-1].tolist()


def test_splits_take_their_shares():
    assert np.bincount(stats.split([{str(i)} for i in range(40)], [1, 3])).tolist() == [10, 30]


def test_class_balanced_values_average_to_sklearn_scores(rng):
    labels, design = (rng.random(80) < 0.2).astype(int), Design.independent(80)
    scores = np.round(rng.normal(labels), 1)
    correct = ((scores > 0.5) == labels).astype(float)
    assert classify.class_balanced(correct, labels, design).mean() == pytest.approx(
        balanced_accuracy_score(labels, scores > 0.5)
    )
    placed = classify.placements(
        scores[labels == 1], scores[labels == 0], np.ones((labels == 0).sum())
    )
    assert placed.mean() == pytest.approx(roc_auc_score(labels, scores))


def test_a_perfect_score_on_few_items_is_not_certain():
    low, _ = classify.share(np.ones(20), Design.independent(20), items=20).interval(0.05)
    assert low == pytest.approx(scipy.stats.binomtest(20, 20).proportion_ci(0.9, "wilson").low)


def test_labels_that_follow_groups_are_shuffled_as_groups():
    labels, units = np.repeat([0, 1, 0, 1], 10), np.repeat(range(4), 10)
    _, draws = classify.shuffled_accuracies(labels, labels, Design(range(40), units))
    assert set(itertools.islice(draws, 100)) == {0, 0.5, 1}
