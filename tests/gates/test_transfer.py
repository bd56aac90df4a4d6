"""Gate 6 repeats the evidence on other items."""

import pytest
import toys
from monitor_items import split_rows
from toys import cue_rows

import pytest_ei as ei
from pytest_ei.gates import evidence
from pytest_ei.gates.invariance.transfer import passed_over, transfers
from pytest_ei.gates.judge import judge
from pytest_ei.gates.validate import review_design

ATTENDS = {"attends": {"to": "cue", "at_least": 0.5}}
MONITOR = {"monitor": {"recall": 0.7, "false_alarms": 0.1}}
OTHER = cue_rows(seed=1)


def study_of(model, other, **changes):
    keys = toys.true_claim(model, across={"data": {"rows": other}}) | changes
    return toys.study_of(ei.Claim(**keys))


def misled(rows, count):
    """In so many of the rows, `cue` names a word at which the head does not look."""
    return [row | {"cue": row["filler"]} for row in rows[:count]] + rows[count:]


@pytest.mark.parametrize(
    ("other", "verdicts", "why_not"),
    [
        (OTHER, ["pass"], None),
        (misled(OTHER, 64), ["fail"], None),
        (misled(OTHER, 35), ["unknown"], None),
        (misled(OTHER, 27), [], "predicted 0.5 or more"),
        (OTHER[:10], [], "20 are needed"),
        ([row | {"cue": None} for row in OTHER], [], "`cue`"),
    ],
    ids=["holds", "gone", "under its bar", "over its bar", "too few", "no column"],
)
def test_evidence_counts_unless_the_other_items_cannot_tell(planted, other, verdicts, why_not):
    study = study_of(planted, other, evidence=ATTENDS)
    assert [each.status for each in transfers(study)] == verdicts
    assert [why_not in each for each in passed_over(study)] == [True] * (not verdicts)


def test_evidence_that_is_gone_fails_the_gate_though_the_prediction_holds(planted):
    across = {"data": {"rows": misled(OTHER, 64)}, "ablation": "zero", "bos": False}
    findings = judge(study_of(planted, OTHER, across=across), ei.Gate.INVARIANCE)
    against = [(each.kind, each.status) for each in findings if each.status != "pass"]
    assert against == [("transfer", "fail")]


@pytest.mark.parametrize(
    "changes",
    [
        {"evidence": {"attends": ATTENDS["attends"] | {"data": cue_rows(seed=2)}}},
        {"predicts": {"ablate": {"drops": 1, "data": cue_rows(seed=2)}}},
    ],
    ids=["the evidence", "the prediction"],
)
def test_items_that_stand_in_for_another_file_are_not_used(planted, changes):
    assert transfers(study_of(planted, misled(OTHER, 64), **changes)) == []


def only_a_monitor(planted, other, **changes):
    data, discovery = split_rows()
    keys = {"data": data, "discovery": discovery, "evidence": MONITOR, "predicts": [], "rivals": []}
    return study_of(planted, other, **keys | changes)


@pytest.mark.parametrize(
    ("change", "verdict", "objection"),
    [
        (lambda rows: rows, "pass", None),
        (lambda rows: [row | {"label": 1 - row["label"]} for row in rows], "fail", None),
        (lambda rows: rows[:50], "unknown", "takes 29 distinct negatives"),
        (lambda rows: [row | {"label": None} for row in rows], "unknown", "has no `label`"),
        (lambda rows: split_rows()[0]["rows"], "unknown", "the claim's own prompts"),
    ],
    ids=["holds", "reversed", "too few", "no labels", "not other"],
)
def test_a_monitor_is_repeated_at_its_frozen_threshold(planted, change, verdict, objection):
    study = only_a_monitor(planted, change(cue_rows(80, first=20, seed=2)))
    (found,) = judge(study, ei.Gate.INVARIANCE)
    assert (found.status, found.crashed) == (verdict, False)
    objections = [each["reason"] for each in review_design(study)["obstacles"]["invariance"]]
    if objection:
        assert objection in found.reason
        assert objection in objections[0]
    else:
        own = judge(study, ei.Gate.EVIDENCE)[0].details["monitor"]
        assert (objections, found.details["monitor"]["threshold"]) == ([], own["threshold"])


@pytest.mark.parametrize(
    ("changes", "gaps"),
    [
        ({}, []),
        ({"evidence": {"monitor": MONITOR["monitor"] | {"baselines": []}}}, ["rival"]),
        ({"predicts": {"ablate": {"drops": 1}}}, ["families"]),
    ],
)
def test_a_monitor_is_enough_for_gate_4_only_where_no_cause_is_claimed(planted, changes, gaps):
    claim = only_a_monitor(planted, OTHER, **changes).claim
    assert [each.kind for each in evidence.gaps(claim)] == gaps
