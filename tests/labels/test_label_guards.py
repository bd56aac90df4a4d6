"""A label suite is green only while it guards the labels, and only if they are its own."""

import gzip
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import toys
from label_lab import ROWS, passages, read_labels

import pytest_ei as ei
from pytest_ei.files.paths import Paths
from pytest_ei.files.yaml_file import load_yaml
from pytest_ei.labels.origin import require_own_labels
from pytest_ei.labels.suite_run import SuiteRun
from pytest_ei.runtime.labelling.labelled import labelled
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.subjects.loading import load_subject
from pytest_ei.spec.labels.baseline import read_baseline
from pytest_ei.spec.labels.listing import LocatedSuite, Origin, read_listing
from pytest_ei.spec.labels.suite import Suite
from pytest_ei.spec.models.model import Model


@pytest.fixture
def small(lab):
    lab.labels({index: f"feature {index}" for index in range(20)})
    return lab


def run_of(lab, *indices, **options):
    file, paths = lab.path / "a.labels.yaml", Paths(lab.path, lab.path)
    suite = load_yaml(file, Suite)
    labels = read_listing(suite, paths).labels
    chosen = [each for each in labels if each.index in indices]
    return SuiteRun(LocatedSuite(suite, file, paths, labels), chosen, Options(**options))


def recorded(lab):
    return [index for index, _ in read_baseline(lab.baseline).labels]


def export(file, indices, **columns):
    rows = ({"index": str(n), "description": f"feature {n}", **columns} for n in indices)
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))


@pytest.mark.slow
def test_a_corpus_of_one_line_guards_nothing(small):
    (small.path / "corpus.txt").write_text(" ".join(passages(3)))
    for arguments in (["--ei-update"], []):
        result = small.run(*arguments)
        assert (result.ret, result.red_entries) == (1, 20)
        result.stdout.fnmatch_lines(["*all: nothing is guarded*"])


def test_a_selection_of_one_silent_label_raises_no_alarm(small):
    bias = torch.zeros(len(ROWS))
    bias[4] = -100
    small.dictionary(bias=bias)
    run_of(small, *range(20)).update()
    (found,) = run_of(small, 4).compare()
    assert (found["red"], found["reason"].startswith("it is not guarded")) == (False, True)


@pytest.mark.slow
def test_labels_cut_from_the_file_are_red_until_the_whole_suite_is_updated(small):
    small.record()
    small.labels({0: "feature 0", 1: "feature 1"})
    assert small.run("--ei-update", "a.labels.yaml::1").ret == 0
    assert small.changes() == dict.fromkeys(range(2, 20), "unknown")
    assert small.result.red_entries == 18
    summary = small.result.stdout.str().rpartition("20 labels: ")[2]
    assert all(f'{n} "feature {n}": it was recorded' in summary for n in range(2, 20))
    assert small.changes("-k", "0 and not 10") == {}
    small.record()
    assert (small.changes(), recorded(small)) == ({}, [0, 1])


@pytest.mark.slow
def test_one_of_a_features_two_labels_is_missed_but_not_a_row_that_where_passes_over(small):
    file = small.path / "labels.csv"
    file.write_text("index,description,by\n0,a,x\n0,b,x\n1,c,y")
    small.record()
    file.write_text("index,description,by\n0,b,x\n1,c,y")
    small.suite(where={"by": "x"})
    found = [(e["name"], e["description"], e["red"]) for e in small.run().record["labels"]]
    assert found == [("0", "b", False), ("0-2", "a", True)]


def test_two_updates_at_once_on_different_labels_both_survive(small):
    first, second = run_of(small, 0, 1), run_of(small, 2)
    first.update()
    second.update()
    assert recorded(small) == [0, 1, 2]
    assert not list(small.path.glob(".*busy"))


def test_an_update_waits_for_the_one_that_is_writing(small, monkeypatch):
    from pytest_ei.files import writing

    monkeypatch.setattr(writing, "_LOCK_TIMEOUT_SECONDS", 0)
    with (
        writing.locked(small.baseline),
        pytest.raises(ei.ClaimError, match="another process"),
    ):
        run_of(small, 0).update()
    assert not small.baseline.exists()


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [None, 64])
def test_running_out_of_memory_while_encoding_changes_no_value(small, monkeypatch, batch_size):
    roomy, tight, refused = run_of(small).seen, run_of(small, batch_size=batch_size), []
    encode = tight.features.values

    def limited(x):
        if (tokens := x.shape[:-1].numel()) > 200:
            refused.append(tokens)
            raise torch.OutOfMemoryError("CUDA out of memory")
        return encode(x)

    monkeypatch.setattr(tight.subject.budget, "halvings", 0)  # the subject is shared
    tight.features = replace(tight.features, values=limited)
    np.testing.assert_allclose(tight.seen.sketches, roomy.sketches, atol=1e-3)
    assert refused
    assert tight.seen.passages.tolist() == roomy.passages.tolist()


@pytest.mark.parametrize(
    "named", ["export", "export/batch-*", "**/*.gz", ["export/batch-1.jsonl.gz", "export"]]
)
def test_an_export_in_many_files_is_read_whole(tmp_path, named):
    for number in range(3):
        export(tmp_path / f"export/batch-{number}.jsonl.gz", [number, number + 3])
    (tmp_path / "export/README.md").write_text("An export")
    suite = Suite(labels=named, model="m", data="d.txt", neurons=0)
    listing = read_listing(suite, Paths(tmp_path, tmp_path))
    assert ([each.index for each in listing.labels], len(listing.files)) == ([*range(6)], 3)


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ("empty", "holds no label file"),
        ("export/*.csv", "matches no label file"),
        ("export", r"several layers \(0-res-a, 0-res-b\)"),
        (["export/a.jsonl.gz", "gone.csv"], "gone.csv: no such file"),
    ],
)
def test_files_that_make_no_suite(tmp_path, named, message):
    (tmp_path / "empty").mkdir()
    for name in "ab":
        export(tmp_path / f"export/{name}.jsonl.gz", [0], layer=f"0-res-{name}")
    with pytest.raises(ei.ClaimError, match=message):
        read_listing(Suite(labels=named, model="m", data="d", neurons=0), Paths(tmp_path, tmp_path))


@pytest.mark.slow
def test_a_folder_runs_and_another_models_export_is_red(small):
    for number in range(2):
        export(small.path / f"export/{number}.jsonl.gz", [number], modelId="gpt2", layer="0-res-a")
    small.suite(labels="export")
    small.record()
    assert (small.changes(), recorded(small)) == ({}, [0, 1])
    for number in range(2):
        export(small.path / f"export/{number}.jsonl.gz", [number], modelId="gemma-2-2b")
    assert small.changes() == {0: "unknown", 1: "unknown"}
    assert "its `modelId` is gemma-2-2b" in small.result.record["labels"][0]["reason"]


@pytest.mark.parametrize("column", ["sae_id", "Dictionary", "source", "hook_name", "width"])
def test_several_dictionaries_in_one_layer_are_not_mixed(tmp_path, column):
    table = f"layer,{column},index,description\n" + "".join(f"6,d{n},1,{n}\n" for n in range(6))
    with pytest.raises(ei.ClaimError, match=f"differ in `{column.casefold()}` .d0, d1"):
        read_labels(tmp_path, "a.csv", table, layer="6")
    assert read_labels(tmp_path, "a.csv", table, where={column: "d3"}) == [("1", "3")]
    assert len(read_labels(tmp_path, "a.csv", table, where={column: ["d3", "d4"]})) == 2


@pytest.mark.parametrize("column", ["modelId", "model_id", "Model ID"])
def test_the_model_is_read_however_its_column_is_spelled(tmp_path, column):
    (tmp_path / "a.csv").write_text(f"{column},layer,index,description\nGPT2,6.0,1,a")
    suite = Suite(labels="a.csv", model="m", data="d.txt", neurons=0)
    assert read_listing(suite, Paths(tmp_path, tmp_path)).origin == Origin("a.csv", "gpt2", "6")


def test_where_cannot_join_two_layers(tmp_path):
    table = "layer,index,description\n6-res-jb,1,a\n6-att-kk,1,b"
    with pytest.raises(ei.ClaimError, match="several layers"):
        read_labels(tmp_path, "a.csv", table, where={"layer": ["6-res-jb", "6-att-kk"]})


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    folder = tmp_path_factory.mktemp("origin") / "network"
    toys.save(toys.random_model(), folder)
    return load_subject(Model(source=folder), Options())


FOLDER, LISTED = Path("network"), {"neuronpedia_id": "gpt2-small/0-res-jb"}


@pytest.mark.parametrize(
    ("origin", "source", "stated", "message"),
    [
        ({"model": "gpt2-small"}, "openai-community/gpt2", {}, None),
        ({"model": "gpt2-small"}, "gpt2-medium", {}, "is about gpt2-medium"),
        ({"model": "pythia-70m-deduped"}, "EleutherAI/pythia-70m", {}, "is about pythia-70m;"),
        ({"model": "llama3-8b-it"}, "meta-llama/Meta-Llama-3-8B-Instruct", {}, None),
        ({"model": "gemma-3-1b"}, "google/gemma-3-1b-pt", {}, None),
        ({"model": "gpt2-small"}, "lab/tuned", {"model_name": "gpt2"}, None),
        ({"model": "gpt2-xl"}, FOLDER, {"model_name": "gpt2"}, "is about gpt2;"),
        ({"model": "my-own"}, FOLDER, {}, None),
        ({"model": "pythia-70m"}, FOLDER, {}, "a model of type gpt2"),
        ({"model": "gpt2-small", "layer": "0-res-jb"}, FOLDER, LISTED, None),
        ({"layer": "0-res_sce-ajt"}, FOLDER, LISTED, "those of 0-res-jb"),
        ({"layer": "0", "component": "resid"}, FOLDER, LISTED, None),
        ({"layer": "gpt2-small/0-res-jb"}, FOLDER, {}, None),
        ({"layer": "1-res-jb"}, FOLDER, {}, "are at `blocks.0.hook_resid_post`"),
        ({"layer": "resid_1"}, FOLDER, {}, "are at `blocks.0"),
        ({"layer": "embed"}, FOLDER, {}, "are at `blocks.0"),
        ({"layer": "0-att-kk"}, FOLDER, {}, "are in the residual stream"),
        ({"layer": "0", "component": "mlp"}, FOLDER, {}, "`component` is mlp"),
        ({"layer": "0-gemmascope-res-16k"}, FOLDER, {}, f"number {len(ROWS)}"),
    ],
)
def test_labels_of_another_model_or_dictionary(tmp_path, subject, origin, source, stated, message):
    toys.save_dictionary(tmp_path / "sae", ROWS, ROWS, **stated)
    suite = Suite(labels="a.csv", model=Model(source=source), data="d.txt", dictionary="sae")
    features = labelled(suite, Paths(tmp_path, tmp_path), subject, Options())

    def check(suite):
        return require_own_labels(Origin("a.csv", **origin), suite, suite.model, subject, features)

    if message:
        with pytest.raises(ei.ClaimError, match=message):
            check(suite)
    if not message or "model" in origin:
        meant = suite.but(where={"modelId": origin["model"]}) if message else suite
        assert check(meant) is None


def test_a_dictionarys_labels_are_not_the_neurons(tmp_path, subject):
    suite = Suite(labels="a.csv", model="m", data="d.txt", neurons=1)
    about = suite, Model(source=FOLDER), subject
    neurons = labelled(suite, Paths(tmp_path, tmp_path), subject, Options())
    require_own_labels(Origin(layer="1"), *about, neurons)
    with pytest.raises(ei.ClaimError, match="that is a dictionary"):
        require_own_labels(Origin(layer="1-mlp-sm"), *about, neurons)
