"""`--ei-shard` and `ei merge`, against a serial run of the same tests."""

import json
import shutil
from collections import Counter

import pytest
import sharded
import toys
from hypothesis import given
from hypothesis import strategies as st
from sharded import CHEAP, ei, read, write_suite

from pytest_ei.distributed.plan import assign


class Shards:
    def __init__(self, pytester):
        self.pytester, self.path = pytester, pytester.path

    def one(self, index, count, *arguments, apart=False):
        start = self.pytester.runpytest_subprocess if apart else self.pytester.runpytest_inprocess
        return start(f"--ei-shard={index}/{count}", f"--ei-json={index}.json", *arguments)

    def all(self, count, *arguments):
        return [self.one(index, count, *arguments).ret for index in range(1, count + 1)]

    def merge(self, *indices):
        return ei("merge", *(f"{index}.json" for index in indices), "-o", "merged.json")

    def equals_serial(self, count, *arguments):
        """The exit code, which the serial run and the merged shards must share."""
        serial = self.pytester.runpytest_inprocess("--ei-json=serial.json", *arguments)
        self.codes = self.all(count, *arguments)
        assert self.merge(*range(count, 0, -1)) == serial.ret
        assert (self.path / "merged.json").read_text() == (self.path / "serial.json").read_text()
        return serial.ret


@pytest.fixture
def shards(pytester):
    sharded.write_project(pytester.path)
    return Shards(pytester)


def unknown_claims(file="merged.json"):
    return [
        claim["id"][0]
        for claim in read(file)["claims"]
        if {gate["status"] for gate in claim["gates"].values()} == {"unknown"}
        and (claim["red"], claim["met"], claim["partial"]) == (True, False, True)
    ]


@given(
    st.lists(st.lists(st.sampled_from("abcdefghij"), min_size=1, max_size=3), max_size=6),
    st.integers(1, 5),
    st.randoms(),
)
def test_a_plan_keeps_groups_whole_whatever_their_order(groups, count, random):
    tests = list("abcdefghijkl")
    plan = assign(tests, groups, count)
    assert sorted(plan) == tests
    assert all(len({plan[test] for test in group}) == 1 for group in groups)
    assert assign(random.sample(tests, 12), random.sample(groups, len(groups)), count) == plan


def test_claims_are_dealt_evenly_however_many_plain_tests_lie_between():
    claims = [[f"{name}::{gate}" for gate in range(7)] for name in "adgjmp"]
    plain = list("bcefhiklno")
    plan = assign(plain + [test for claim in claims for test in claim], claims, 3)
    assert Counter(plan[claim[0]] for claim in claims) == {1: 2, 2: 2, 3: 2}
    assert Counter(plan[test] for test in plain) == {1: 4, 2: 3, 3: 3}


@pytest.mark.slow
def test_measured_claims_and_labels_merge_to_the_serial_record(project, capsys):
    project.claim("a")
    project.claim("b", target={"heads": ["L0H1"]}, across=None, expect="refuted")
    (project.path / "corpus.txt").write_text("\n".join(r["prompt"] for r in toys.cue_rows()))
    (project.path / "labels.csv").write_text("index,description\n0,one\n10,two\n2,three\n")
    suite = "labels: labels.csv\nmodel: toy\nneurons: 1\ndata: corpus.txt\n"
    (project.path / "s.labels.yaml").write_text(suite)
    assert project.run("--ei-update", "s.labels.yaml").ret == 0
    shards = Shards(project.pytester)
    assert shards.equals_serial(3, "--ei-no-cache") == 0
    assert [c["disposition"] for c in read("merged.json")["claims"]] == ["validated", "refuted"]
    assert [len(read(f"{index}.json")["labels"]) for index in (1, 2, 3)] == [0, 0, 3]
    capsys.readouterr()
    assert shards.merge(1, 2) == 1
    labels = read("merged.json")["labels"]
    assert [(e["index"], e["status"], e["red"]) for e in labels] == [
        (index, "unknown", True) for index in (0, 2, 10)
    ]
    printed = capsys.readouterr().out
    assert "a.claim.yaml  VALIDATED" in printed
    assert "shard 3/3: no record" in printed


@pytest.mark.slow
def test_claims_that_share_a_check_stay_together_and_every_test_runs_once(shards):
    plain = "@pytest.mark.parametrize('x', range(8))\ndef test_plain(x): print(x, file=LOG)"
    log = "import pytest\nLOG = open('ran.txt', 'a', buffering=1)\n"
    shards.pytester.makepyfile(test_m=sharded.SHARED_CHECKS + log + plain)
    assert shards.equals_serial(3, *CHEAP) == 0
    held = [[c["id"].split("::")[-1] for c in read(f"{i}.json")["claims"]] for i in (1, 2, 3)]
    assert held == [["a.claim.yaml", "alone"], ["b.claim.yaml", "p", "q", "r"], ["c.claim.yaml"]]
    assert sorted((shards.path / "ran.txt").read_text().split()) == sorted("01234567" * 2)


@pytest.mark.slow
def test_an_empty_shard_is_green_but_an_empty_run_is_not(shards):
    assert shards.equals_serial(4, *CHEAP) == 0
    assert (shards.codes, read("4.json")["claims"]) == ([0] * 4, [])
    assert shards.equals_serial(2, "-k", "misspelt") == pytest.ExitCode.NO_TESTS_COLLECTED


@pytest.mark.slow
def test_a_red_claim_keeps_the_merge_red(shards):
    sharded.write_claim(shards.path, "b", source=None)
    assert (shards.equals_serial(2, *CHEAP), shards.codes) == (1, [0, 1])


@pytest.mark.slow
def test_a_failed_plain_test_keeps_the_merge_red_and_is_named(shards, capsys):
    shards.pytester.makepyfile(test_m="def test_plain(): assert 0")
    assert shards.equals_serial(2, *CHEAP) == 1
    capsys.readouterr()
    shards.merge(1, 2)
    assert "FAILED test_m.py::test_plain" in capsys.readouterr().out


@pytest.mark.slow
def test_a_plugin_that_fails_the_run_at_its_end_keeps_the_merge_red(shards):
    shards.pytester.makeconftest(
        "import pytest\n@pytest.hookimpl(trylast=True)\n"
        "def pytest_sessionfinish(session): session.exitstatus = 1"
    )
    assert shards.equals_serial(1, *CHEAP) == 1


@pytest.mark.slow
def test_a_claim_that_cannot_be_collected_ends_the_merge_as_it_ends_a_serial_run(shards):
    sharded.write_claim(shards.path, "b", rivls="x")
    assert shards.equals_serial(2, *CHEAP) == pytest.ExitCode.INTERRUPTED
    assert read("merged.json")["errors"] == ["b.claim.yaml: not collected"]


def test_a_shard_stopped_by_x_keeps_what_it_found(shards):
    sharded.write_claim(shards.path, "a", source=None)
    assert shards.all(2, "-x", *CHEAP) == [1, 0]
    assert (shards.merge(1, 2), read("merged.json")["errors"]) == (1, [])
    assert [claim["red"] for claim in read("merged.json")["claims"]] == [True, False, False]


def edit(change):
    def damage(file):
        record = read(file)
        change(record["shard"])
        file.write_text(json.dumps(record))

    return damage


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.unlink(), "No such file"),
        (lambda file: file.write_text(file.read_text()[:-200]), "cut short"),
        (edit(lambda shard: shard.update(finished=False)), "did not finish"),
        (edit(lambda shard: shard.update(version=2)), "shard format 2"),
        (edit(lambda shard: shard["plan"]["members"].clear()), "damaged"),
        (edit(lambda shard: shard.pop("exit")), "damaged"),
    ],
)
def test_a_shard_that_is_not_whole_leaves_its_claims_unknown(shards, damage, message):
    sharded.write_claim(shards.path, "a", expect="draft")
    assert shards.all(2, *CHEAP) == [0, 0]
    damage(shards.path / "1.json")
    assert (shards.merge(1, 2), unknown_claims()) == (1, ["a", "c"])
    assert message in " ".join(read("merged.json")["errors"])


@pytest.mark.slow
def test_a_missing_shard_of_plain_tests_alone_is_red(shards):
    shards.pytester.makepyfile(test_m="def test_plain(): pass")
    shards.all(4, *CHEAP)
    assert (shards.merge(1, 2, 3), unknown_claims()) == (1, [])
    assert read("merged.json")["errors"] == ["shard 4/4: no record"]


def test_a_shard_that_exits_early_with_0_is_unfinished(shards):
    shards.pytester.makeconftest(
        "import pytest\ndef pytest_runtest_logfinish(): pytest.exit('enough', returncode=0)"
    )
    assert shards.all(1, *CHEAP) == [0]
    assert (shards.merge(1), unknown_claims()) == (1, ["a", "b", "c"])


@pytest.mark.slow
def test_a_killed_run_leaves_no_earlier_record_to_publish(shards):
    run = ["--ei-json=record.json", *CHEAP]
    assert shards.pytester.runpytest_inprocess(*run).ret == 0
    sharded.kill_at(shards.path, "c.claim.yaml::source")
    assert shards.pytester.runpytest_subprocess(*run).ret == -9
    assert read("record.json")["errors"] == ["the run did not finish"]


@pytest.mark.slow
def test_a_killed_shard_replaces_the_record_of_an_earlier_run(shards):
    shards.all(2, *CHEAP)
    sharded.kill_at(shards.path, "c.claim.yaml::source")
    assert shards.one(1, 2, *CHEAP, apart=True).ret == -9
    assert (shards.merge(1, 2), unknown_claims()) == (1, ["a", "c"])
    assert (shards.merge(1), unknown_claims()) == (1, ["a", "b", "c"])


def stricter(folder):
    sharded.write_claim(folder, "a", alpha=0.01)


@pytest.mark.parametrize(
    ("change", "count", "arguments", "message"),
    [
        (None, 3, CHEAP, "1.json is one of 2 shards, and 2.json is one of 3"),
        (None, 2, ["-k", "source"], "they selected different tests"),
        (None, 2, [*CHEAP, "--ei-fast"], "--ei-fast is False in one and True in the other"),
        (stricter, 2, CHEAP, "different versions of a.claim.yaml"),
        (lambda f: (f / "rows.jsonl").write_text("{}"), 2, CHEAP, "different versions of a.claim"),
        (lambda f: sharded.write_claim(f, "d"), 2, CHEAP, "only 2.json collected d.claim.yaml"),
    ],
)
def test_shards_of_different_runs_are_refused(shards, capsys, change, count, arguments, message):
    shards.one(1, 2, *CHEAP)
    if change:
        change(shards.path)
    shards.one(2, count, *arguments)
    assert shards.merge(1, 2) == 1
    assert message in capsys.readouterr().err
    assert not (shards.path / "merged.json").exists()


def test_a_changed_metric_is_another_version_of_its_claim(shards, capsys):
    sharded.write_claim(shards.path, "c", metric="metric.py:score")
    for index in (1, 2):
        (shards.path / "metric.py").write_text(f"def score(logits, row): return {index}")
        shards.one(index, 2, *CHEAP)
    assert shards.merge(1, 2) == 1
    assert "different versions of c.claim.yaml" in capsys.readouterr().err


@pytest.mark.parametrize("file", ["models/m.yml", "models/lab/m.yaml", "s.labels.baseline.json"])
def test_another_pin_or_baseline_is_another_version_of_a_suite(shards, capsys, file):
    write_suite(shards.path, model="lab/m")
    (shards.path / file).parent.mkdir(parents=True, exist_ok=True)
    for index in (1, 2):
        (shards.path / file).write_text(f'{{"revision": "{index}"}}')
        shards.one(index, 2, "--setup-only", "s.labels.yaml")
    assert shards.merge(1, 2) == 1
    assert "different versions of s.labels.yaml" in capsys.readouterr().err


def test_a_shard_may_write_a_baseline_before_another_starts(shards):
    write_suite(shards.path)
    for index in (1, 2):
        shards.one(index, 2, "--ei-update", "--setup-only", "s.labels.yaml")
        (shards.path / "s.labels.baseline.json").write_text("{}")
    shards.merge(1, 2)
    assert len(read("merged.json")["labels"]) == 2


@pytest.mark.slow
def test_shards_from_two_checkouts_merge(shards, tmp_path):
    shards.pytester.makepyfile(
        test_m="import os\n"
        + sharded.SHARED_CHECKS
        + "here = p.but(model={'source': os.path.dirname(__file__)})"
    )
    shards.one(1, 2, *CHEAP)
    shards.one(2, 2, *CHEAP, str(shutil.copytree(shards.path, tmp_path / "elsewhere")))
    assert (shards.merge(1, 2), len(read("merged.json")["claims"])) == (0, 8)


@pytest.mark.slow
def test_files_that_are_not_one_shard_each_are_refused(shards, capsys):
    shards.equals_serial(2, *CHEAP)
    before = {file: read(file) for file in ("1.json", "merged.json")}
    for files, out, message in [
        (["1.json", "2.json", "1.json"], "merged.json", "are both shard 1/2"),
        (
            ["1.json", "serial.json"],
            "merged.json",
            "serial.json: this is the record of a whole run",
        ),
        (["2.json"], "1.json", "1.json is a shard's record"),
        (["absent.json"], "merged.json", "no shard could be read"),
        (["1.json", "2.json"], "./1.json", "is one of the files to merge"),
    ]:
        assert ei("merge", *files, "-o", out) == 1
        assert message in capsys.readouterr().err
    assert {file: read(file) for file in before} == before


@pytest.mark.parametrize("arguments", [["0/2"], ["3/2"], ["2"], ["1/99999"], ["1/2", "--lf"]])
def test_a_shard_that_makes_no_sense_is_refused(shards, arguments):
    result = shards.pytester.runpytest_inprocess("--ei-shard", *arguments)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.re_match_lines([r".*--ei-shard.*(write I/N|cannot go with --lf)"])


@pytest.mark.slow
def test_workers_run_a_shard_and_an_empty_one(shards):
    shards.equals_serial(4, *CHEAP)
    alone = read("1.json"), read("4.json")
    assert [shards.one(index, 4, "-n1", *CHEAP, apart=True).ret for index in (1, 4)] == [0, 0]
    assert (read("1.json"), read("4.json")) == alone


@pytest.mark.slow
@pytest.mark.parametrize(("workers", "whom"), [([], "self"), (["-n1"], "parent")])
def test_ctrl_c_writes_a_record_with_the_unfinished_gates_unknown(shards, workers, whom):
    sharded.kill_at(shards.path, "b.claim.yaml::firewall", "SIGINT", whom)
    result = shards.pytester.runpytest_subprocess("--ei-json=record.json", *workers, *CHEAP)
    record = read("record.json")
    assert (result.ret, record["errors"]) == (2, ["the run was interrupted"])
    statuses = [claim["gates"]["firewall"]["status"] for claim in record["claims"]]
    assert statuses[1:] == ["unknown", "unknown"]
    assert statuses[0] == "pass" or workers  # a worker's report may still be on its way
