"""Whether a change is more than noise, and what is then said of a claim."""

import made_records as made
import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from pytest_ei.report.checkpoints import Comparison
from pytest_ei.report.shifts import shift_between
from pytest_ei.report.standing import lines

RNG = np.random.default_rng(0)
EFFECTS, JITTER = RNG.normal(-4, 1, 12), RNG.normal(0, 0.05, 12)


def measured(by_unit, status="pass", groups=12, items="these", **keys):
    details = {"by_unit": list(by_unit), "pairs_with": items, "groups": groups, "bar": -1.0}
    estimate = float(np.mean(by_unit))
    interval = stats.t.interval(0.9, len(by_unit) - 1, estimate, stats.sem(by_unit) or 1e-9)
    return made.check("ablate", status, details, estimate=estimate, interval=interval, **keys)


def test_pairs_show_a_change_that_two_intervals_hide():
    old, new = measured(EFFECTS), measured(EFFECTS + 0.1 + JITTER)
    paired = shift_between(old, new, 0.05)
    expected = stats.ttest_rel(EFFECTS + 0.1 + JITTER, EFFECTS).confidence_interval(0.95)
    assert paired.interval == pytest.approx(tuple(expected))
    assert str(paired).endswith("more than noise (paired on 12 groups)")
    new["details"]["pairs_with"] = "those"
    assert str(shift_between(old, new, 0.05)).endswith("within noise (not paired)")
    far = measured(EFFECTS + 2, items="those")
    assert str(shift_between(old, far, 0.05)).endswith("more than noise (not paired)")


@pytest.mark.parametrize(("flips", "is_real"), [(4, False), (9, True)])
def test_a_few_items_that_flip_are_judged_as_the_sign_test_would(flips, is_real):
    old, new = (measured(np.arange(100.0) >= n, groups=None) for n in (0, flips))
    assert (stats.binomtest(flips, flips).pvalue < 0.05) == is_real
    assert shift_between(old, new, 0.05).is_more_than_noise == is_real


@pytest.mark.parametrize("by_unit", [[None] * 12, "text", [1.0] * 12, []])
def test_rows_that_do_not_add_up_to_the_estimate_are_not_paired(by_unit):
    old, new = measured(EFFECTS), measured(EFFECTS + 0.1)
    new["details"]["by_unit"] = by_unit
    assert shift_between(old, new, 0.05).how == "not paired"
    assert shift_between(old, new | {"interval": [None, 1]}, 0.05) is None


def claim(check, **keys):
    return made.claim(intervention=[check], **keys)


@pytest.mark.parametrize(
    ("new", "standing"),
    [
        (claim(measured(EFFECTS * 0.95)), "held"),
        (claim(measured(EFFECTS * 2)), "held"),
        (claim(measured(EFFECTS + 0.5 + 4 * (-1) ** np.arange(12))), "held"),
        (claim(measured(EFFECTS * 0.8)), "weakened"),
        (claim(measured(EFFECTS * 0.25, "unknown"), red=True), "weakened"),
        (claim(measured(EFFECTS * 0.1, "fail"), red=True), "broke"),
        (claim(made.check("ablate", "unknown"), red=True), "unknown"),
        (claim(made.check("ablate", "unknown"), expect="hypothesis"), "unknown"),
        (claim(measured(EFFECTS, crashed=True), red=True), "unknown"),
        (claim(measured(EFFECTS), partial=True), "unknown"),
        (claim(measured(EFFECTS * 0.1, "fail"), expect="refuted"), "held"),
        (claim(measured(EFFECTS), expect="refuted", red=True), "broke"),
        (claim(measured(EFFECTS), id="b.claim.yaml"), "unknown"),
    ],
)
def test_a_claims_standing(new, standing):
    line = lines([made.record([claim(measured(EFFECTS))]), made.record([new])])[0]
    assert [cell.standing for cell in line.cells] == ["held", standing]


def test_the_effect_that_is_shown_is_the_one_that_fared_worst():
    def run(*checks):
        return made.record([made.claim(intervention=[measured(EFFECTS, title="steady"), *checks])])

    first = run(measured(EFFECTS, title="shrinks"), measured(EFFECTS, title="fails"))
    shrunk = measured(EFFECTS / 2, title="shrinks")
    later = [first, run(shrunk), run(shrunk, measured(-EFFECTS, "fail", title="fails"))]
    assert [lines([first, each])[0].quantity for each in later] == ["steady", "shrinks", "fails"]


def test_names_stay_text_and_a_shard_is_no_whole_run():
    record = made.record([claim(measured(EFFECTS, title=made.HOSTILE), id=made.HOSTILE)])
    found = Comparison([record, record | {"shard": {"index": 1}}], ["a", made.HOSTILE])
    assert found.is_red
    assert "join the shards" in found.text()
    for page in (found.html(), MarkdownIt().enable("table").render(found.markdown()), found.plot()):
        assert "&lt;script&gt;" in page
        assert "<script>" not in page
