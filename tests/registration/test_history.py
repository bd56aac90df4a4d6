"""What the lock file remembers: renames, orphans, earlier runs, and claims that were not run."""

import json
import shutil
import sys
from pathlib import Path

import paper_project as paper
import pytest
import toys

import pytest_ei as ei
from pytest_ei.cli.main import main
from pytest_ei.record.runs import make_record
from pytest_ei.registration import earlier_runs, lock_file
from pytest_ei.registration.lock import register, registration
from pytest_ei.spec.claims.located import locate

LOWER = {"predicts": [{"ablate": {"drops": 0.1}}]}


class Folder:
    def __init__(self, pytester, capsys):
        self.pytester, self.path, self.capsys = pytester, pytester.path, capsys
        paper.start(self.path)

    def claim(self, name="a", **changes):
        return paper.claim(self.path, name, **changes)

    def amended(self, name="a"):
        ei.register(self.claim(name, seed=1))
        ei.register(file := self.claim(name), reason="first")
        return file

    def register(self, *arguments):
        """The exit code, the lines printed and the remarks."""
        self.capsys.readouterr()
        code = main(["register", *arguments])
        for name in [name for name in sys.modules if name.startswith("test_paper")]:
            del sys.modules[name]
        printed = self.capsys.readouterr()
        return code, printed.out.splitlines(), printed.err

    def record(self, *arguments, file="record.json"):
        self.pytester.runpytest_inprocess(f"--ei-json={file}", "-k", "source", *arguments)
        return json.loads((self.path / file).read_text())

    def lock(self, folder="."):
        return json.loads((self.path / folder / "ei.lock").read_text())


@pytest.fixture
def folder(pytester, capsys, monkeypatch):
    import pytest_ei.plugin.collection
    import pytest_ei.plugin.search  # noqa: F401

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return Folder(pytester, capsys)


def state(file):
    return registration(locate(file))


@pytest.mark.parametrize("name", ["b", "elsewhere/a"])
@pytest.mark.parametrize("also", [{}, {"claim": "Reworded"}, {"target": {"heads": ["L0H1"]}}])
def test_a_claim_that_is_renamed_and_changed_needs_a_reason_and_keeps_its_history(
    folder, name, also
):
    folder.amended().unlink()
    file, before = folder.claim(name, **LOWER, **also), folder.lock()
    with pytest.raises(ei.ClaimError, match=r"which was a\.claim\.yaml, has changed .*predicts"):
        ei.register(file)
    assert folder.lock() == before
    assert ei.register(file, reason="second") == "amended"
    first, second = state(file).amendments
    assert (state(file).status, first["reason"], second["reason"]) == (
        "registered",
        "first",
        "second",
    )
    assert (second["was"]["name"], second["changed"][-1]) == ("a.claim.yaml", "name")
    assert "a.claim.yaml" not in folder.lock()["claims"]


def test_a_pure_rename_needs_no_reason_and_a_copy_is_new(folder):
    original = folder.amended()
    copy = folder.claim("copy")
    assert ei.register(copy) == "registered"
    assert (state(copy).amendments, len(state(original).amendments)) == ((), 1)
    original.unlink()
    assert ei.register(folder.claim("sub/b")) == "renamed"
    moved = folder.claim("sub/b").rename(folder.path / "c.claim.yaml")
    assert ei.register(moved) == "renamed"
    assert state(moved).earlier_names == ("a.claim.yaml", "sub/b.claim.yaml")
    assert [each["reason"] for each in state(moved).amendments] == ["first"]


def test_each_of_several_renamed_claims_gets_its_own_history(folder):
    for seed in (1, 2):
        ei.register(folder.claim(f"old{seed}", seed=seed))
    for file in folder.path.glob("old*"):
        file.unlink()
    files = [folder.claim("x", seed=2, **LOWER), folder.claim("y", seed=1, **LOWER)]
    register(list(map(locate, [*files, folder.claim("z", seed=3, **LOWER)])), "why")
    names = [state(folder.path / f"{name}.claim.yaml").earlier_names for name in "xyz"]
    assert names == [("old2.claim.yaml",), ("old1.claim.yaml",), ()]


def test_history_is_not_taken_from_another_project(folder):
    paper.start(folder.path / "inner")
    ei.register(theirs := folder.claim("inner/a"))
    theirs.unlink()
    assert ei.register(folder.claim()) == "registered"
    assert list(folder.lock("inner")["claims"]) == ["a.claim.yaml"]


@pytest.mark.slow
def test_variables_are_followed_and_one_that_was_not_asked_for_is_no_orphan(folder):
    def module(name, keys):
        text = f"""import pytest_ei as ei
{name} = ei.Claim(**{paper.KEYS})
listed = {{key: ei.Claim(**{paper.KEYS}, seed=seed) for key, seed in {keys}.items()}}
@{name}.check("evidence")
def test_own(): assert len("ab") == 2
"""
        paper.write(folder.path, {"test_paper.py": text})

    module("old", {"x": 1, "y": 2})
    assert folder.register(".")[0] == 0
    assert folder.register("test_paper.py::old")[1] == ["unchanged  test_paper.py::old"]
    module("new", {"x": 1, "z": 2})
    assert folder.register("test_paper.py::new")[1] == [
        "renamed    test_paper.py::new",
        "orphaned   test_paper.py::listed-y (0 amendments)",
    ]
    assert folder.register(".")[1][-1] == "renamed    test_paper.py::listed-z"
    record = folder.record(str(folder.claim()))
    assert (len(record["not_run"]), record["orphaned"]) == (3, [])
    code, _, remarks = folder.register("--retire", "test_paper.py::listed-x", "--reason", "no")
    assert (code, "still exists" in remarks) == (1, True)


@pytest.mark.slow
def test_an_orphan_is_reported_until_it_is_retired_with_a_reason(folder):
    gone = folder.amended("sub/gone")
    other = {"claim": "Another", "target": {"heads": ["L1H1"]}}
    folder.claim(**other)
    assert folder.register("--retire", "sub/gone.claim.yaml", "--reason", "no")[0] == 1
    gone.unlink()
    assert folder.register(".")[:2] == (
        0,
        ["registered a.claim.yaml", "orphaned   sub/gone.claim.yaml (1 amendment)"],
    )
    assert folder.record()["orphaned"] == [{"id": "sub/gone.claim.yaml", "amendments": 1}]
    assert folder.register("--retire", "sub/gone.claim.yaml")[0] == 1
    assert "is in no ei.lock" in folder.register("--retire", "typo", "--reason", "x")[2]
    assert folder.register("--retire", "sub/gone.claim.yaml", "--reason", "a dead end")[0] == 0
    record = folder.record()
    assert (record["orphaned"], record["not_run"]) == ([], [])
    assert record["retired"] == [
        {"id": "sub/gone.claim.yaml", "date": earlier_runs.today(), "reason": "a dead end"}
    ]
    assert ei.register(folder.claim("alike", claim="The same head, but more")) == "registered"
    back = folder.claim("back", **LOWER)
    assert ei.register(back, reason="again") == "amended"
    assert [each["reason"] for each in state(back).amendments] == ["first", "a dead end", "again"]
    assert "retired" not in folder.lock("sub")


def test_no_refused_term_reaches_a_record_from_the_lock():
    said = "GPT-2 is miserable"
    ledger = {"registered": [said, "feels.claim.yaml"], "retired": [{"id": "a", "reason": said}]}
    record = make_record(ledger=ledger)
    assert "miserable" not in json.dumps(record)
    assert "feels.claim.yaml" in record["not_run"]


@pytest.mark.slow
def test_a_record_names_the_registered_claims_that_were_not_run(folder):
    ids = [f"sub/{name}.claim.yaml" for name in "abcdefgh"]
    register([locate(folder.claim(f"sub/{name}")) for name in "abcdefgh"])
    ei.register(folder.claim("above"))
    assert folder.record(ids[0])["not_run"] == ids[1:]
    assert folder.record("sub")["not_run"] == []
    assert folder.record("sub", "-k", "source and b.claim")["not_run"] == [ids[0], *ids[2:]]


@pytest.mark.slow
def test_workers_and_shards_agree_on_what_was_not_run(folder):
    register([locate(folder.claim(name)) for name in "abcd"])
    (folder.path / "d.claim.yaml").unlink()
    two = ["a.claim.yaml", "b.claim.yaml"]
    expected = (["c.claim.yaml"], [{"id": "d.claim.yaml", "amendments": 0}])
    record = folder.record("-n", "1", *two)
    assert (record["not_run"], record["orphaned"]) == expected
    for index in (1, 2):
        folder.record(f"--ei-shard={index}/2", *two, file=f"{index}.json")
    for files in (["1.json", "2.json"], ["2.json"]):
        main(["merge", *files, "-o", "merged.json"])
        record = json.loads((folder.path / "merged.json").read_text())
        assert (record["not_run"], record["orphaned"]) == expected


def test_waivers_are_kept_in_plain_text(folder):
    file = folder.claim(waive={"deceptive": "the data set's own name"})
    ei.register(file)
    waivers = [{"word": "deceptive", "reason": "the data set's own name"}]
    assert folder.lock()["claims"][file.name]["waivers"] == waivers
    ei.register(folder.claim(), reason="no longer needed")
    assert state(file).amendments[0]["was"]["waivers"] == waivers


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"claims": {', '"claims": {"a.claim.yaml": {},', "holds `a.claim.yaml` twice"),
        ('"amendments": []', '"amendments": ["typo"]', r"a.claim.yaml.amendments\[0\]: expected"),
        ('"amendments": []', '"amendments": "typo"', "amendments: Input should be a valid list"),
        ('"cover": 2', '"cover": 3', "upgrade pytest-ei"),
    ],
)
def test_a_lock_that_was_edited_wrongly_gives_a_message(folder, old, new, message):
    ei.register(file := folder.claim())
    lock = folder.path / "ei.lock"
    lock.write_text(lock.read_text().replace(old, new))
    for act in (ei.register, state):
        with pytest.raises(ei.ClaimError, match=message):
            act(file)


def test_names_are_printed_as_text(folder):
    names = ["\x1b[2Ja\n::error::b", "c##[error]"]
    for name in names:
        folder.claim(name)
    lines = folder.register(".")[1]
    for name in names:
        folder.claim(name, seed=1)
    lines += folder.register(".")[2].splitlines()
    assert (len(lines), lines[0]) == (5, r"registered \x1b[2Ja\n::error::b.claim.yaml")
    assert not any("\x1b" in line or "##[" in line or line.startswith("::") for line in lines)


def test_a_lock_is_parsed_once_for_all_its_claims(folder, monkeypatch):
    register(claims := [locate(folder.claim(name)) for name in "abcde"])
    reads, read_text = [], lock_file.read_text
    monkeypatch.setattr(lock_file, "read_text", lambda *a: reads.append(a) or read_text(*a))
    assert ({registration(each).status for each in claims}, len(reads)) == ({"registered"}, 1)


@pytest.mark.parametrize("release", ["495a725", "801704e"])
def test_a_released_lock_holds_and_gains_the_wider_cover_with_no_amendment(folder, release):
    paper.write_released(folder.path)
    folder.pytester.syspathinsert()
    shutil.copy(Path(__file__).parents[1] / f"released/{release}.lock", folder.path / "ei.lock")
    before = folder.lock()["claims"]
    claims = [*folder.path.glob("*.claim.yaml"), __import__("test_released").claim]
    assert [state(each).status for each in claims] == ["registered"] * 4
    assert folder.register(".")[0] == 0
    assert [state(each).status for each in claims] == ["registered"] * 4
    for key, entry in folder.lock()["claims"].items():
        kept = ("amendments", "registered")
        assert [entry[each] for each in kept] == [before[key][each] for each in kept]
    (folder.path / "network/chat_template.jinja").write_text("another")
    assert [state(each).changed for each in claims] == [("model",)] * 4


def test_a_released_entry_follows_its_claim(folder):
    paper.write_released(folder.path)
    shutil.copy(Path(__file__).parents[1] / "released/801704e.lock", folder.path / "ei.lock")
    moved = (folder.path / "template.claim.yaml").rename(folder.path / "b.claim.yaml")
    assert (ei.register(moved), len(state(moved).amendments)) == ("renamed", 1)


@pytest.fixture
def quick(project):
    """Writes a claim that is soon judged."""

    def write(name="a", drops=1.0, **changes):
        predicts = [{"ablate": {"drops": drops, "controls": 0}}]
        keys = {"evidence": None, "rivals": None, "across": None, "predicts": predicts}
        return project.claim(name, register=False, **keys | changes)

    return write


@pytest.mark.slow
def test_a_run_before_registering_is_kept_in_the_lock(project, quick, monkeypatch):
    files = {quick()} | set(project.path.iterdir())
    with monkeypatch.context() as patch:
        patch.setattr(earlier_runs, "today", lambda: "2020-02-02")
        ei.run(quick(), fast=True, cache=False)
    assert set(project.path.iterdir()) == files
    ei.run(quick())
    quick().unlink()
    project.write_rows("rows.jsonl", toys.cue_rows()[::-1][:50])
    project.write_rows("fresh.jsonl", toys.cue_rows(seed=5))
    ei.register(fresh := quick("fresh", data="fresh.jsonl"))
    ei.register(other := quick("other", target={"heads": ["L0H1"]}))
    ei.register(file := quick("b", drops=0.5, claim="Reworded"))
    assert (state(fresh).run_before, state(other).run_before) == (None, None)
    monkeypatch.setenv("EI_CACHE", str(file / "cannot be written"))
    record = ei.run(file).record
    (claim,) = record["claims"]
    assert record["not_run"] == ["fresh.claim.yaml", "other.claim.yaml"]
    assert claim["registration"]["run_before"] == "2020-02-02"
    assert claim["gates"]["intervention"]["checks"][-1]["status"] == "pass"
    ei.register(quick("b", drops=0.4), reason="on another machine")
    assert state(file).run_before == "2020-02-02"


def test_a_run_after_registering_counts_only_for_an_amendment(project, quick):
    file = quick()
    project.run("-k", "source or boundary")
    ei.register(file)
    project.run("-k", "intervention")
    file = file.rename(project.path / "b.claim.yaml")
    assert ei.register(file) == "renamed"
    assert state(file).run_before is None
    ei.register(quick("b", target={"heads": ["L0H1"]}), reason="the wrong head")
    assert state(file).run_before == earlier_runs.today()


@pytest.mark.slow
def test_an_own_check_counts_as_a_run_and_what_it_fills_changes_no_hash(project, capsys):
    body = """
        STATE = {"calls": 0}
        def count(state): state["calls"] += 1
        def test_plain(): count(STATE)
        @claim.check("evidence")
        def test_own(): assert count(STATE) is None
        second = claim.but(seed=1)
        second.check("evidence")(test_own)
    """
    keys = {"evidence": None, "rivals": None, "predicts": None}
    project.module(body, name="test_counted", register=False, **keys)
    project.run("-k", "test_own")
    assert main(["register", "."]) == 0
    del sys.modules["test_counted"]
    found = project.run("-k", "test_own or test_plain or intervention").claims
    states = [
        (c["registration"]["status"], c["registration"]["run_before"]) for c in found.values()
    ]
    assert states == [("registered", earlier_runs.today())] * 2
