import json
import re
import shlex
from pathlib import Path

import pytest
from doc_pages import blocks
from records import Desk


@pytest.fixture
def desk(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Desk(capsys)


def forwards_and_back(desk):
    back = desk.ei("diff", "record.json", "old.json")
    return desk.ei("diff", "old.json", "record.json"), back


def add_failure(desk):
    failed = desk.check("wrong", "intervention") | {"title": "another"}
    desk.claim("wrong")["gates"]["intervention"]["checks"].append(failed)


def test_a_record_does_not_differ_from_itself_or_by_rounding(desk):
    desk.check("cue", "intervention")["estimate"] += 1e-4
    desk.claim("cue")["gates"]["evidence"]["checks"].reverse()
    assert (forwards_and_back(desk), desk.out) == ((0, 0), "no differences\n")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d.demote("cue", "invariance", "unknown", "causal"), "validated -> causal"),
        (lambda d: d.demote("cue", "evidence", "fail", "refuted"), "validated -> refuted"),
        (lambda d: d.demote("borrowed", "invariance", "fail", "causal"), "invariance: unknown ->"),
        (lambda d: d.check("wrong", "evidence", 1).update(crashed=True), "pass -> error"),
        (lambda d: d.claim("cue")["gates"]["invariance"]["checks"].pop(), "pass gone: BOS off"),
        (add_failure, "new fail: another"),
        (lambda d: d.unregister("cue"), "registration: registered -> unregistered"),
        (lambda d: d.claim("cue")["registration"].update(amendments=[]), "amendment of .* is gone"),
        (lambda d: d.claim("cue").update(fast=True), "now a quick look"),
        (lambda d: d.claim("cue").update(partial=True), "now a partial run"),
        (lambda d: d.claim("cue").update(red=True), "now red"),
        (lambda d: d.claim("cue").update(attributed_to="system"), "model -> system"),
        (lambda d: d.record["claims"].pop(), "gone; it was refuted"),
        (lambda d: d.record.update(errors=["b: not collected"]), "new error: b"),
        (lambda d: d.record.update(shard={"index": 1}), "one shard"),
        (lambda d: d.record["labels"].pop(), "label 2: gone"),
        (lambda d: d.record["labels"][0].update(partial=True), "now a partial run"),
        (lambda d: d.record["labels"][1].update(status="fail", change="dead"), r"fail \(dead\)"),
    ],
)
def test_what_is_worse_one_way_is_not_worse_the_other(desk, change, words):
    change(desk)
    assert forwards_and_back(desk) == (1, 0)
    assert re.search(f"WORSE .*{words}", desk.out)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d.check("cue", "intervention").update(estimate=-2.0), "still pass: ablate"),
        (lambda d: d.claim("cue")["model"].update(name="toy@1"), "toy@97a638c -> toy@1"),
        (lambda d: d.claim("cue").update(expect="causal"), "expect: 'validated' -> 'causal'"),
        (lambda d: d.record["labels"][2].update(description="\x1b[2J"), '"=a|b" -> "\ufffd[2J"'),
        (lambda d: d.ladder("cue", surrogates="fail"), "ladder, new fail: surrogates"),
    ],
)
def test_a_change_that_is_no_worse_is_shown(desk, change, words):
    change(desk)
    assert forwards_and_back(desk) == (0, 0)
    assert words in desk.out


def test_a_claim_may_not_change_behind_the_lock_files_back(desk):
    state = desk.claim("wrong")["registration"]
    state["hash"] = "0" * 32
    assert desk.ei("diff", "old.json", "record.json") == 1
    state["amendments"] = [{"date": "2027-01-01", "changed": ["data"], "reason": "More items"}]
    assert desk.ei("diff", "old.json", "record.json") == 0
    assert "amended 2027-01-01 (data): More items" in desk.out


def test_one_worse_label_is_not_lost_among_thousands(desk):
    label = desk.record["labels"][0]
    desk.record["labels"] += [label | {"id": f"s::{n}", "name": str(n)} for n in range(3, 3000)]
    desk.record["labels"][-1] |= {"status": "unknown", "red": True}
    assert desk.ei("diff", "old.json", "record.json") == 1
    assert "WORSE  label 2999: added, unknown" in desk.out
    assert "and 2977 more, 0 for the worse" in desk.out


def test_labels_that_were_just_recorded_are_not_called_unchanged(desk):
    desk.record["labels"][0] |= {"status": "fail", "change": "dead", "red": True}
    Path("old.json").write_text(json.dumps(desk.record))
    for label in desk.record["labels"]:
        label.update(status="pass", change="unchanged", red=False, reason="recorded", recorded=True)
    assert desk.ei("diff", "old.json", "record.json") == 0
    assert [line.strip() for line in desk.out.splitlines()[1:-1]] == [
        "now recorded as a baseline, and not compared",
        "label 0: fail (dead) -> pass (recorded): recorded",
    ]


def test_a_record_that_contradicts_itself_is_not_compared(desk):
    desk.claim("wrong")["disposition"] = "validated"
    assert desk.ei("diff", "old.json", "record.json") == 1
    assert "its gates give refuted" in desk.err


def test_the_examples_in_the_docs_run_and_print_what_is_shown(desk):
    Path("README.md").write_text("# A model\n")
    lines = "".join(blocks("docs/cards.md", "sh")).splitlines()
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("ei ")]
    assert len(commands) == 5
    for command in commands:
        assert desk.ei(*command[1:]) == 0, desk.err
    assert desk.ei("card", "old.json", "README.md") == 0
    card = Path("README.md").read_text()
    assert all(line in card for line in blocks("docs/cards.md", "markdown")[0].splitlines())
    desk.demote("cue", "invariance", "unknown", "causal")
    assert desk.ei("diff", "old.json", "record.json") == 1
    assert desk.out.startswith(blocks("docs/cards.md", "text")[0])
