"""The cache: a hit equals the computed result, and whatever could change that result is a miss."""

import errno
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import toys
import yaml
from safetensors.torch import save_file

import pytest_ei as ei
from pytest_ei.cache import environment, store
from pytest_ei.cache.isolation import Uncacheable, models_exposed
from pytest_ei.cache.key import KeyBuilder
from pytest_ei.cache.namespace import CacheNamespace
from pytest_ei.cache.trained import dictionaries_folder
from pytest_ei.cli.main import main
from pytest_ei.files.imports import run_file
from pytest_ei.files.paths import Paths, cache_folder
from pytest_ei.gates.cached import describe_claim, judged
from pytest_ei.labels.cached import judged_labels
from pytest_ei.registration.fingerprint import fingerprint
from pytest_ei.registration.weights import folder_digest
from pytest_ei.runtime.dictionaries.training import trained
from pytest_ei.runtime.engine import activation_cache
from pytest_ei.runtime.options import Options, Progress
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.located import locate
from pytest_ei.spec.labels.listing import LocatedSuite, read_listing
from pytest_ei.spec.labels.suite import Suite
from pytest_ei.spec.models.dictionary import Recipe
from pytest_ei.verdict import Beyond, Gate, strict_json

SITE = "blocks.0.hook_resid_post"
MEASURED = [Gate.EVIDENCE, Gate.INTERVENTION, Gate.INVARIANCE]
MODELS = ["second", "early", "unused", "mimic", "base"]
RECIPE = {"model": "toy", "site": SITE, "data": "rows.jsonl", "latents": 8, "k": 2, "samples": 1024}


class Work(Progress):
    """Progress is reported only by what is computed."""

    def __init__(self, then=None):
        super().__init__()
        self.calls, self.then = 0, then

    def __call__(self, step=None):
        self.calls += 1
        if self.then:
            self.then()


class Folder:
    def __init__(self, path, model):
        self.path, self.file = path, path / "a.claim.yaml"
        shutil.copytree(model.source, path / "network")
        self.write("pytest.ini", "[pytest]\n")
        self.write("models/toy.yaml", "source: network\n")
        for seed, name in enumerate(["rows.jsonl", "other.jsonl"]):
            self.write(name, "".join(json.dumps(r) + "\n" for r in toys.cue_rows(32, seed=seed)))
        self.claim()

    def write(self, name, text):
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_text(text)

    def edit(self, name, old, new):
        text = (self.path / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new, 1))

    def flip(self, name):
        """Change the last byte, and leave the size and the time of modification."""
        file = self.path / name
        status, content = file.stat(), file.read_bytes()
        file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))

    def claim(self, **changes):
        keys = toys.true_claim("toy", data="rows.jsonl", across={"data": "other.jsonl"})
        self.file.write_text(yaml.safe_dump(keys | changes))

    def key(self, claim=None, **options):
        return CacheNamespace(
            partial(describe_claim, locate(claim or self.file), Options(**options))
        ).key

    def judge(self, gate=Gate.INTERVENTION, then=None, **options):
        """The findings and facts, and whether they were computed."""
        work = Work(then)
        study = Study(locate(self.file), Options(progress=work, **{"cache": True} | options))
        findings, facts = judged(study, gate)
        return strict_json([[each.to_record() for each in findings], facts]), work.calls > 0


@pytest.fixture
def cache():
    return cache_folder()


@pytest.fixture
def folder(tmp_path, planted, monkeypatch):
    # On a busy machine even these activations are slow enough to make entries of their own.
    monkeypatch.setattr(activation_cache, "pays", lambda *_: False)
    return Folder(tmp_path / "project", planted)


@pytest.mark.slow
def test_a_hit_equals_the_computed_record_and_imports_no_torch(folder):
    ei.register(folder.file)
    computed = ei.run(folder.file, cache=False).record
    assert store.entries() == []
    assert json.dumps(ei.run(folder.file).record) == json.dumps(computed)
    assert [folder.judge(gate)[1] for gate in MEASURED] == [False] * 3
    assert folder.judge(cache=False)[1]
    code = "import sys, pytest_ei as ei, json\nprint(json.dumps(ei.run(sys.argv[1]).record))\n"
    code += "assert 'torch' not in sys.modules"
    moved = shutil.copytree(folder.path, folder.path.with_name("clone")) / folder.file.name
    printed = subprocess.check_output([sys.executable, "-c", code, moved], text=True)
    assert printed.strip() == json.dumps(computed)


@pytest.mark.slow
def test_a_ladder_is_cached_and_follows_its_rungs(folder):
    toys.save(toys.random_model("gpt_neox"), folder.path / "other")
    folder.claim(target={"sweep": "heads", "attends": "cue"}, ladder={"architecture": "other"})
    computed, _ = folder.judge(Beyond.LADDER, cache=False)
    assert [folder.judge(Beyond.LADDER) for _ in range(2)] == [(computed, True), (computed, False)]
    toys.save(toys.random_model("llama"), folder.path / "other")
    assert folder.judge(Beyond.LADDER)[0] == folder.judge(Beyond.LADDER, cache=False)[0] != computed


def _reverse_rows(f):
    f.write("rows.jsonl", "".join((f.path / "rows.jsonl").read_text().splitlines(True)[::-1]))


def _rename_rows(f):
    shutil.copy(f.path / "rows.jsonl", f.path / "same.jsonl")
    f.claim(data="same.jsonl")


def _rename_model(f):
    (f.path / "network").rename(f.path / "same")
    f.write("models/toy.yaml", "source: same\n")


def _rename_claim(f):
    f.file = f.file.rename(f.path / "b.claim.yaml")


def _ablate(f, **keys):
    f.claim(predicts=[{"ablate": {"with": "mean", "drops": 1.0, "controls": 39} | keys}])


CHANGES = {
    "weights": lambda f: f.flip("network/model.safetensors"),
    "configuration": lambda f: f.edit("network/config.json", "1e-05", "1e-04"),
    "tokenizer": lambda f: f.edit("network/tokenizer.json", '"f1"', '"g1"'),
    "chat template": lambda f: f.write("network/chat_template.jinja", "{{ messages }}"),
    "dtype": lambda f: f.write("models/toy.yaml", "source: network\ndtype: bfloat16\n"),
    "bos": lambda f: f.write("models/toy.yaml", "source: network\nbos: false\n"),
    "model's name": _rename_model,
    "a token": lambda f: f.edit("rows.jsonl", "then", "Doe"),
    "other data": lambda f: f.edit("other.jsonl", "then", "Doe"),
    "row order": _reverse_rows,
    "row numbers": lambda f: f.edit("rows.jsonl", "{", "\n{"),
    "file name": _rename_rows,
    "target": lambda f: f.claim(target={"heads": ["L0H1"]}),
    "edit": lambda f: _ablate(f, **{"with": "zero"}),
    "threshold": lambda f: _ablate(f, drops=2.0),
    "controls": lambda f: _ablate(f, controls=59),
    "seed": lambda f: f.claim(seed=1),
    "metric": lambda f: f.claim(metric="log_prob"),
    "id": _rename_claim,
    "conftest": lambda f: f.write("conftest.py", "import numpy\nnumpy.mean = numpy.median\n"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_input_changes_the_key(folder, change):
    before = folder.key()
    assert folder.key() == before
    CHANGES[change](folder)
    assert folder.key() != before


@pytest.mark.slow
def test_each_file_that_a_claim_reaches_changes_the_key(folder):
    for name in MODELS:
        shutil.copytree(folder.path / "network", folder.path / name)
    for name in ("sae", "wide"):
        folder.write(f"{name}/cfg.json", "{}")
        folder.write(f"{name}/sae_weights.safetensors", "weights")
    np.save(folder.path / "direction.npy", toys.SIGNAL.numpy())
    folder.write("models/toy.yaml", "source: network\ncheckpoints: [early, unused]\n")
    folder.write("models/wide.yaml", "source: wide\n")
    folder.write("corpus.txt", "f1 f2\nf3")
    folder.write("terms.yaml", "version: 1\nfactors: {one: {}}\ntitle: ab")
    folder.write("metric.py", "def score(logits, row):\n    return logits[K]\nK = 2")
    folder.claim(
        target={"dictionary": "sae", "latents": [0]},
        source={"cite": "A book", "says": "One", "taxonomy": "terms.yaml"},
        metric="metric.py:score",
        cache_own_code=True,
        ladder={"mimic": "mimic", "checkpoint": "early"},
        across={
            "models": "second",
            "checkpoints": "early",
            "dictionaries": ["wide", {"train": RECIPE | {"data": "corpus.txt"}}],
            "decompositions": [
                {"site": SITE, "direction": "direction.npy"},
                {"coalition": "all", "dictionary": "sae", "among": "new", "base": "base"},
            ],
        },
    )
    files = [f"{name}/model.safetensors" for name in MODELS]
    files += [f"{name}/sae_weights.safetensors" for name in ("sae", "wide")]
    keys = {folder.key()}
    for file in [*files, "direction.npy", "corpus.txt", "terms.yaml", "metric.py"]:
        folder.flip(file)
        assert folder.key() not in keys, file
        keys.add(folder.key())


def test_hub_commits_change_the_key(folder, monkeypatch):
    keys = set()
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: folder.file)
    for model, dictionary in ("aa", "ba", "ab"):
        folder.write(f"{dictionary}/cfg.json", "{}")
        folder.write(f"{dictionary}/sae.safetensors", dictionary)
        latest = partial(lambda name, *_, **__: folder.path / name, dictionary)
        monkeypatch.setattr("huggingface_hub.snapshot_download", latest)
        target = {"dictionary": {"source": "lab/sae"}, "latents": [0]}
        folder.claim(model={"source": "lab/model", "revision": model * 40}, target=target)
        keys.add(folder.key())
    assert len(keys) == 3


def test_options_and_variables_change_the_key(folder, monkeypatch):
    keys = [folder.key(**o) for o in ({}, {"fast": True}, {"device": "cuda"}, {"batch_size": 3})]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    assert len({*keys, folder.key()}) == 5


def test_our_code_and_the_libraries_change_the_key(folder, tmp_path, monkeypatch):
    folder.write("ours/stats.py", "BAR = 2")
    monkeypatch.setattr(environment, "_PACKAGE", folder.path / "ours")
    monkeypatch.syspath_prepend(tmp_path)
    keys, library = set(), tmp_path / "library-1.0.dist-info"
    commit = partial((library / "direct_url.json").write_text, '{"commit_id": "a1"}')
    upgrade = partial(library.rename, tmp_path / "library-1.1.dist-info")
    for change in (bool, partial(folder.flip, "ours/stats.py"), library.mkdir, commit, upgrade):
        change()
        with pytest.raises(Uncacheable, match="since this process imported"):
            folder.key()
        monkeypatch.setattr(environment, "_AT_IMPORT", environment._software())
        keys.add(folder.key())
    assert len(keys) == 5


@pytest.mark.slow
def test_changed_weights_give_the_new_models_result(folder):
    before, _ = folder.judge()
    toys.save(toys.random_model(), folder.path / "network")
    after, _ = folder.judge()
    assert (before[0][0]["status"], after[0][0]["status"]) == ("pass", "fail")
    assert after == folder.judge(cache=False)[0]


class FirstHead(ei.Heads):
    pass


def _first(given, _row=None):
    return given[0]


@pytest.mark.parametrize(
    "changes",
    [
        {"metric": _first},
        {"metric": "m.py:f"},
        {"predicts": [{"ablate": {"drops": 1, "metric": _first}}]},
        {"system": {"filter": _first}},
        {"system": {"policy": _first}},
        {"system": {"retrieval": _first}},
        {"system": {"behaviour": {"judge": _first}}},
        {"target": FirstHead("L0H0")},
        {"across": {"decompositions": [FirstHead("L0H0")]}},
    ],
)
def test_own_code_is_cached_only_if_the_claim_opts_in_which_changes_no_hash(folder, changes):
    folder.write("m.py", "def f(logits, row): return logits[0]")
    plain = ei.load(folder.file).but(**changes).defined_in(folder.file)
    opted = plain.but(cache_own_code=True).defined_in(folder.file)
    with pytest.raises(Uncacheable, match="cache_own_code: true"):
        folder.key(plain)
    assert folder.key(opted) == folder.key(opted) != folder.key()
    for cover in (0, 1, 2):
        assert fingerprint(locate(opted), cover) == fingerprint(locate(plain), cover)


def test_the_order_of_a_dict_in_own_code_is_in_the_key(folder):
    body = "def f(x, row): return next(iter(SCALE.values())) * (x[2] - x[3])"
    folder.write("m.py", f"SCALE = {{'a': 1, 'b': -1}}\n{body}")
    folder.claim(metric="m.py:f", cache_own_code=True)
    first, _ = folder.judge()
    folder.edit("m.py", "'a': 1, 'b': -1", "'b': -1, 'a': 1")
    found, was_computed = folder.judge()
    assert was_computed
    assert found != first


@pytest.mark.slow
def test_own_code_is_keyed_by_its_source_its_values_and_its_neighbours(folder):
    folder.write("beside.py", "def part(logits): return logits[2] - logits[3]")
    folder.write("m.py", "from beside import part\nK = 1\ndef f(x, row): return K * part(x)")
    folder.claim(metric="m.py:f", cache_own_code=True)
    first, _ = folder.judge()
    assert folder.judge() == (first, False)
    seen = [first]
    for edit in [("m.py", "K = 1", "K = 2"), ("m.py", "K *", "-K *"), ("beside.py", "[3]", "[4]")]:
        folder.edit(*edit)
        found, was_computed = folder.judge()
        assert was_computed
        assert found not in seen
        seen.append(found)


def test_a_function_imported_before_an_edit_does_not_take_the_edited_ones_key(folder):
    def key(metric):
        claim = ei.load(folder.file).but(metric=metric, cache_own_code=True)
        return folder.key(claim.defined_in(folder.file))

    folder.write("m.py", "def part(x): return x[2]\ndef f(logits, row): return part(logits)")
    imported_before = run_file(folder.path / "m.py").f
    folder.edit("m.py", "x[2]", "x[30]")
    assert key(imported_before) != key(run_file(folder.path / "m.py").f)


def test_a_suite_with_a_judge_is_cached_only_if_it_opts_in(folder):
    folder.write("labels.csv", "index,description\n0,one\n")
    meaning = {"data": "other.jsonl", "judge": _first, "embedder": "toy"}
    suite = Suite(labels="labels.csv", model="toy", data="rows.jsonl", neurons=0, meaning=meaning)
    paths = Paths(folder.path, folder.path)
    with pytest.raises(Uncacheable, match="`_first`"):
        KeyBuilder().spec(suite, paths)
    assert KeyBuilder().spec(suite.but(cache_own_code=True), paths)


def test_what_no_key_covers_is_never_cached(folder):
    claim = ei.load(folder.file)
    np.savez(folder.path / "stored.npz", state=np.zeros((4, 6, 2)))
    release = {"dictionary": {"source": "gpt2-small-res-jb", "id": SITE}, "latents": [0]}
    for why, changes in [
        ("in memory", {"model": toys.in_memory(toys.random_model())}),
        ("in memory", {"across": {"models": ei.Model(toys.random_model)}}),
        ("nor a folder", {"model": "stored.npz"}),
        ("not pinned", {"target": release}),
    ]:
        with pytest.raises(Uncacheable, match=why):
            folder.key(claim.but(**changes).defined_in(folder.file))
    folder.write("network/adapter_config.json", "{}")
    with pytest.raises(Uncacheable, match="from elsewhere"):
        folder.key()


def test_other_arithmetic_is_not_cached(folder):
    with torch.autocast("cpu"), pytest.raises(Uncacheable, match="autocast"):
        folder.key()


def _silence(subject):
    subject.points["blocks.0.attn.hook_z"].register_forward_hook(lambda _, __, z: 0 * z)


@pytest.mark.slow
def test_an_exposed_model_is_not_cached_and_its_hooks_reach_no_entry(folder):
    clean, _ = folder.judge()
    with models_exposed():
        _silence(Study(locate(folder.file)).subject)
        assert folder.judge()[0][0][0]["estimate"] == 0
    folder.claim(seed=1)
    assert folder.judge()[0][0][0]["estimate"] == pytest.approx(clean[0][0]["estimate"])


def test_a_file_that_changes_meanwhile_leaves_no_entry(folder):
    def change_and_undo():
        folder.edit("rows.jsonl", "then", "THEN")
        folder.edit("rows.jsonl", "THEN", "then")

    folder.judge(then=change_and_undo)
    assert store.entries() == []


def _failing(error, after):
    calls = iter(range(10**6))

    def fail():
        if next(calls) == after:
            raise error

    return fail


def test_a_crash_or_an_interruption_leaves_no_entry(folder):
    found, _ = folder.judge(then=_failing(ConnectionError(), after=1))
    assert found[0][0]["crashed"]
    with pytest.raises(KeyboardInterrupt):
        folder.judge(then=_failing(KeyboardInterrupt(), after=1))
    assert store.entries() == []


@pytest.mark.slow
def test_a_run_resumes_from_any_step_with_the_same_record(folder):
    toys.exact_dictionary(folder.path / "sae", prepend_bos=False)
    target = {"dictionary": "sae", "latents": [0]}
    folder.claim(target=target, evidence=[{"contrast": {"auroc": 0.8}}], rivals=["none"], across={})
    whole = ei.run(folder.file).record
    assert whole["claims"][0]["model"]["bos"] is False
    for kept in (2, 1):
        for file, _ in store.entries()[kept:]:
            file.unlink()
        assert ei.run(folder.file).record == whole


def test_a_writer_that_is_killed_leaves_earlier_entries_and_no_part_of_its_own():
    code = """if True:
        import os, signal, sys
        from pytest_ei.cache import store
        store.write("first", b"done")
        sys.addaudithook(lambda event, _: event == "os.rename" and os.kill(os.getpid(), 9))
        store.write("second", b"cut short")
    """
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    assert (store.read("first"), store.read("second")) == (b"done", None)
    assert main(["cache", "clear"]) == 0
    assert store.entries() == []


@pytest.mark.slow
def test_a_damaged_entry_is_recomputed(folder):
    good, _ = folder.judge()
    ((file, _),) = store.entries()
    whole = file.read_bytes()
    store.write("other", b"{}\n[[], {}]")
    another = file.with_stem("other").read_bytes()
    wrong, newer = whole.replace(b'"pass"', b'"fail"'), whole.replace(b"cache 1", b"cache 2")
    for damaged in (b"", whole[:-9], wrong, newer, another):
        file.write_bytes(damaged)
        assert folder.judge() == (good, True)
        assert file.read_bytes() == whole


def test_the_least_recently_used_go_and_dictionaries_stay(cache, monkeypatch, capsys):
    monkeypatch.setenv("EI_CACHE_MB", "0.1")
    (weights := dictionaries_folder() / ("a" * 32) / "sae.safetensors").parent.mkdir(parents=True)
    weights.write_bytes(bytes(200_000))
    for index in range(40):
        store.write(f"key{index}", bytes(8000))
        os.utime(cache / "results" / f"key{index}.entry", (index, index))
        assert store.read("key0")
        assert sum(file.stat().st_size for file in (cache / "results").iterdir()) <= 100_000
    store.write("huge", bytes(100_001))
    kept = {file.stem for file, _ in store.entries()}
    assert kept == {"key0", *(f"key{index}" for index in range(29, 40))}
    main(["cache"])
    assert "12, 0.1 of 0.1 MB\ntrained dictionaries: 1, 0.2 MB" in capsys.readouterr().out
    main(["cache", "clear"])
    assert (store.entries(), weights.exists()) == ([], True)
    main(["cache", "clear", "--dictionaries"])
    assert not weights.exists()
    monkeypatch.setenv("EI_CACHE_MB", "lots")
    assert main(["cache"]) == 1
    assert "EI_CACHE_MB is 'lots'" in capsys.readouterr().err


def test_concurrent_writers_never_show_a_partial_entry(cache):
    versions = [bytes([index]) * 300_000 for index in range(6)]
    store.write("shared", versions[0])

    def churn(payload):
        return all(
            store.write("shared", payload) or store.read("shared") in versions for _ in "x" * 20
        )

    with ThreadPoolExecutor(len(versions)) as pool:
        assert all(pool.map(churn, versions))
    assert [file.name for file in (cache / "results").iterdir()] == ["shared.entry"]


@pytest.mark.slow
def test_a_full_or_unwritable_folder_fails_nothing(folder, cache, monkeypatch):
    def full(file, content):
        file.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        good, _ = folder.judge()
    assert (good[0][0]["status"], store.entries()) == ("pass", [])
    monkeypatch.setenv("EI_CACHE", str(folder.file / "not a folder"))
    assert folder.judge() == (good, True)
    paths = Paths(folder.path, folder.path)
    assert trained(Recipe(**RECIPE | {"seed": 7}), paths, Options()).joinpath("cfg.json").exists()


@pytest.mark.slow
def test_a_trained_dictionary_is_mended_and_its_results_follow_it(folder):
    folder.claim(across={"dictionaries": {"train": RECIPE}})
    train = partial(trained, Recipe(**RECIPE), Paths(folder.path, folder.path), Options())
    folder.judge(Gate.EVIDENCE)
    weights = train() / "sae_weights.safetensors"
    assert [folder.judge(Gate.EVIDENCE)[1], folder.judge()[1], folder.judge()[1]] == [0, 1, 0]
    whole = weights.read_bytes()
    folder.flip(weights)
    assert (train() / weights.name).read_bytes() == whole
    assert not folder.judge()[1]
    folder.flip(weights)  # as if it had been trained on another processor
    (weights.parent / "checksum").write_text(folder_digest(weights.parent))
    assert folder.judge()[1]


def test_only_activations_that_are_slow_for_their_size_pay():
    cases = [(5, 10**6), (0.01, 10), (5, 10**9)]
    assert [activation_cache.pays(*each) for each in cases] == [True, False, False]


@pytest.mark.slow
def test_activations_outlast_an_edit_to_the_claim_and_never_come_from_an_exposed_model(
    folder, monkeypatch
):
    from pytest_ei.runtime.model_sandbox import activations

    monkeypatch.setattr(activation_cache, "pays", lambda *_: True)
    first, _ = folder.judge(Gate.EVIDENCE)
    assert (count := len(store.entries())) > 1
    folder.claim(not_claimed="Anything else")
    with monkeypatch.context() as patch:
        patch.setattr(activation_cache, "read", None)
        assert folder.judge(Gate.EVIDENCE)[0][0] == first[0]
    setup = Setup.of(Study(locate(folder.file), Options(cache=True)))
    with models_exposed():
        _silence(setup.subject)
    assert not activations(setup).any()
    assert len(store.entries()) == count + 1
    toys.save(toys.random_model(), folder.path / "network")
    assert folder.judge(Gate.EVIDENCE)[0] == folder.judge(Gate.EVIDENCE, cache=False)[0]


@pytest.mark.slow
def test_a_suite_is_cached_by_its_baseline_labels_selection_and_model(folder):
    folder.write("labels.csv", "index,description\n0,one\n1,two\n")
    suite = Suite(labels="labels.csv", model="toy", data="rows.jsonl", neurons=0)
    paths = Paths(folder.path, folder.path)

    def run(count=2, update=False, cache=True):
        labels, work = read_listing(suite, paths).labels, Work()
        source = LocatedSuite(suite, folder.path / "a.labels.yaml", paths, labels)
        options = Options(progress=work, cache=cache)
        return judged_labels(source, labels[:count], options, update=update), work.calls > 0

    assert [run(update=True)[1], run(update=True)[1], store.entries()] == [True, True, []]
    computed, _ = run(cache=False)
    assert [run(), run(), run(count=1)] == [(computed, 1), (computed, 0), (computed[:1], 1)]
    folder.edit("a.labels.baseline.json", '"one"', '"uno"')
    assert [each["status"] for each in run()[0]] == ["unknown", "pass"]
    folder.edit("labels.csv", "one", "uno")
    assert [each["status"] for each in run()[0]] == ["pass", "pass"]
    toys.save(toys.random_model(), folder.path / "network")
    assert [each["status"] for each in run()[0]] == ["fail", "fail"]


@pytest.mark.slow
def test_the_settings_beside_a_sparsify_dictionary_decide_its_results(folder):
    rows = torch.cat([torch.eye(toys.WIDTH), -torch.eye(toys.WIDTH)])
    weights = {"encoder.weight": rows.clone(), "encoder.bias": torch.zeros(128), "W_dec": rows}
    folder.write("layers.0/cfg.json", json.dumps({"d_in": toys.WIDTH, "num_latents": 128, "k": 64}))
    save_file(weights | {"b_dec": torch.zeros(64)}, folder.path / "layers.0/sae.safetensors")
    folder.write("config.json", '{"ctx_len": 32}')
    folder.write("labels.csv", "index,description\n4,the class of the cue\n")
    suite = Suite(labels="labels.csv", model="toy", data="rows.jsonl", dictionary="layers.0")
    labels = read_listing(suite, paths := Paths(folder.path, folder.path)).labels
    source = LocatedSuite(suite, folder.path / "a.labels.yaml", paths, labels)
    run = partial(judged_labels, source, labels, Options(cache=True))
    assert [run(update=each)[0]["status"] for each in (True, False)] == ["pass", "pass"]
    folder.write("config.json", '{"ctx_len": 3}')
    assert run(update=False)[0]["status"] == "fail"


def test_explain_says_why_a_claim_is_recomputed(project, capsys):
    project.claim("a", register=False)
    (project.path / "m.py").write_text("import time\ndef f(logits, row): return time.time()\n")
    project.claim("b", register=False, metric="m.py:f")
    assert main(["cache", "explain", "."]) == 0
    first, second = capsys.readouterr().out.splitlines()
    assert first == "a.claim.yaml: can be cached"
    assert second.startswith("b.claim.yaml: always recomputed: it runs your own code, `m.py:f`")
