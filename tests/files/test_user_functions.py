"""A function that is named as FILE.py:NAME, and the files that it imports."""

import json
import sys

import pytest

import pytest_ei as ei
from pytest_ei.files.functions import FunctionName
from pytest_ei.files.paths import Paths
from pytest_ei.registration.fingerprint import fingerprint
from pytest_ei.spec.claims.located import locate


def hash_of(metric):
    model = ei.Model("a/b", revision="0" * 40)
    claim = ei.Claim("A", model=model, target={"mlps": 0}, metric=metric)
    return fingerprint(locate(claim))["metric"]


IMPORTS = [
    "from helper import VALUE\ndef m(): return VALUE",
    "import helper\ndef m(): return helper.VALUE",
    "def m():\n    import helper\n    return helper.VALUE",
    "from .helper import VALUE\ndef m(): return VALUE",
    "from helper import Box\ndef m(): return Box().value",
    "from tools.outer import VALUE\ndef m(): return VALUE",
    "from tools import outer\ndef m(): return outer.VALUE",
]
HELPER = """from __future__ import annotations
import dataclasses
VALUE = {0}
@dataclasses.dataclass
class Box:
    value: int = {0}
"""


@pytest.mark.parametrize("code", IMPORTS)
def test_a_function_imports_the_files_beside_it_as_they_are_now(tmp_path, code):
    search_path, hashes = list(sys.path), set()
    for value, project in enumerate(["a", "b", "a"]):
        (folder := tmp_path / project).joinpath("tools").mkdir(parents=True, exist_ok=True)
        (folder / "m.py").write_text(code)
        (folder / "helper.py").write_text(HELPER.format(value) + "#" * value)
        (folder / "tools/outer.py").write_text(f"from helper import Box\nVALUE = {value}")
        assert FunctionName("m.py:m").load(Paths(folder, folder))() == value
        hashes.add(hash_of(f"{folder}/m.py:m"))
    assert len(hashes) == 3
    assert (sys.path, "helper" in sys.modules) == (search_path, False)


def test_a_file_beside_a_function_hides_no_library(tmp_path):
    for name in ("json.py", "yaml.py"):
        (tmp_path / name).write_text("raise SystemExit")
    (tmp_path / "m.py").write_text("import json, yaml\ndef m(): return json, yaml")
    found = FunctionName("m.py:m").load(Paths(tmp_path, tmp_path))()
    assert found == (json, sys.modules["yaml"])
