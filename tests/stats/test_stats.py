import itertools
import math

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from pytest_ei import Unknown, stats
from pytest_ei.stats import Design, Levels, classify, resampling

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
def test_a_mean_is_judged_against_its_bar(centre, verdict):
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
def test_equal_effects_have_an_interval_of_no_width(method):
    assert stats.mean([0.1] * 35, method=method).interval(0.05) == pytest.approx((0.1, 0.1))


def test_controls_that_tie_with_the_target_count_against_it(rng):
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


@pytest.mark.parametrize(("planned", "look", "size"), [(199, 39, 0.048), (143, 39, 0.045)])
def test_a_first_look_spends_no_more_than_alpha(planned, look, size):
    """Each count of stronger draws is equally likely, and may lie anywhere among the draws."""
    passes = 0
    for count in range(planned + 1):
        unseen = scipy.stats.hypergeom.pmf(0, planned, count, look)
        null = [2] * count + [0] * (planned - count)
        late = stats.rank_among(1, null, planned, LEVELS, first_look=look).status == "pass"
        passes += 1 if late else unseen
    assert passes / (planned + 1) == pytest.approx(size, abs=5e-4)


def test_a_clear_pass_reads_no_further():
    null = iter([0] * 39 + [2] * 160)
    rank = stats.rank_among(1, null, 199, LEVELS, first_look=39)
    assert (rank.status, rank.p, len(list(null))) == ("pass", 1 / 40, 160)


def test_a_first_look_too_short_to_reach_alpha_is_not_taken():
    assert stats.rank_among(1, [0] * 5 + [2] * 194, 199, LEVELS, first_look=5).status == "fail"


@pytest.mark.slow
def test_the_ratio_of_two_means_on_other_items_covers_the_truth(rng):
    ratios = (
        stats.mean(rng.normal(6, 2, 30)).over(stats.mean(rng.normal(2, 1, 30))) for _ in range(200)
    )
    covered = sum(low < 3 < high for low, high in (each.interval(0.05) for each in ratios))
    assert 170 <= covered <= 194
    assert stats.mean([5, 6, 7] * 9).over(stats.mean([-2, 1, 2] * 9)).interval(0.05)[1] == math.inf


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


def test_the_jackknife_of_a_mean_is_t_on_the_group_means(rng):
    values = rng.normal(size=40)
    found = resampling.jackknife(lambda x: x, [values], Design(range(40), np.arange(40) // 5))
    wanted = scipy.stats.ttest_1samp(values.reshape(8, 5).mean(axis=1), 0).confidence_interval(0.9)
    assert found.interval(0.05) == pytest.approx(wanted)


def test_a_statistic_that_rests_on_one_item_is_unbounded():
    found = resampling.jackknife(np.log, [np.eye(30)[0]], Design.independent(30))
    assert found.interval(0.05) == (-math.inf, math.inf)


def test_the_bootstrap_redraws_whole_groups(rng):
    means, design = rng.normal(size=30), Design(range(90), np.arange(90) // 3)
    found = resampling.bootstrap(lambda counts: counts @ means / 30, design, rng)
    wanted = scipy.stats.bootstrap(
        (means,), np.mean, confidence_level=0.9, method="percentile", rng=rng
    )
    assert found(0.05) == pytest.approx(wanted.confidence_interval, abs=0.04)


def test_group_means_correlate_only_by_what_their_items_do_not_explain(rng):
    def between(x, y):
        found = resampling.correlation_of_means(x, y, Design.independent(200))
        return found, scipy.stats.pearsonr(x.mean(axis=1), y.mean(axis=1))

    noise, (loud, other) = rng.normal(size=(10, 200)), rng.normal(size=(2, 10, 1))
    found, plain = between(10 * loud + noise, 10 * loud + 5 * other + noise)
    assert found.interval(0.05) == pytest.approx(plain.confidence_interval(0.9), abs=0.03)
    found, plain = between(noise, noise + 0.01 * other)
    assert (plain.pvalue < 0.001, found.interval(0.05)) == (True, (-1, 1))
