"""Files as people save and type them; the limits; and readers that never crash."""

import csv
import gzip
import io
import json
import warnings
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from item_files import read
from label_lab import read_labels

import pytest_ei as ei
from pytest_ei.files import tables
from pytest_ei.files.paths import Paths
from pytest_ei.files.yaml_file import load_yaml
from pytest_ei.spec.claims.checks import EVIDENCE, PREDICTIONS
from pytest_ei.spec.claims.targets import TARGETS
from pytest_ei.spec.data.rows import category
from pytest_ei.spec.labels.suite import Suite

CLAIM = """claim: A claim
model: gpt2
target:
  heads: [L9H9, L9H6]
predicts:
  - ablate: {with: zero, drops: 1}
not_claimed: More
"""
SUITE = "labels: a.csv\nmodel: gpt2\nneurons: 3\ndata:\n  path: a.txt\n"
MODEL = "source: a/b\nallow_pickle: true\ncheckpoints:\n  - step1\n"
TABLE = "prompt\tanswer\nCafé, he\t ran\n"
LINES = '{"prompt": "Café, he", "answer": " ran"}\n'

ANY_FILE = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "fenced": lambda text: f"```text\n{text}```\n",
    "empty lines": lambda text: "\n" + text.replace("\n", "\n\n"),
}
YAML_ONLY = {
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "capitals": lambda text: text.replace("model", "Model").replace("heads", "HEADS"),
    "typed keys": lambda text: text.replace("_", " ").replace("ablate", "Ablate"),
    "curly keys": lambda text: text.replace("model:", "\u201cmodel\u201d:"),
    "markers": lambda text: f"---\n{text}---\n",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


def load(folder, content, spec=ei.Claim):
    (file := folder / "a.YML").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    return load_yaml(file, spec)


@pytest.mark.parametrize("change", ANY_FILE | YAML_ONLY)
def test_yaml_reads_as_the_clean_file_does(folder, change):
    for text, spec in ((CLAIM, ei.Claim), (SUITE, Suite), (MODEL, ei.Model)):
        assert load(folder, (ANY_FILE | YAML_ONLY)[change](text), spec) == load(folder, text, spec)


@pytest.mark.parametrize("change", ANY_FILE)
def test_rows_read_as_the_clean_file_does(folder, change):
    for name, text in (("a.tsv", TABLE), ("a.csv", TABLE.replace("\t", ";")), ("a.jsonl", LINES)):
        assert read(folder, name, ANY_FILE[change](text)) == [("Café, he", " ran")]
    labels = ANY_FILE[change]("Index;Description;\n12.0;café;\n")
    assert read_labels(folder, "a.csv", labels) == [("12", "café")]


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


def test_text_is_never_tidied(folder):
    assert load(folder, CLAIM + "role: a\xa0b").role == "a\xa0b"
    assert read(folder, "a.tsv", "prompt\n it\u2019s,\xa0e\u0301") == [
        (" it\u2019s,\xa0e\u0301", None)
    ]
    assert read(folder, "a.csv", 'prompt,answer\nHe said," ""no"""') == [("He said", ' "no"')]
    assert category("1_12") != category("11_2")


def test_files_that_were_joined(folder):
    for name, text in (("a.tsv", TABLE), ("a.jsonl", LINES)):
        assert read(folder, name, ("\ufeff" + text) * 2) == [("Café, he", " ran")] * 2


def test_merge_keys(folder):
    text = "predicts:\n- ablate: &a {with: zero, drops: 1}\n- ablate: {<<: *a, with: mean}"
    claim = load(folder, CLAIM.partition("predicts")[0] + text)
    assert claim.predicts == (ei.Ablate("zero", drops=1), ei.Ablate("mean", drops=1))


MERGES = "".join(f"a{n}: &a{n} {{<<: [{f'*a{n - 1}, ' * 20}]}}\n" for n in range(1, 8))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLAIM.replace("  heads", "\theads"), ":4: .*no tabs"),
        (CLAIM + "---\n" + CLAIM, ":9: a second document"),
        (CLAIM + "Model: other", ":8: Model: `model` is given twice"),
        (CLAIM + "Across:\n  Seeds: x", r":9: across.seeds\[0\]"),
        (CLAIM + "source: {says: one, two}", "two: unknown key.*put that value in quotes"),
        (CLAIM + "across: {bos:false}", "a space after the colon"),
        (CLAIM + "seed:", ":8: seed: this key has no value"),
        (CLAIM + "role: \x1b[0m", r":8: .*remove the character '\\x1b'"),
        (CLAIM + "seed: !!int x", "not of the type"),
        (CLAIM + "data: {path: a.csv, span: [[1], 2]}", "not of the type"),
        ((CLAIM + "role: café").encode("cp1252"), "line 8 is not UTF-8"),
        ("# nothing\n", "is empty"),
        ("- claim: a", "no `-` before them"),
        ("#" * (1 << 20) + "\n", "limit of 1 MiB"),
        ("a0: &a0 {x: 1}\n" + MERGES, "aliases expanded"),
        (f"a: &a {'x' * 40_000}\nb: [{'*a, ' * 500}]", "16,000,000 characters"),
    ],
    ids=lambda value: ascii(value[-20:]),
)
def test_yaml_that_is_refused(folder, text, message):
    with pytest.raises(ei.ClaimError, match=message):
        load(folder, text)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "prompt,answer\nThen, he, ran", "row 2: the row has more cells than the header"),
        ("a.csv", "prompt, answer\nHe, ran", "padding or text"),
        ("a.csv", 'prompt,answer\n"He, ran\nx,y', "check its quotes"),
        ("a.csv", "prompt,Prompt\na,b", "same name, `prompt`"),
        ("a.csv", "text,answer\na,b", "no header names `messages` or `prompt`"),
        ("a.csv", "prompt\ncaf\xe9".encode("latin-1"), "save as UTF-8"),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": }', "row 2: not valid JSON"),
        ("a.jsonl", '{"prompt": "a"}\n{"text": "b"}', "row 2: no `prompt`"),
        ("a.jsonl", '{"prompt": "a", "prompt": "b"}', "`prompt` is given twice"),
        ("a.jsonl", '["a"]', "write an object"),
        ("a.jsonl", "\n", "no rows"),
        ("a.xlsx", "x", "not a known format"),
        ("a.txt", TABLE.encode("utf-16"), r"rename it to end in \.tsv"),
        ("a.txt", "version https://git-lfs.github.com/spec/v1\nsize 9\n", "git lfs pull"),
        ("a.csv", "\u201cprompt\u201d,\u201canswer\u201d\na,b", "straight double quotes"),
        ("a.csv", 'prompt,answer\nHe, " ran"', "row 2: the quotes .* follow a space"),
        ("a.csv", 'prompt,answer\n"a\nb",c\n"He, ran\nx,y\nz,w', "row 4: .*check its quotes"),
        ("a.csv", "prompt\n" + "x" * 131_073, r"row 2: .*131072.*JSON Lines"),
        ("a.csv", "", "no rows"),
        ("a.json", '{"prompt": {"0": "a", "1": "b"}}', 'orient="records"'),
        ("a.jsonl", '{\n "rows": [{"prompt": "a"}]\n}', "spread over several lines"),
        ("a.jsonl", "{'prompt': 'a'}", "straight double quotes"),
        ("a.jsonl", '{"prompt": "\\ud83d"}', "half of a character"),
        ("a.jsonl", '{"prompt": ' + "9" * 5000 + "}", "row 1: .*digits"),
        ("a.jsonl", '{"prompt": "a", "x": ' + "[" * 20 + "]" * 20 + "}", "more than 20 levels"),
        ("a.jsonl", "[" * 100_000, "more than 20 levels"),
        ("a.txt", "\n" * 5_000_001, "limit of 5,000,000 lines"),
    ],
    ids=lambda value: ascii(value[-20:]),
)
def test_rows_that_are_refused(folder, name, content, message):
    with pytest.raises(ei.ClaimError, match=f"{name}.*{message}"):
        read(folder, name, content)


def test_rows_just_within_the_limits(folder):
    assert read(folder, "a.csv", "prompt\n" + "x" * 131_072) == [("x" * 131_072, None)]
    deep = '{"prompt": "\\ud83d\\ude00[", "x": ' + "[" * 19 + "]" * 19 + "}"
    assert read(folder, "a.jsonl", deep) == [("\U0001f600[", None)]


def test_the_size_limit_counts_a_gzip_file_unpacked(folder, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 1 << 20)
    with pytest.raises(ei.ClaimError, match="limit of 1 MiB"):
        read(folder, "a.txt.gz", gzip.compress(b"x" * (2 << 20)))


def spliced(*samples):
    """Any bytes, and good files with a stretch replaced, which get past the first checks."""
    noise = st.binary(max_size=4) | st.text("\"'\\,;:\t\n []{}&*!<-u1e", max_size=6).map(str.encode)
    parts = st.sampled_from(samples).map(str.encode), st.integers(0, 120), st.integers(0, 6), noise
    return st.binary() | st.builds(lambda s, at, cut, new: s[:at] + new + s[at + cut :], *parts)


@pytest.mark.slow
@given(spliced(TABLE, LINES * 2, "index,description\n1,a\n", '{"index": 1, "description": "a"}'))
def test_any_bytes_give_rows_or_a_claim_error(folder, content):
    for name in ("a.csv", "a.jsonl", "a.txt", "a.tsv.gz"):
        for reader in (read, read_labels):
            with suppress(ei.ClaimError), warnings.catch_warnings(action="ignore"):
                assert reader(folder, name, content)


@given(spliced(CLAIM))
def test_any_bytes_give_a_claim_or_a_claim_error(folder, content):
    with suppress(ei.ClaimError):
        hash(load(folder, content))


KINDS = {
    name: kind for each in (EVIDENCE, PREDICTIONS, TARGETS) for name, kind in each.kinds.items()
}
SPECS = [ei.Claim, ei.Data, ei.Model, ei.Across, ei.Signature, ei.System, *KINDS.values()]
KEYS = st.sampled_from(sorted({*KINDS, *(key for spec in SPECS for key in spec.model_fields)}))
VALUES = st.recursive(
    st.sampled_from([None, "", "1", "-1", "0.5", "1e999", "L1H1", "a.npy", "a -> b", "(", "²"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=30)
@given(VALUES)
def test_any_value_under_any_key_gives_a_claim_or_a_claim_error(folder, value):
    least = {"claim": "a", "model": "m", "target": {"mlps": "1"}}
    for key in ei.Claim.model_fields:
        with suppress(ei.ClaimError):
            hash(load(folder, json.dumps(least | {key: value})))


TEXT = st.text("an0.e-~ \t\n\xa0\u2028é\U0001f600\"'`\\,;|:#=<>[]{}&*!", min_size=1)
WORDS = TEXT.filter(lambda text: text == text.strip())


@given(WORDS, st.floats(1e-9, 1e9), st.booleans())
def test_a_claim_survives_yaml(folder, text, drops, in_braces):
    keys = {"claim": text, "model": "m", "target": {"mlps": [1]}}
    keys["predicts"] = [{"ablate": {"drops": drops}}]
    dumped = yaml.safe_dump(keys, default_flow_style=in_braces, allow_unicode=in_braces)
    assert load(folder, dumped) == ei.Claim(**keys)


@given(st.lists(WORDS, min_size=1, max_size=3), st.sampled_from(",;\t|"))
def test_any_label_survives_csv(folder, texts, separator):
    table = io.StringIO()
    csv.writer(table, delimiter=separator).writerows([("index", "description"), *enumerate(texts)])
    found = read_labels(folder, "a.csv", table.getvalue())
    assert found == [(str(n), " ".join(text.split())) for n, text in enumerate(texts)]


CELLS = st.text(" ab,;\t|\"'\n\xe9", min_size=1).filter(str.strip)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), st.sampled_from(",;\t|"))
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
