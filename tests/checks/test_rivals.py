"""A rival must be another account of the target, and not the claim's own measurement again."""

import numpy as np
import pytest
import toys
from toys import cue_rows

import pytest_ei as ei
from pytest_ei.gates.judge import judge
from pytest_ei.gates.validate import review_design

SITE = "blocks.0.hook_resid_post"
HEAD, ALONG = ei.Heads("L0H0"), ei.Direction(SITE, direction=toys.SIGNAL)
AGAINST = ALONG.but(direction=-2 * toys.SIGNAL)
TOO_EARLY = ALONG.but(site="blocks.0.hook_resid_pre")
DIRECT, BY_LABEL = ei.DirectEffect(at_least=1), ei.Contrast("label", auroc=0.8)
BY_PAIR, PROBE = ei.Contrast(auroc=0.8), ei.Probe(accuracy=0.7, untrained_copies=1)
ROWS = [
    row | {"end": "then", "opposite": 1 - row["label"], "nearly": int(row["label"] == (number < 2))}
    for number, row in enumerate(cue_rows(96))
]
NO_CUE = {"rows": [row | {"prompt": row["counterfactual"]} for row in ROWS]}
FOIL_FIRST = {"columns": {"answer": "foil", "foil": "answer"}}
PAIR_SWAPPED = {"columns": {"prompt": "counterfactual", "counterfactual": "prompt"}}
SWAPPED_ROWS = {"rows": [r | {"answer": r["foil"], "foil": r["answer"]} for r in ROWS[::-1]]}


def judged(model, target, own, rival):
    """The gate's finding on the rival, and whether `ei validate` objects to it."""
    keys = toys.true_claim(model, target=target, data={"rows": ROWS}, evidence=[own])
    study = toys.study_of(ei.Claim(**keys | {"rivals": {"it": rival}}))
    objections = [
        c for c in review_design(study)["obstacles"]["evidence"] if c["title"] == 'rival "it"'
    ]
    assert not study.is_loaded
    (found,) = (each for each in judge(study, ei.Gate.EVIDENCE) if each.kind == "rival")
    assert not found.crashed, found
    return found, [each["reason"] for each in objections]


@pytest.mark.parametrize(
    ("target", "own", "rival"),
    [
        (HEAD, DIRECT, {"direct_effect": {"favours": "foil"}}),
        (HEAD, DIRECT, {"direct_effect": {"favours": "foil", "with": "mean"}}),
        (HEAD, DIRECT, {"direct_effect": {"favours": "foil"}, "target": HEAD}),
        (HEAD, DIRECT, {"direct_effect": {"data": FOIL_FIRST}}),
        (HEAD, DIRECT, {"direct_effect": {"data": SWAPPED_ROWS}}),
        (HEAD, DIRECT, {"direct_effect": {"favours": "foil", "data": cue_rows(seed=1)}}),
        (HEAD, BY_PAIR, {"contrast": {"data": PAIR_SWAPPED}}),
        (ALONG, BY_LABEL, {"contrast": {"present": "0"}}),
        (ALONG, BY_LABEL, {"contrast": {"against": "opposite"}}),
        (ALONG, BY_LABEL, {"contrast": {"against": "nearly"}}),
        (ALONG, BY_LABEL, {"contrast": {}, "target": AGAINST}),
        (ALONG, BY_LABEL, {"contrast": {"present": "0"}, "target": AGAINST}),
        (ALONG, DIRECT, {"direct_effect": {"favours": "foil"}, "target": AGAINST}),
        (ALONG, PROBE, {"probe": {"label": "opposite"}}),
    ],
)
def test_a_negated_rival_is_refused_by_its_keys(planted, target, own, rival):
    found, objections = judged(planted, target, own, rival)
    assert (found.status, found.estimate, objections) == ("unknown", None, [found.reason])


@pytest.mark.parametrize(
    ("target", "own", "rival"),
    [
        (HEAD, DIRECT, {"direct_effect": {"favours": "foil", "at": "end"}}),
        (
            ALONG,
            BY_LABEL,
            {"contrast": {"present": "0"}, "target": ALONG.but(site="blocks.1.hook_resid_pre")},
        ),
        (ALONG, BY_LABEL, {"contrast": {}, "target": AGAINST.but(site="blocks.1.hook_resid_pre")}),
    ],
)
def test_a_negated_rival_under_other_names_is_refused_by_its_values(planted, target, own, rival):
    found, objections = judged(planted, target, own, rival)
    assert (found.status, found.estimate, objections) == ("unknown", None, [])


def test_a_negated_direction_in_a_file_is_refused(planted, tmp_path):
    np.save(tmp_path / "against.npy", -toys.SIGNAL.numpy())
    rival = {"contrast": {}, "target": ALONG.but(direction=tmp_path / "against.npy")}
    found, objections = judged(planted, ALONG, BY_LABEL, rival)
    assert (found.status, objections) == ("unknown", [found.reason])


@pytest.mark.parametrize(
    ("target", "own", "rival", "verdict"),
    [
        (HEAD, DIRECT, {"direct_effect": {}, "target": ei.Heads("L0H1")}, "pass"),
        (HEAD, DIRECT, {"direct_effect": {"data": NO_CUE}}, "pass"),
        (ALONG, BY_LABEL, {"contrast": {"against": "coin"}}, "pass"),
        (ALONG, BY_LABEL, {"contrast": {}, "target": TOO_EARLY}, "pass"),
        (ALONG, PROBE, {"probe": {"label": "coin"}}, "pass"),
        (ei.Heads("L0H1"), DIRECT, {"direct_effect": {}, "target": HEAD}, "fail"),
    ],
)
def test_a_real_rival_is_judged(planted, target, own, rival, verdict):
    found, objections = judged(planted, target, own, rival)
    assert (found.status, objections) == (verdict, []), found.reason
