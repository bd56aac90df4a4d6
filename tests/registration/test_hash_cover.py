"""The hash covers what a function reads and a model is made of, and not what a run leaves."""

import importlib
import json
import sys
from unittest.mock import Mock

import paper_project as paper
import pytest
import torch
import toys
from huggingface_hub.errors import RemoteEntryNotFoundError

import pytest_ei as ei
from pytest_ei.files.digests import digest
from pytest_ei.files.functions import FunctionName
from pytest_ei.registration.early_covers import describe_code
from pytest_ei.registration.fingerprint import fingerprint, running
from pytest_ei.spec.claims.located import locate

IMPORTS = """import collections, dataclasses, enum, functools, types, typing
import numpy as np, pandas as pd, torch
"""
CALLABLE = """
class Metric:
    def __init__(self): self.bias, self.seen = 111, {}
    def __call__(self, x): return self.seen.setdefault(x, self.bias)
f = Metric()
"""
CLASSES = """
import dataclasses, enum, typing
class Annotated:
    n: int = 1
    def get(self) -> int: return self.n
@dataclasses.dataclass(frozen=True, slots=True)
class Settings:
    n: int = 1
class Pair(typing.NamedTuple):
    n: int = 1
class Side(enum.Enum):
    LEFT = 1
class Scorer(typing.Protocol):
    def score(self): ...
class Row(typing.TypedDict):
    prompt: str
def f(row): return Annotated, Settings(), Pair, Side.LEFT, Scorer, Row, f"it's {row['prompt']}"
"""
# Each holds 111, which `f` reads.
READS = {
    "a tensor's add": "B = torch.tensor([111.0]).bfloat16()\ndef f(x): return B.add(x)",
    "update": "T = {'a': 111}\ndef f(x): T.update(b=x)",
    "append": "T = [111]\ndef f(x): T.append(x)",
    "pop": "T = collections.deque([111, 1, 2])\ndef f(x): T.popleft()",
    "a subscript": "T = {'a': 111}\ndef f(x): T[x] = T['a']",
    "an alias": "T = {111}\ndef put(t, x): t.add(x)\ndef f(x): put(T, x)",
    "an array in place": "A = np.array([111])\ndef f(x): A[0] += x",
    "global": "N = 111\ndef f(x):\n    global N\n    N += x",
    "loaded on first use": "M, N = None, 111\ndef f(x):\n    global M\n    M = M or [N]",
    "nonlocal": "def make(n):\n  def f(x):\n    nonlocal n\n    n += x\n  return f\nf = make(111)",
    "a default": "N = 111\ndef f(x, n=N, seen={}): seen[x] = n",
    "a callable object": CALLABLE,
    "a class attribute": "class C: n = 0\nC.n = 111\ndef f(x): C.n += x",
    "a function's attribute": "def f(x): f.n += x\nf.n = 111",
    "a property": "N = 111\nclass C:\n  n = property(lambda self: N)\ndef f(x): return C().n",
    "a static method": "N = 111\nclass C:\n  @staticmethod\n  def n(): return N\ndef f(x): C.n()",
    "slots": "class C: __slots__ = 'n'\nc = C()\nc.n = 111\ndef f(x): c.n += x",
    "a namespace": "S = types.SimpleNamespace(n=111)\ndef f(x): S.n += x",
    "a dataclass": "@dataclasses.dataclass\nclass C:\n"
    "  n: list = dataclasses.field(default_factory=lambda: [111])\ndef f(x): return C()",
    "a forward reference": "@dataclasses.dataclass\nclass C:\n  n: Later = 111\ndef f(x): C()",
    "a named tuple": "class C(typing.NamedTuple):\n  n: int\nc = C(111)\ndef f(x): return c.n",
    "an enum": "class E(enum.Enum): A = 111\ndef f(x): return E.A",
    "a bound method": "get = {'a': 111}.get\ndef f(x): return get('a')",
    "a default factory": "T = collections.defaultdict(lambda: 111)\ndef f(x): return T[x]",
    "a cached helper": "N = 111\n@functools.cache\ndef g(x): return N\ndef f(x): return g(x)",
    "a fixture's parameters": "import pytest\nN = [111]\n@pytest.fixture(params=N)\n"
    "def x(request): return request.param\ndef f(x): return x",
    "a long table": "T = pd.DataFrame({'a': [0] * 99 + [111] + [0] * 99})\ndef f(x): return T.a",
    "a torch module": "class C(torch.nn.Module): pass\nc = C()\nc.n = 111\ndef f(x): c.eval()",
    "a fitted probe": "from sklearn.linear_model import Ridge\n"
    "P = Ridge().fit([[0], [1]], [0, 111])\ndef f(x): return P.predict([[x]])",
}


@pytest.fixture
def folder(tmp_path):
    paper.start(tmp_path)
    return tmp_path


def hashed(folder, **changes):
    return fingerprint(locate(paper.claim(folder, **changes)))


def holding(folder, function):
    return locate(ei.Claim(**paper.KEYS, metric=function).defined_in(folder / "a.py"))


@pytest.mark.parametrize("code", READS.values(), ids=READS)
def test_a_value_is_covered_and_what_the_function_does_to_it_is_not(folder, code):
    paper.write(folder, {"m.py": IMPORTS + code, "n.py": IMPORTS + code.replace("111", "222")})
    first = hashed(folder, metric="m.py:f")
    assert first == hashed(folder, metric="m.py:f") != hashed(folder, metric="n.py:f")
    function = FunctionName("m.py:f").load(locate(paper.claim(folder)).paths)
    located = holding(folder, function)
    for argument in (1, 2):
        with running(located):
            function(argument)
            assert fingerprint(located) == first
        assert fingerprint(located) == first


def test_classes_hash_as_on_python_3_11_and_wherever_they_stand(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    paper.write(folder, {"classes.py": CLASSES, "m.py": CLASSES, "n.py": "\n\n" + CLASSES})
    # As commit 801704e hashed it on Python 3.11.
    assert (
        digest(describe_code(importlib.import_module("classes").f))
        == "a3c24f964aa143eae779229e85f24733"
    )
    del sys.modules["classes"]
    assert hashed(folder, metric="m.py:f") == hashed(folder, metric="n.py:f")


def test_a_change_between_runs_shows_even_in_what_the_function_also_fills(folder):
    table, bias, cache = {"a": 1}, torch.ones(2), {}

    def metric(x):
        table[x] = cache[x] = bias.add(table["a"])

    hashes = [fingerprint(located := holding(folder, metric))]
    metric("a by-hand call")
    del table["a by-hand call"]
    for change in (lambda: table.update(a=2), lambda: bias.add_(1)):
        with running(located):
            metric("b")
        assert fingerprint(located) == hashes[-1]
        change()
        assert fingerprint(located) not in hashes
        hashes.append(fingerprint(located))


@pytest.mark.parametrize(
    "code",
    [
        "import neighbour\ndef f(x): return neighbour.score(x)",
        "from neighbour import score\ndef f(x): return score(x)",
        "from neighbour import Scorer\ndef f(x): return Scorer()(x)",
        "from neighbour import N\ndef f(x): return N",
        "lazy import neighbour\ndef f(x): return neighbour.score(x)",
        "lazy from neighbour import N\ndef f(x): return N",
        "def f(x):\n    import neighbour\n    return neighbour.N",
    ],
)
def test_a_file_beside_a_metric_is_covered(folder, monkeypatch, code):
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    neighbour = "N = {}\ndef score(x): return N\nclass Scorer:\n  def __call__(self, x): return N"
    hashes = []
    for number in (1, 1, 22):
        paper.write(folder, {"m.py": code, "neighbour.py": neighbour.format(number)})
        hashes.append(hashed(folder, metric="m.py:f"))
        sys.modules.pop("neighbour", None)
    assert hashes[0] == hashes[1] != hashes[2]


@pytest.mark.parametrize("file", ["chat_template.jinja", "additional_chat_templates/tool.jinja"])
def test_chat_templates_are_covered(folder, file):
    hashes = [hashed(folder)["model"]]
    for text in ("one", "another"):
        paper.write(folder / "network", {file: text})
        hashes.append(hashed(folder)["model"])
    assert len(set(hashes)) == 3


def test_an_adapter_is_covered_with_its_base(folder, monkeypatch):
    hub = str(folder / "network/config.json")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: hub)

    def adapter(base):
        config = json.dumps({"base_model_name_or_path": base})
        paper.write(folder, {"lora/adapter_config.json": config})
        return hashed(folder, model="./lora")["model"]

    before = adapter(str(folder / "network"))
    (folder / "network/model.safetensors").write_text("other weights")
    assert adapter(str(folder / "network")) != before
    hashes = set()
    for commit in "ab":
        monkeypatch.setattr("pytest_ei.spec.models.model._commit", lambda *_, c=commit: c * 40)
        hashes.add(adapter("org/base"))
    assert len(hashes) == 2
    for base in (None, "evil.py:make", "./lora"):
        with pytest.raises(ei.ClaimError, match="base"):
            adapter(base)


def test_an_adapter_on_the_hub_is_covered_with_its_base(folder, monkeypatch):
    config = json.dumps({"base_model_name_or_path": str(folder / "network")})
    paper.write(folder, {"snapshot/adapter_config.json": config})

    def download(_repository, name, **_):
        if name != "adapter_config.json":
            raise RemoteEntryNotFoundError(name, response=Mock())
        return folder / "snapshot" / name

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    model = {"source": "org/an-adapter", "revision": "c" * 40}
    before = hashed(folder, model=model)
    (folder / "network/model.safetensors").write_text("other weights")
    assert hashed(folder, model=model) != before


def test_the_strength_of_an_adapter_in_memory_is_covered(folder):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(target_modules=["c_attn"], fan_in_fan_out=True)
    network = peft.get_peft_model(toys.random_model(), config)
    claim = ei.Claim(**paper.KEYS | {"model": toys.in_memory(network)})
    before = fingerprint(located := locate(claim.defined_in(folder / "a.py")))
    network.transformer.h[0].attn.c_attn.scaling["default"] *= 2
    assert fingerprint(located) != before


@pytest.mark.parametrize("cover", [0, 1, 2])
def test_opting_in_to_the_cache_changes_no_hash_of_a_check_that_names_its_claim(folder, cover):
    def hashes(**keys):
        claim = ei.Claim(**paper.KEYS, **keys).defined_in(folder / "a.py")

        @claim.check("evidence")
        def test_own():
            assert claim.seed == 0

        return fingerprint(locate(claim), cover)

    assert hashes(cache_own_code=True) == hashes() != hashes(seed=1)
