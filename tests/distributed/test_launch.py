"""`ei launch` on this machine and on a mock of kubectl. Real clusters: test_real_clusters.py."""

import json
import os
import shlex
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import sharded
from sharded import CHEAP, ei, read

from pytest_ei.distributed import engines
from pytest_ei.distributed.engines import Request, detect, kubernetes, local
from pytest_ei.distributed.task import Task

AWKWARD = """it's "$(HOME)" $$ ; y"""
ON_KUBERNETES = ["--on", "kubernetes", "--image", "claims:1"]


@pytest.fixture
def folder(pytester, monkeypatch):
    """A project, on a machine with no cluster and no cluster's programs."""
    sharded.write_project(pytester.path)
    monkeypatch.setenv("PATH", str(pytester.mkdir("bin")))
    for name in ("RAY_ADDRESS", "SLURM_JOB_ID", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    return pytester.path


def install(folder, name, script="exit 1"):
    (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / "bin" / name).chmod(0o755)


@pytest.fixture
def cluster(folder, monkeypatch):
    """The file in which the mock keeps its Jobs, its pods and the calls that it got."""
    mock = Path(__file__).parents[1] / "support/mock_kubectl.py"
    install(folder, "kubectl", f'exec {shlex.join([sys.executable, "-S", str(mock)])} "$@"')
    file = folder / "cluster.json"
    file.write_text(json.dumps({"calls": [], "jobs": [], "pods": [], "logs": {}, "faults": {}}))
    monkeypatch.setenv("MOCK_CLUSTER", str(file))
    monkeypatch.setattr(kubernetes.Engine, "pause", 0)
    return file


def launch(*options, paths=(".",), shards=2, pytests=CHEAP):
    return ei("launch", *paths, "--shards", shards, "-o", "out.json", *options, "--", *pytests)


def serial_record(pytester, *paths):
    assert pytester.runpytest_inprocess("--ei-json=serial.json", *paths, *CHEAP).ret == 0
    return read("serial.json")


def awkward_paths(folder):
    sharded.write_claim(folder, AWKWARD)
    return [f"{AWKWARD}.claim.yaml", "b.claim.yaml"]


@pytest.mark.slow
def test_local_shards_equal_a_serial_run_though_one_is_killed(folder, pytester, capsys):
    paths = awkward_paths(folder)
    serial = serial_record(pytester, *paths)
    sharded.kill_at(folder, "b.claim.yaml::firewall")
    assert (launch(paths=paths), read("out.json")) == (0, serial)
    printed = capsys.readouterr()
    assert "2 shards on local (no cluster was found)" in printed.err
    assert "shard 1/2 was killed" in printed.err
    assert "2 of 2 done" in printed.err
    assert len(list(folder.glob(".ei-launch/*/*.log"))) == 3


@pytest.mark.slow
def test_a_shard_that_is_killed_every_time_is_unknown(folder, capsys):
    sharded.kill_at(folder, "b.claim.yaml::firewall", times=2)
    assert launch("--retries", 1, shards=1) == 1
    record = read("out.json")
    assert record["errors"] == ["shard 1/1: did not finish"]
    assert [(c["gates"]["source"]["status"], c["red"]) for c in record["claims"]] == [
        ("unknown", True)
    ] * 3
    assert "is given up" in capsys.readouterr().err


@pytest.mark.slow
def test_a_red_shard_is_not_run_again(folder):
    sharded.write_claim(folder, "b", source=None)
    assert launch(shards=1) == 1
    assert [claim["red"] for claim in read("out.json")["claims"]] == [False, True, False]
    assert len(list(folder.glob(".ei-launch/*/*.log"))) == 1


@pytest.mark.slow
def test_what_pytest_refuses_is_shown_once_and_replaces_the_old_record(folder, capsys):
    (folder / "out.json").write_text("an earlier run's")
    assert launch(shards=1, pytests=["--no-such-option"]) == pytest.ExitCode.USAGE_ERROR
    assert capsys.readouterr().err.count("unrecognized arguments: --no-such-option") == 1
    assert "pytest refused the arguments" in read("out.json")["errors"][0]


@pytest.mark.slow
def test_a_cancelled_launch_stops_its_shards_and_writes_a_record(folder, pytester):
    pytester.makeconftest(
        """
        import os, pathlib, signal
        def pytest_runtest_call():
            pathlib.Path("pid").write_text(str(os.getpid()))
            os.kill(os.getppid(), signal.SIGTERM)
            signal.pause()
        """
    )
    assert launch(shards=1) == pytest.ExitCode.INTERRUPTED
    assert "the run was interrupted" in read("out.json")["errors"]
    assert [claim["red"] for claim in read("out.json")["claims"]] == [True] * 3
    with pytest.raises(ProcessLookupError):
        os.kill(int((folder / "pid").read_text()), 0)


@pytest.mark.parametrize(
    ("shards", "cores", "gpus", "asked", "threads", "devices"),
    [
        (4, 16, "2,3", "", "4", ["2", "3", "2", "3"]),
        (2, 16, "0,1,2,3", "", "8", ["0,2", "1,3"]),
        (2, 16, "", "3", "3", [None, None]),
        (9, 2, "5", "", "1", ["5", "5"]),
    ],
)
def test_local_shards_share_cores_and_visible_gpus(
    monkeypatch, shards, cores, gpus, asked, threads, devices
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpus)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    shares = local.shares(shards, cores, local.visible_gpus())
    assert [each.get("CUDA_VISIBLE_DEVICES") for each in shares] == devices
    assert {each["OMP_NUM_THREADS"] for each in shares} == {threads}


@pytest.mark.slow
def test_a_shards_workers_divide_its_threads(folder, pytester):
    pytester.makepyfile(
        test_m="import os\ndef test_it(): assert os.environ['OMP_NUM_THREADS'] == '3'"
    )
    task = Task(1, 1, ["test_m.py", "-n2"], folder, folder)
    task.run(threads=7)
    assert task.read("exit") == "0", task.read("log")


@pytest.mark.slow
def test_a_local_shard_is_given_its_share(folder, pytester):
    install(folder, "nvidia-smi", "echo 0; echo 1")
    pytester.makepyfile(
        test_m="import os\ndef test_it(): assert os.environ['CUDA_VISIBLE_DEVICES'] == '0,1'"
    )
    assert launch(paths=["test_m.py"], shards=1, pytests=[]) == 0


@pytest.mark.parametrize(
    ("programs", "variable", "image", "expected"),
    [
        (["kubectl", "ray"], None, None, "local"),
        (["kubectl", "sbatch"], None, None, "slurm"),
        (["sbatch"], "SLURM_JOB_ID", None, "local"),
        (["sbatch"], "RAY_ADDRESS", None, "ray"),
        (["sbatch"], "RAY_ADDRESS", "claims:1", "kubernetes"),
    ],
)
def test_detection(folder, monkeypatch, programs, variable, image, expected):
    for name in programs:
        install(folder, name, "touch called")
    if variable:
        monkeypatch.setenv(variable, "1")
    assert detect(Request(image=image))[0] == expected
    assert not (folder / "called").exists()


@pytest.mark.parametrize(
    ("options", "pytests", "message"),
    [
        (["--on", "ray"], [], "run `pip install ray`"),
        (["--on", "slurm"], [], "run `pip install submitit`"),
        (["--on", "kubernetes"], [], "needs --image"),
        (ON_KUBERNETES, [], "not on PATH: kubectl"),
        (
            ["--gpus", 1],
            [],
            "--gpus is for ray or slurm or kubernetes, and this would run on local",
        ),
        (["--on", "slurm", "--dry-run"], [], "--dry-run is for kubernetes"),
        (["--on", "slurm", "--sbatch", "a=1\nb"], [], "on one line"),
        (ON_KUBERNETES, ["--ei-update"], "baselines on other machines"),
        (["-o", "a.claim.yaml"], [], "another kind of file"),
        ([], ["--ei-json=x"], "use --shards and -o"),
        ([*ON_KUBERNETES, "--pod", "whole.yaml"], [], "whole.yaml:2: spec: give only what"),
        ([*ON_KUBERNETES, "--pod", "fenced.yaml"], [], "line 1"),
        ([*ON_KUBERNETES, "--pod", "two.yaml"], [], "containers: give one at most"),
    ],
)
def test_refusals_start_nothing(folder, monkeypatch, capsys, options, pytests, message):
    monkeypatch.setattr(engines, "find_spec", lambda _: None)
    (folder / "whole.yaml").write_text("kind: Pod\nspec: {}\n")
    (folder / "fenced.yaml").write_text("```yaml\nhostname: a\n```\n")
    (folder / "two.yaml").write_text("containers: [{name: a}, {name: b}]\n")
    assert launch(*options, pytests=pytests) == 1
    assert message in capsys.readouterr().err
    assert not {"out.json", ".ei-launch"} & set(os.listdir(folder))


@pytest.mark.parametrize("version", ["1.29", "1.37"])
def test_the_manifest_meets_the_kubernetes_schema(folder, capsys, version):
    (folder / "pod.yaml").write_text(
        """
        tolerations: [{key: gpu, operator: Exists, tolerationSeconds: 60}]
        volumes: [{name: cache, persistentVolumeClaim: {claimName: cache, readOnly: true}}]
        containers:
          - volumeMounts: [{name: cache, mountPath: /cache}]
            resources: {limits: {memory: 8Gi}}
        """
    )
    options = ["--gpus", 1, "--namespace", "lab", "--pod", "pod.yaml", "--dry-run"]
    assert launch(*ON_KUBERNETES, *options, shards=3) == 0
    job = json.loads(capsys.readouterr().out)
    kubernetes_validate.validate(job, version, strict=True)
    (container,) = job["spec"]["template"]["spec"]["containers"]
    assert (job["spec"]["completionMode"], job["spec"]["completions"]) == ("Indexed", 3)
    assert container["resources"]["limits"] == {"memory": "8Gi", "nvidia.com/gpu": "1"}
    assert container["volumeMounts"] == [{"name": "cache", "mountPath": "/cache"}]
    container["imag"] = "misspelt"
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(job, version, strict=True)


@pytest.mark.slow
def test_kubernetes_equals_a_serial_run_though_a_pod_is_killed(folder, cluster, pytester):
    paths = awkward_paths(folder)
    serial = serial_record(pytester, *paths)
    sharded.kill_at(folder, f"{paths[0]}::firewall", whom="parent")
    cluster.write_text(json.dumps(read(cluster) | {"faults": {"get": 2}}))
    assert launch("--image", "claims:1", "--namespace", "lab", paths=paths) == 0
    assert read("out.json") == serial
    state = read(cluster)
    assert [job["spec"]["completions"] for job in state["jobs"]] == [2, 1]
    assert {call[-1] for call in state["calls"]} == {"--namespace=lab"}
    assert state["calls"][-1][:2] == ["delete", "jobs"]
    assert "OOMKilled" in next(folder.glob(".ei-launch/*/shard-2.try-1.log")).read_text()


@pytest.mark.slow
def test_a_pod_that_never_starts_says_why(cluster, capsys):
    assert launch("--image", "misspelt", "--retries", 0, shards=1, pytests=["--version"]) == 1
    printed = capsys.readouterr().err
    assert "waits: ImagePullBackOff" in printed
    assert "DeadlineExceeded" in printed
    assert read("out.json")["errors"] == ["no shard ran"]


@pytest.mark.parametrize("verb", ["create", "get"])
def test_a_cluster_that_does_not_answer_ends_the_launch(cluster, verb):
    cluster.write_text(json.dumps(read(cluster) | {"faults": {verb: 99}}))
    assert launch(*ON_KUBERNETES, shards=1, pytests=["--version"]) == 1
    assert read("out.json")["errors"] == ["kubectl failed: the connection was refused"]


def test_slurm_jobs_keep_the_name_by_which_they_are_followed(folder, capsys):
    assert launch("--on", "slurm", "--sbatch", "job-name=mine") == 1
    assert "leave out job_name" in capsys.readouterr().err


def test_files_that_come_back_cut_short_are_no_record(tmp_path, monkeypatch):
    record = os.urandom(20_000).hex()
    monkeypatch.setattr(Task, "run", lambda task, _: task.file("json").write_text(record))
    task = Task(1, 1, [], tmp_path, tmp_path)
    lines = task.run_packed(1).splitlines()
    for kept in (lines[1:], lines[:-1], lines[:1] + lines[2:], []):
        task.unpack("\n".join(kept))
        assert not task.file("json").exists()
    task.unpack("\r\n".join(["a warning", *lines]))
    assert task.read("json") == record
