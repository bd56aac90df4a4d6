import json
import os
import sys
from pathlib import Path

import pytest
import torch
import toys
import yaml
from hypothesis import settings
from label_lab import Lab

import pytest_ei as ei
from pytest_ei.files.hub import bound_hub_waits

bound_hub_waits()  # tests also load models with plain transformers
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("EI_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    return ei.Model(toys.save(toys.planted_model(), tmp_path_factory.mktemp("planted")))


@pytest.fixture(scope="session")
def _libraries_loaded(planted):
    """pytester forgets the modules that a run imported, and torch's cannot be imported twice."""
    ei.run(ei.Claim(**toys.true_claim(planted)))
    import pytest_ei.plugin.collection
    import pytest_ei.runtime.model_sandbox  # noqa: F401


class Project:
    """A user's folder of claims about the planted model."""

    def __init__(self, pytester, model):
        self.pytester, self.path = pytester, pytester.path
        (self.path / "models").mkdir()
        (self.path / "models/toy.yaml").write_text(f"source: {model.source}\n")
        (self.path / "pytest.ini").write_text("[pytest]\n")
        self.write_rows("rows.jsonl", toys.cue_rows())
        self.write_rows("other.jsonl", toys.cue_rows(seed=1))

    def write_rows(self, name, rows):
        (self.path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))

    def keys(self, **changes):
        across = {"data": "other.jsonl", "ablation": "zero", "bos": False}
        keys = toys.true_claim("toy", data="rows.jsonl", across=across) | changes
        return {key: value for key, value in keys.items() if value is not None}

    def claim(self, name="a", register=True, **changes):
        file = self.path / f"{name}.claim.yaml"
        file.write_text(yaml.safe_dump(self.keys(**changes), sort_keys=False))
        if register:
            ei.register(file)
        return file

    def module(self, body="", name="test_a", register=True, **changes):
        head = (
            f"import pytest\nimport pytest_ei as ei\nclaim = ei.Claim(**{self.keys(**changes)})\n"
        )
        file = self.pytester.makepyfile(**{name: body})
        file.write_text(head + file.read_text())
        if register:
            assert self.ei("register", file.name).ret == 0
        return file

    def ei(self, *arguments):
        return self.pytester.run("ei", *arguments)

    def run(self, *arguments, apart=False):
        start = self.pytester.runpytest_subprocess if apart else self.pytester.runpytest_inprocess
        result = start("--ei-json=record.json", "--junitxml=junit.xml", *arguments)
        result.record = json.loads(
            (self.path / "record.json").read_text(), parse_constant=pytest.fail
        )
        result.claims = {claim["id"]: claim for claim in result.record["claims"]}
        result.claim = next(iter(result.claims.values()), None)
        result.gates = result.claim and {n: g["status"] for n, g in result.claim["gates"].items()}
        junit = (self.path / "junit.xml").read_text()
        result.red_entries = junit.count("<failure") + junit.count("<error")
        return result


@pytest.fixture
def project(pytester, planted, _libraries_loaded, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return Project(pytester, planted)


@pytest.fixture
def lab(project):
    import sae_lens  # noqa: F401  (before pytester notes which modules to forget)

    return Lab(project)
