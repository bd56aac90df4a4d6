"""The `project` fixture: claims on disk, and pytest and `ei` to run on them."""

import io
import json
from contextlib import redirect_stdout

import pytest
import toys
import yaml
from _pytest import pytester as _pytester

import pytest_ei as ei
from pytest_ei.cli.main import main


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
            self._register(file)
        return file

    def _register(self, file):
        """In this process, as starting another takes seconds."""
        modules, paths = _pytester.SysModulesSnapshot(), _pytester.SysPathsSnapshot()
        try:
            with redirect_stdout(io.StringIO()):
                assert main(["register", file.name]) == 0
        finally:
            modules.restore()
            paths.restore()

    def ei(self, *arguments):
        """The installed command, in a process of its own."""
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
