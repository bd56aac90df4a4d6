"""The plugin beside other people's tests, fixtures and files."""

import json
from types import SimpleNamespace

import pytest
import sharded
from xdist.remote import Producer
from xdist.scheduler import LoadScheduling

from pytest_ei.plugin.claim_files import holds_a_claim, holds_a_suite
from pytest_ei.plugin.scheduling import group_claims
from pytest_ei.verdict import Gate


@pytest.mark.slow
def test_tests_that_share_an_id_all_run_under_xdist(pytester):
    pytester.makefile(".ini", **{"config/pytest": "[pytest]\naddopts = --import-mode=importlib"})
    pytester.makepyfile(
        **{"a/test_api": "def test_health(): pass", "b/test_api": "def test_health(): assert 0"}
    )
    result = pytester.runpytest("-c", "config/pytest.ini", "-v", "-n", "2", "a", "b")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["scheduling tests via LoadScheduling"])


class Worker:
    def __init__(self):
        self.gateway, self.shutting_down = SimpleNamespace(id="gw"), False
        self.queue, self.ran = [], []

    def send_runtest_some(self, indices):
        assert not self.shutting_down
        self.queue += indices

    def shutdown(self):
        self.shutting_down = True


def distribute(ids, kills=None):
    """The scheduler that ran these tests, and what each worker ran."""
    config = SimpleNamespace(getvalue=lambda _: ["popen"] * 2, getoption=lambda _: None)
    session = SimpleNamespace(config=config, log=Producer("", enabled=False))
    session.sched, workers = LoadScheduling(config), [Worker(), Worker()]

    def collect(worker):
        group_claims(session, ids)
        session.sched.add_node_collection(worker, ids)
        if session.sched.collection_is_completed:
            session.sched.schedule()

    for step in (session.sched.add_node, collect):
        list(map(step, workers))
    while ready := [w for w in workers if len(w.queue) > (0 if w.shutting_down else 1)]:
        for worker in ready:
            worker.ran.append(index := worker.queue.pop(0))
            if index != kills:
                session.sched.mark_test_complete(worker, index)
                continue
            worker.queue.clear()
            assert session.sched.remove_node(worker) == ids[index]
            workers.append(Worker())
            session.sched.add_node(workers[-1])
            collect(workers[-1])
    return session.sched, [worker.ran for worker in workers]


MIXED = [f"{name}.claim.yaml::{gate}" for gate in Gate for name in "abc"]
MIXED += ["test_api.py::test_health"] * 5 + ["s.labels.yaml::1", "s.labels.yaml::2"]


def test_without_claims_the_scheduler_is_xdists_own():
    assert type(distribute(["test_api.py::test_health"] * 9)[0]) is LoadScheduling


@pytest.mark.parametrize("kills", [None, 0, 10, 22, len(MIXED) - 1])
def test_beside_claims_each_test_runs_once(kills):
    _, ran = distribute(MIXED, kills)
    assert sorted(index for each in ran for index in each) == list(range(len(MIXED)))


def test_a_claims_gates_stay_together_and_claims_are_spread():
    owners = [{MIXED[index].partition("::")[0] for index in ran} for ran in distribute(MIXED)[1]]
    assert owners[0] & owners[1] <= {"test_api.py"}
    assert distribute(MIXED[:2])[1] == [[0], [1]]


THEIR_FIXTURES = """
import pytest

@pytest.fixture(scope="session", params=["small", "large"])
def model(request): return request.param

@pytest.fixture(scope="session")
def trained(model): return f"trained {model}"

@pytest.fixture(name="activations")
def _activations(): return "theirs"

@pytest.fixture
def load_model(): return "theirs"
"""


def test_another_plugins_fixtures_win(pytester):
    pytester.syspathinsert()
    pytester.makepyfile(
        theirs=THEIR_FIXTURES,
        test_it="def test_it(model, trained, activations, load_model):\n"
        "    assert (trained, activations, load_model) == (f'trained {model}', *['theirs'] * 2)",
    )
    pytester.runpytest("-p", "theirs").assert_outcomes(passed=2)


@pytest.mark.parametrize("is_loaded_first", [True, False])
def test_an_own_check_keeps_our_fixtures(project, is_loaded_first):
    project.pytester.syspathinsert()
    project.pytester.makepyfile(theirs=THEIR_FIXTURES)
    if not is_loaded_first:
        project.pytester.makeconftest("pytest_plugins = ['theirs']")
    body = """
        @claim.check("evidence")
        def test_own(model, activations, load_model):
            assert model.cfg.n_heads == load_model("toy").cfg.n_heads == 8
            assert activations().shape == (64, 8)

        def test_plain(activations, load_model):
            assert activations == load_model == "theirs"
        """
    project.module(body, register=False)
    options = ["-p", "theirs"] if is_loaded_first else []
    project.run(*options, "-k", "test_own or test_plain").assert_outcomes(passed=2)


def test_a_conftest_can_build_on_our_fixtures(pytester):
    pytester.makeconftest(
        "import pytest\n@pytest.fixture\ndef load_model(load_model): return [load_model]"
    )
    pytester.makepyfile("def test_it(load_model): assert callable(load_model[0])")
    pytester.runpytest().assert_outcomes(passed=1)


VOLUME = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  labels: {app: db}\n"
CLAIM = "claim: A claim\nmodel: gpt2\ntarget: {heads: [L9H9]}\n"
SUITE = "labels: a.csv\nmodel: gpt2\nneurons: 3\ndata: a.txt\n"
FOREIGN = [
    VOLUME,
    f"{VOLUME}---\napiVersion: v1\nkind: ConfigMap\ndata:\n  model: gpt2\n  target: prod\n",
    "{{- if .Values.enabled }}\n" + VOLUME + "  name: {{ .Release.Name }}\n{{- end }}\n",
    '{{ include "common.volume" . }}\n',
    "- op: replace\n  path: /spec/model\n  value: 1Gi\n",
    "- name: bug\n  color: d73a4a\n  description: 'The model: data is wrong'\n",
    "labels:\n  - name: bug\n    color: d73a4a\n",
    "labels:\n  app: web\n",
    "model:\n  - src/model/**\ndata: ['data/**']\n",
    "model: resnet50\nlabels: [cat, dog]\n",
    "# Our labels\n---\n- bug\n- feature\n",
]


@pytest.mark.parametrize("text", FOREIGN)
def test_another_tools_file_is_not_ours(tmp_path, text):
    (file := tmp_path / "a.yaml").write_text(text)
    assert not holds_a_claim(file)
    assert not holds_a_suite(file)


MISTAKES = {
    "a misspelt first key": lambda text: text.replace("claim:", "cliam:").replace("bels", "bles"),
    "every key misspelt": lambda text: text.replace(": ", "s: "),
    "another word for the first key": lambda text: "about" + text[text.index(":") :],
    "no first key": lambda text: text.partition("\n")[2],
    "the first key alone": lambda text: text.partition("\n")[0] + "\nauthor: me",
    "an open bracket": lambda text: text.replace(": ", ": [", 1),
    "tabs": lambda text: "\t" + text.replace("\n", "\n\t"),
    "no colons": lambda text: text.replace(":", ""),
    "equals signs": lambda text: text.replace(":", " ="),
    "a list": lambda text: "- " + text.replace("\n", "\n  "),
    "under a key": lambda text: "mine:\n  " + text.replace("\n", "\n  "),
    "one line of JSON": lambda text: json.dumps(dict(x.split(": ", 1) for x in text.splitlines())),
    "a merge conflict": lambda text: f"<<<<<<< HEAD\n{text}=======\n{text}>>>>>>> main\n",
    "after a manifest": lambda text: f"{VOLUME}---\n{text}",
    "a template": lambda text: text.replace("gpt2", "{{ model }}"),
    "capitals": str.upper,
    "empty": lambda text: "",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_file_of_ours_with_a_mistake_is_still_ours(tmp_path, mistake):
    for text, is_ours in ((CLAIM, holds_a_claim), (SUITE, holds_a_suite)):
        for encoding in ("utf-8-sig", "utf-16"):
            (file := tmp_path / "a.yaml").write_text(MISTAKES[mistake](text), encoding)
            assert is_ours(file)


@pytest.mark.slow
def test_other_tools_files_leave_a_run_alone_and_a_broken_claim_stops_it(pytester):
    (pytester.path / "github.labels.yaml").write_text(FOREIGN[5])
    (pytester.path / "db.claim.yaml").write_text(FOREIGN[2])
    pytester.makepyfile("def test_it(): pass")
    pytester.runpytest().assert_outcomes(passed=1)
    assert pytester.runpytest("github.labels.yaml").ret != pytest.ExitCode.OK
    sharded.write_claim(pytester.path, "a", claim=None, cliam="A claim")
    result = pytester.runpytest()
    assert result.ret == pytest.ExitCode.INTERRUPTED
    result.stdout.fnmatch_lines(["*cliam: unknown key; did you mean `claim`?"])
