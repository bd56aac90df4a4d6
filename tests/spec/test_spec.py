"""Claims and items as people write them."""

import copy
import csv
import io
import json
from pathlib import Path

import generate
import pytest
from hypothesis import given
from hypothesis import strategies as st
from item_files import read

import pytest_ei as ei
from pytest_ei.files.paths import Paths
from pytest_ei.spec.data.items import load_items
from pytest_ei.spec.models.model import resolve_model

HEAD = "claim: A claim\nmodel: gpt2\n"
TARGET = "target: {heads: [L9H9]}\n"


def load(tmp_path, text):
    (tmp_path / "a.claim.yaml").write_text(text)
    return ei.load(tmp_path / "a.claim.yaml")


def test_yaml_and_python_give_the_same_frozen_claim(tmp_path):
    text = (
        HEAD
        + "target: {heads: [l10h0, L9H9]}\npredicts:\n- ablate: {with: zero, drops: 1e-3}\nrole: no"
    )
    claim = ei.Claim(
        "A claim",
        model="gpt2",
        target=ei.Heads("L9H9", "L10H0"),
        role="no",
        predicts=[ei.Ablate("zero", drops=0.001)],
    )
    assert {load(tmp_path, text), claim, copy.deepcopy(claim)} == {claim}
    with pytest.raises(ValueError, match="frozen"):
        claim.role = "other"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("target: {heads: [9.9, 9.10]}", r"a.claim.yaml:3: target.heads\[1\]: write 9.10 as L9H10"),
        ("target: {heads: [L1H1, L1H1]}", "L1H1 is named twice"),
        ("target: {head: [L1H1]}", "did you mean `heads`"),
        ("target: {heads: []}", "at least one"),
        ("", "target: this key is required"),
        (TARGET + "predict: []", ":4: predict: unknown key; did you mean `predicts`"),
        (TARGET + "predicts:\n- ablate:\n    drop: 1", r":6: predicts\[0\].ablate.drop: .*`drops`"),
        (TARGET + "predicts:\n- ablation: {drops: 1}", "did you mean `ablate`"),
        (TARGET + "predicts:\n- ablate:\n  drops: 1", "with its keys indented"),
        (TARGET + "predicts:\n- ablate: {drops: 1, rises: 1}", "exactly one of"),
        (TARGET + "predicts:\n- ablate: {drops: 0}", "greater than 0"),
        (TARGET + "predicts:\n- ablate: {drops: nan}", "finite"),
        (TARGET + "predicts:\n- ablate: {drops: 1, controls: 18}", "use 19 or more"),
        (TARGET + "predicts:\n- steer: {rises: 1, doses: [0, 1]}", "two or more doses"),
        (TARGET + "evidence:\n- attends: {to: x}", "add `at_least`"),
        (TARGET + "metric: logitdiff", "did you mean `logit_diff`"),
        (TARGET + "data: {path: a.csv, columns: {promt: x}}", "did you mean `prompt`"),
        (TARGET + "expect: proven", "'validated'"),
        (TARGET + "alpha: 0.5", "0.05"),
        (TARGET + "role: a\nrole: b", ":5: `role` is given twice"),
        (TARGET + "role: a: b", ":4: not valid YAML"),
        (TARGET + "role: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (TARGET + "role: " + "[" * 5000, "nested more than"),
        (TARGET + "role: &a [*a]", "nested more than"),
        (
            TARGET
            + "a0: &a0 [x]\n"
            + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12)),
            "aliases expanded",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_a_fault_names_its_place_and_the_fix(tmp_path, text, message):
    with pytest.raises(ei.ClaimError, match=message):
        load(tmp_path, HEAD + text)


def test_case_14_in_python_too():
    with pytest.raises(ei.ClaimError, match="L9H10"):
        ei.Heads(9.9, 9.10)


def test_a_model_without_a_pin(tmp_path):
    with pytest.raises(ei.ClaimError, match=r"there is no models/gpt2\.yaml"):
        resolve_model("gpt2", Paths(tmp_path, tmp_path))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"prompt": "Then, he", "answer": " ran"}\n'),
        ("a.JSONL", '\ufeff\r\n{"Prompt": "Then, he", "ANSWER": " ran"}\r\n\r\n'),
        ("a.json", '[\n {"prompt": "Then, he", "answer": " ran"}\n]'),
        ("a.csv", 'prompt,answer\n"Then, he", ran\n'),
        ("a.csv", "\ufeffMy prompts\r\n\r\nPrompt;Answer;\r\n;;\r\nThen, he; ran;\r\n"),
        ("a.csv", 'sep=;\n"prompt";"answer"\n"Then, he";" ran"'),
        ("a.tsv", "answer\tprompt\n ran\tThen, he\n"),
    ],
)
def test_the_same_row_however_it_was_saved(tmp_path, name, content):
    assert read(tmp_path, name, content) == [("Then, he", " ran")]


def test_labels_are_read_by_value(tmp_path):
    (tmp_path / "a.csv").write_text("prompt,label\na,1\nb,1.0\nc,1E+00\nd,TRUE\ne,10\nf,NaN")
    *rows, broken = load_items(ei.Data("a.csv"), Paths(tmp_path, tmp_path)).rows
    assert [row.category("label") for row in rows] == ["1", "1", "1", "1", "10"]
    with pytest.raises(ei.ClaimError, match="row 7: `label` is nan"):
        broken.category("label")


def test_plain_text_has_an_item_on_each_line_that_is_not_empty(tmp_path):
    assert read(tmp_path, "a.txt", "one\r\n\r\n  \ntwo\u2028too\n") == [
        ("one", None),
        ("two\u2028too", None),
    ]


def test_a_cell_may_hold_token_ids(tmp_path):
    assert read(tmp_path, "a.csv", 'prompt,answer\n"[1, 2]",[3]\n[sic], a') == [
        ([1, 2], [3]),
        ("[sic]", " a"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "keys", "message"),
    [
        ("a.csv", "prompt,answer\nThen, he, ran", {}, "row 2: more cells than the header"),
        ("a.csv", "prompt, answer\nHe, ran", {}, "padding or text"),
        ("a.csv", 'prompt,answer\n"He, ran\nx,y', {}, "check its quotes"),
        ("a.csv", "prompt,Prompt\na,b", {}, "same name"),
        ("a.csv", "text,answer\na,b", {}, "no header names `prompt`"),
        ("a.csv", "prompt\ncaf\xe9".encode("latin-1"), {}, "save as UTF-8"),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": }', {}, "row 2: not valid JSON"),
        ("a.jsonl", '{"prompt": "a"}\n{"text": "b"}', {}, "row 2: no `prompt`"),
        ("a.jsonl", '{"prompt": "a", "prompt": "b"}', {}, "given twice"),
        ("a.jsonl", '["a"]', {}, "write an object"),
        ("a.jsonl", "\n", {}, "no rows"),
        (
            "a.jsonl",
            '{"prompt": "a", "template": 1}',
            {"unit": "templat"},
            "did you mean `template`",
        ),
        ("a.xlsx", "x", {}, "not a known format"),
    ],
)
def test_a_bad_item_file_is_named_with_its_cause(tmp_path, name, content, keys, message):
    with pytest.raises(ei.ClaimError, match=f"{name}.*{message}"):
        read(tmp_path, name, content, **keys)


cells = st.text(" ab,;\t|\"'\n\xe9", min_size=1).filter(str.strip)


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_text_survives_both_formats(tmp_path_factory, rows, separator):
    folder, table = tmp_path_factory.mktemp("rows"), io.StringIO()
    csv.writer(table, delimiter=separator).writerows([("prompt", "answer"), *rows])
    lines = "\n".join(json.dumps({"prompt": prompt, "answer": answer}) for prompt, answer in rows)
    assert read(folder, "a.csv", table.getvalue()) == read(folder, "a.jsonl", lines) == rows


def test_paths_resolve_from_the_claims_folder_first(tmp_path):
    (tmp_path / "claims").mkdir()
    for name in ("a.txt", "b.txt", "claims/a.txt"):
        (tmp_path / name).write_text(name)
    paths = Paths(tmp_path / "claims", tmp_path)
    assert [paths.find(name).read_text() for name in ("a.txt", "b.txt")] == [
        "claims/a.txt",
        "b.txt",
    ]


def test_the_shipped_item_sets_are_what_their_generator_writes():
    for name, rows in generate.item_sets().items():
        assert Path(generate.HERE, f"{name}.jsonl").read_text() == generate.as_text(rows)
