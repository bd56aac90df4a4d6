"""Files of published labels: which rows are taken, and which are refused."""

import json

import pytest
from label_lab import read_labels

import pytest_ei as ei


def test_labels_without_a_description_are_left_out_with_a_warning(tmp_path):
    rows = [
        {"index": n, "description": d} for n, d in enumerate(["", "a", None, " ", float("nan")])
    ]
    with pytest.warns(UserWarning, match="4 of 5 rows .* not guarded: row 1, 3, 4, 5"):
        assert read_labels(tmp_path, "a.jsonl", "\n".join(map(json.dumps, rows))) == [("1", "a")]


def test_labels_of_several_dictionaries_are_never_mixed(tmp_path):
    table = "Component,Layer,index,Name,description\n"
    table += "resid,5,1,resid_5/1,a\nattn,5.0,1,attn_5/1,b\n,,,embed/7,c\n"
    assert read_labels(tmp_path, "a.csv", table, layer="5", where={"component": "Attn"}) == [
        ("1", "b")
    ]
    by_name = {"columns": {"index": "Name"}}
    assert read_labels(tmp_path, "a.csv", table, layer="embed", **by_name) == [("7", "c")]
    for keys, message in [
        ({"layer": "5"}, r"several components \(attn, resid\); .*`where: {component: attn}`"),
        ({"layer": "6"}, "no label has `layer` 6; it is one of: 5"),
        (by_name, r"several layers \(attn_5, embed, resid_5\)"),
    ]:
        with pytest.raises(ei.ClaimError, match=message):
            read_labels(tmp_path, "a.csv", table, **keys)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("24.000,a", "write 24 or 24000"),
        ('"1,200",a', "write a whole number"),
        ("TRUE,a", "write a whole number"),
        ("1,#NAME?", "took it for a formula"),
    ],
)
def test_labels_that_are_refused(tmp_path, row, message):
    with pytest.raises(ei.ClaimError, match=f"row 2: .*{message}"):
        read_labels(tmp_path, "a.csv", f"index,description\n{row}")
