"""The run folder, its provenance, and the options that write a run's outputs."""

import csv
import errno
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import made_records as made
import numpy as np
import pytest
import sharded
from made_records import HOSTILE
from markdown_it import MarkdownIt
from records import RELEASED

from pytest_ei.record.redaction import Redactor
from pytest_ei.report import html, run_folder, working_tree
from pytest_ei.report.provenance import Provenance

# In pieces, so that no scanner takes these for real ones.
TOKEN = "hf_" + "aB3d" * 8
KEY = "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIEowIBAAKC\n-----END RSA " + "PRIVATE KEY-----"


def git(folder, *arguments):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    command = ["git", *who, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def commit(folder, files):
    put(folder, files)
    git(folder, "add", "--all")
    git(folder, "commit", "--message=files")


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


@pytest.fixture
def repository(tmp_path):
    git(tmp_path, "init", "work")
    return tmp_path / "work"


def written(root, record=None, command=("pytest",)):
    provenance = Provenance(command, root, root)
    return run_folder.write(root / "runs", record or made.record([made.claim()]), "", provenance)


def facts(folder):
    return json.loads((folder / "provenance.json").read_text())


def everything(folder):
    return "\n".join(p.read_text(errors="replace") for p in folder.rglob("*") if p.is_file())


def table(file, **keys):
    with file.open(newline="", encoding="utf-8-sig") as opened:
        return list(csv.reader(opened, **keys))


def test_a_label_keeps_its_test_of_meaning_in_the_interpretation(tmp_path):
    tested = {"status": "unknown", "reason": "it is not shown to beat the decoys"}
    label = made.label(1, status="unknown", tracks_the_text=tested, next_step="reword it")
    text = (written(tmp_path, made.record([], [label])) / "INTERPRETATION.md").read_text()
    assert "tracks the text: unknown, it is not shown to beat the decoys; next: reword it" in text


def test_two_runs_in_one_second_get_a_folder_each(tmp_path):
    provenance, record = Provenance(["pytest"], tmp_path, tmp_path), made.record([made.claim()])
    first, second = (run_folder.write(tmp_path, record, page, provenance) for page in "ab")
    assert re.fullmatch(r"\d{8}T\d{6}Z-f{12}", first.name)
    assert first.name < second.name
    assert [(each / "report.html").read_text() for each in (first, second)] == ["a", "b"]


def test_evidence_has_a_safe_file_for_each_check(tmp_path):
    ids = ["ioi[gpt2]", "ioi/gpt2", "../IOI::gpt2", "名前", "x" * 400]
    check = made.ablation(dose_response=[{"dose": 0.5, "values": [2.0, None]}])
    folder = written(tmp_path, made.record([made.claim(id, intervention=[check]) for id in ids]))
    index = json.loads((folder / "evidence/index.json").read_text())["files"]
    assert [each["claim"] for each in index] == ids
    assert len({each["file"].lower() for each in index}) == len(ids)
    for each in index:
        assert re.fullmatch(r"[\w-]+/[\w-]+\.csv", each["file"], re.ASCII)
        assert table(folder / "evidence" / each["file"]) == [
            ["row", "baseline", "value", "value_at_dose_0.5"],
            ["2", "3.0", "1.0", "2.0"],
            ["5", "2.5", "0.5", ""],
        ]


def test_text_stays_text_and_is_no_formula(tmp_path):
    claim = made.claim(
        "ioi[gpt2]", claim=HOSTILE, evidence=[made.check("own", "fail", reason=HOSTILE)]
    )
    folder = written(tmp_path, made.record([claim], [made.drifted(3, description=HOSTILE)]))
    (file,) = (folder / "evidence").glob("labels-*.csv")
    assert table(file)[1][:4] == [f'3 "{HOSTILE}"', "3", "fail", "drifted"]
    for delimiter in ",;":
        cells = [cell for row in table(file, delimiter=delimiter) for cell in row]
        assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
    tokens = MarkdownIt("js-default", {"html": True}).parse(
        (folder / "INTERPRETATION.md").read_text()
    )
    shown = [c.content for t in tokens for c in t.children or () if c.type == "text"]
    assert "ioi[gpt2]" in shown
    assert sum(HOSTILE in each for each in shown) == 4


def test_the_interpretation_gives_the_limits(tmp_path):
    untried = made.check("axis", "unknown", reason="no other prompt set was tried", title="")
    claim = made.claim(disposition="causal", invariance=[untried], not_tried=["step 9"], fast=True)
    text = (written(tmp_path, made.record([claim])) / "INTERPRETATION.md").read_text()
    assert "**May not be said:** that the result holds in another decomposition" in text
    assert "not decided:\n\n- Invariance: no other prompt set was tried\n" in text
    assert "**Not tried:** step 9" in text
    assert "may not be published" in text


@pytest.mark.slow
def test_the_patch_rebuilds_the_working_tree(repository, tmp_path):
    commit(repository, {"kept.py": "a = 1\n", "gone.txt": "x\n", ".gitignore": "ignored.json\n"})
    git(repository, "config", "diff.noprefix", "true")
    git(repository, "config", "color.ui", "always")
    wanted = {
        "kept.py": b'token = " Mary"\n',
        "claims/ioi[gpt2] é.claim.yaml": b"claim: no newline",
        "rows.csv": b"prompt\r\ncaf\xe9\r\n",
        "claims/__init__.py": b"",
    }
    put(repository, wanted | {"ignored.json": "{}", "diary.md": "private"})
    np.save(repository / "direction.npy", np.arange(4.0))
    wanted["direction.npy"] = (repository / "direction.npy").read_bytes()
    (repository / "gone.txt").unlink()
    written(repository)
    folder = written(repository)
    state = facts(folder)["git"]
    assert (state["commit"], state["dirty"]) == (git(repository, "rev-parse", "HEAD").strip(), True)
    git(tmp_path, "clone", "work", "copy")
    git(copy := tmp_path / "copy", "apply", str(folder / "uncommitted.patch"))
    files = (p for p in copy.rglob("*") if p.is_file() and ".git" not in str(p.relative_to(copy)))
    assert {p.relative_to(copy).as_posix(): p.read_bytes() for p in files} == wanted


def test_a_clean_tree_has_no_patch(repository):
    commit(repository, {"a.py": ""})
    folder = written(repository)
    assert facts(folder)["git"]["dirty"] is False
    assert not (folder / "uncommitted.patch").exists()


def test_a_repository_with_no_commit(repository):
    put(repository, {"staged.claim.yaml": "claim: one\n", "new.claim.yaml": "claim: two\n"})
    git(repository, "add", "staged.claim.yaml")
    folder = written(repository)
    assert facts(folder)["git"]["commit"] is None
    added = re.findall(r"\+claim: (\w+)", (folder / "uncommitted.patch").read_text())
    assert added == ["one", "two"]


@pytest.mark.parametrize("has_git", [True, False])
def test_outside_git(tmp_path, monkeypatch, has_git):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    if not has_git:
        monkeypatch.setenv("PATH", "")
    folder = written(tmp_path)
    assert facts(folder)["git"]["commit"] is None
    assert "not on record" in (folder / "INTERPRETATION.md").read_text()


def test_what_is_too_large_is_named(repository, monkeypatch):
    monkeypatch.setattr(working_tree, "MOST_FILE_BYTES", 500)
    monkeypatch.setattr(working_tree, "MOST_FILES", 2)
    put(repository, {"a.txt": "x" * 501, "b.yaml": "b\n", "c/d.py": "", "c/e.py": ""})
    withheld = facts(written(repository))["git"]["withheld"]
    assert [each["file"] for each in withheld] == ["a.txt", "c/d.py"]


def test_no_secret_reaches_the_folder(repository, monkeypatch):
    monkeypatch.setenv("LAB_API_KEY", "plain-words-only")
    monkeypatch.setenv("LAB_NOTE", "not-for-the-record")
    commit(repository, {".env": "A=1\n", "old.py": f"login('{TOKEN}')\n"})
    git(repository, "remote", "add", "origin", "https://me:p@ssw0rd@example.invalid/a.git")
    changes = {
        ".env": "A=in-the-env-file\n",
        "old.py": "login()\n",
        "credentials.json": '"in-the-credentials"',
        "conftest.py": f"login('{TOKEN}')\nuse('plain-words-only')\npassword = 'hunter22'\nx = 1\n",
        "deploy.txt": KEY,
    }
    put(repository, changes)
    command = ["pytest", "--hub-token", "first-value", "--api-key=second-value", "--max-tokens=5"]
    folder = written(repository, command=command)
    secrets = [TOKEN, "plain-words", "not-for-the", "ssw0rd", "in-the-env", "in-the-credentials"]
    secrets += ["hunter22", "MIIEow", "first-value", "second-value"]
    assert [each for each in secrets if each in everything(folder)] == []
    state = facts(folder)["git"]
    assert {each["file"] for each in state["withheld"]} == set(changes)
    assert state["remote"] == "https://[withheld]@example.invalid/a.git"
    assert facts(folder)["command"].endswith("--max-tokens=5")
    git(repository, "clone", ".", "../copy")
    git(repository.parent / "copy", "apply", str(folder / "uncommitted.patch"))
    assert (repository.parent / "copy/conftest.py").read_text().endswith("x = 1\n")


@pytest.mark.parametrize(
    "line",
    [
        '+{"prompt": "What is the password: tell me", "token": " Mary"}',
        "+revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e",
        '+pad_token = "<|endoftext|>"',
        "+hf_token=os.environ['HF_TOKEN']",
        "+from huggingface_hub import hf_hub_download",
        "+cite: https://example.invalid/@someone/task-specific-heads-in-transformers",
    ],
)
def test_ordinary_lines_are_left_alone(line):
    assert Redactor({"TOKENIZERS_PARALLELISM": "password"}).text(line) == line


def test_seeds_and_revisions_come_from_the_record(tmp_path):
    models = [{"source": "org/model", "revision": "fed789", "dtype": "float32"}]
    record = made.record([made.claim(seed=7, models=models), made.claim(), made.claim(model=None)])
    claims = facts(written(tmp_path, record))["claims"]
    found = [(each["seed"], [model["revision"] for model in each["models"]]) for each in claims]
    assert found == [(7, ["fed789"]), (None, ["abc123"]), (None, [])]


def test_gpus_come_from_the_driver(tmp_path, monkeypatch):
    put(tmp_path, {"bin/nvidia-smi": "#!/bin/sh\necho '0, Some GPU, 81559 MiB, 550.54'\n"})
    (tmp_path / "bin/nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    (gpu,) = facts(written(tmp_path))["host"]["gpus"]
    assert (gpu["name"], gpu["memory.total"]) == ("Some GPU", "81559 MiB")


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["0", pytest.param("1", marks=pytest.mark.slow)])
def test_a_run_writes_every_output(project, workers):
    project.claim("ioi[gpt2]")
    options = ["--ei-runs=my runs", "--ei-html=out/r.html", "--ei-markdown=summary", "-n", workers]
    result = project.run(*options)
    assert result.ret == 0
    (folder,) = (project.path / "my runs").iterdir()
    assert f"run folder: {folder}" in result.outlines
    assert folder.name.endswith(result.claim["registration"]["hash"][:12])
    assert json.loads((folder / "record.json").read_text()) == result.record
    pages = (folder / "report.html", project.path / "out/r.html")
    assert {each.read_text() for each in pages} == {html.render(result.record)}
    assert (project.path / "summary").read_text().count("## Interpretability claims") == 1
    check = result.claim["gates"]["intervention"]["checks"][0]
    (file,) = folder.glob("evidence/*/intervention-01-*.csv")
    rows = [list(map(float, row)) for row in table(file)[1:]]
    assert rows == [
        [n, *x] for n, x in enumerate(zip(check["baseline"], check["values"], strict=True), 1)
    ]
    found = facts(folder)
    assert set(options) <= set(shlex.split(found["command"]))
    assert (found["version"], found["packages"]["numpy"]) == (1, np.__version__)
    assert found["claims"][0]["models"][0]["dtype"] == "float32"


def test_a_run_that_collects_nothing_leaves_no_old_report(pytester):
    put(pytester.path, {"r.html": "all green", "test_a.py": "import not_there"})
    assert pytester.runpytest("--ei-html=r.html").ret == pytest.ExitCode.INTERRUPTED
    assert "test_a.py: not collected" in (pytester.path / "r.html").read_text()


LEAKS = """
import os, pytest
import pytest_ei as ei
claim, other = (ei.Claim(**{keys}, seed=seed) for seed in range(2))

@claim.check("source")
def test_crash():
    raise OSError(f"401 for {{os.environ['URL']}} with {{os.environ['LAB_API_KEY']}}")

@other.check("source")
def test_needed():
    assert False, os.environ["URL"]

@claim.check("firewall")
def test_not_needed():
    assert False, os.environ["LAB_API_KEY"]

@other.check("firewall")
def test_skipped():
    pytest.skip(os.environ["URL"])
"""


@pytest.mark.slow
def test_no_view_of_a_run_holds_a_secret(pytester, monkeypatch):
    secrets = [TOKEN, "hunter22", "made.up.signature", "plain-words-only"]
    url = "https://me:{1}@example.invalid/{0}?X-Amz-Signature={2}&page=2".format(*secrets)
    monkeypatch.setenv("URL", url)
    monkeypatch.setenv("LAB_API_KEY", secrets[-1])
    keys = sharded.DECLARED | {"not_claimed": f"That {TOKEN} works"}
    module = pytester.makepyfile(test_m=LEAKS.format(keys=keys))
    views = ["--ei-html=out/r.html", "--ei-markdown=out/summary.md", "--junitxml=out/junit.xml"]
    assert pytester.runpytest("--ei-json=out/serial.json", *views, *sharded.CHEAP).ret == 1
    for index in (1, 2):
        pytester.runpytest(f"--ei-shard={index}/2", f"--ei-json=out/{index}.json", *sharded.CHEAP)
    monkeypatch.delenv("LAB_API_KEY")
    assert sharded.ei("merge", "out/1.json", "out/2.json", "-o", "out/merged.json") == 1
    assert sharded.read("out/merged.json") == sharded.read("out/serial.json")
    assert [each for each in secrets if each in everything(module.parent / "out")] == []
    shown = "401 for https://[withheld]@example.invalid/[withheld]?X-Amz-Signature=[withheld]&"
    assert all(shown in Path("out", name).read_text() for name in ("serial.json", "junit.xml"))


def test_what_identifies_or_judges_is_never_taken_for_a_secret():
    record = json.loads(RELEASED.read_text())
    claim = next(each for each in record["claims"] if each["disposition"] == "validated")
    claim["id"] = "claims/sk-learn-probe-on-the-last-layer.claim.yaml"
    claim["gates"]["source"]["checks"][0]["details"] = {"name": TOKEN}
    values = ["validated", "unchanged", "published.labels", claim["registration"]["hash"]]
    clean = Redactor({f"CACHE_{n}_KEY": each for n, each in enumerate(values)}).json(record)
    assert json.dumps(clean) == json.dumps(record).replace(TOKEN, "[withheld]")


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--ei-runs=test_a.py", "is a file; name a folder"),
        ("--ei-html=test_a.py/r.html", "is a file; name a folder"),
        ("--ei-html=.", "is a folder; name a file"),
        ("--ei-html=test_a.py", "another kind of file"),
        ("--ei-markdown=test_a.py", "another kind of file"),
    ],
)
def test_a_bad_place_is_refused_before_the_run(pytester, option, words):
    put(pytester.path, {"test_a.py": "def test_a(): pass"})
    result = pytester.runpytest(option)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert words in result.stderr.str()
    assert "passed" not in result.stdout.str()


def test_a_full_disk_fails_the_run_and_leaves_no_half_folder(pytester, monkeypatch):
    def full(path, content, write=Path.write_bytes):
        if path.name == "provenance.json":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", full)
    put(pytester.path, {"test_a.py": "def test_a(): pass"})
    result = pytester.runpytest("--ei-runs=runs", "--ei-html=r.html")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*--ei-runs: cannot write *runs (No space left on device)*"])
    assert list((pytester.path / "runs").iterdir()) == []
    assert (pytester.path / "r.html").exists()


@pytest.mark.slow
def test_nothing_heavy_is_imported_until_it_is_needed(tmp_path):
    script = (
        "import sys, pytest\n"
        "pytest.main(['-q'])\n"
        "assert not {'jinja2', 'matplotlib'} & set(sys.modules)\n"
        "pytest.main(['-q', '--ei-runs=runs'])\n"
        "assert 'torch' not in sys.modules\n"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert len(list(tmp_path.glob("runs/*/INTERPRETATION.md"))) == 1
