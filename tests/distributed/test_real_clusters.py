"""`ei launch` on a one-node Ray and a one-node Slurm, which these tests start and stop.

They run only when asked for, as root, where there is no network but loopback:

    EI_TEST_CLUSTERS=ray,slurm unshare --net sh -c \\
        'ip link set lo up && ip address add 127.0.0.2/8 dev lo && pytest THIS_FILE'

Slurm resolves no address on a host that has only 127.0.0.1, hence the second one.
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
import sharded
from sharded import read

EI = Path(sys.executable).with_name("ei")
SLURM = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
KillWait=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


@contextmanager
def daemon(*command, **keys):
    process = subprocess.Popen(command, start_new_session=True, **keys)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.wait(60)


def until(ready, *needed):
    deadline = time.monotonic() + 240
    while not ready():
        assert time.monotonic() < deadline
        assert all(process.poll() is None for process in needed)
        time.sleep(0.5)


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


def start_ray(stack, home, patch):
    patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on Linux too: use loopback
    patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    (home / "token").write_text(os.urandom(32).hex())
    patch.setenv("RAY_AUTH_TOKEN_PATH", str(home / "token"))
    # Without this file Ray asks cloud metadata servers where it is, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    ray = [Path(sys.executable).with_name("ray"), "start", "--head", "--block", "--num-cpus=2"]
    ray += ["--node-ip-address=127.0.0.1", "--include-dashboard=false", "--disable-usage-stats"]
    ray += [f"--temp-dir={home}", f"--object-store-memory={80 << 20}"]
    head = stack.enter_context(daemon(*ray, env=os.environ | {"HOME": str(home)}))
    until((home / "ray_current_cluster").exists, head)
    patch.setenv("RAY_ADDRESS", (home / "ray_current_cluster").read_text())


def start_slurm(stack, home, patch):
    home.chmod(0o755)
    (home / "munge.key").touch(0o600)
    (home / "munge.key").write_bytes(os.urandom(128))
    (home / "slurm.conf").write_text(SLURM.format(host=socket.gethostname(), home=home))
    patch.setenv("SLURM_CONF", str(home / "slurm.conf"))
    patch.delenv("RAY_ADDRESS", raising=False)
    files = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed")]
    stack.enter_context(daemon("munged", "-F", f"--socket={home}/munge.socket", *files))
    until((home / "munge.socket").exists)
    both = [stack.enter_context(daemon(name, "-D")) for name in ("slurmctld", "slurmd")]
    until(lambda: output("sinfo", "--noheader", "--format=%T").strip() == "idle", *both)


@pytest.fixture(scope="module", params=["ray", "slurm"])
def engine(request):
    if request.param not in os.environ.get("EI_TEST_CLUSTERS", "").split(","):
        pytest.skip(f"set EI_TEST_CLUSTERS={request.param}")
    if len(Path("/proc/net/route").read_text().splitlines()) > 1:
        pytest.fail(f"the daemons must not be within reach of a network\n{__doc__}", pytrace=False)
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ei")))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        {"ray": start_ray, "slurm": start_slurm}[request.param](stack, home, patch)
        yield request.param


@pytest.mark.slow
def test_the_merged_record_equals_a_serial_run_though_a_task_is_killed(engine, project):
    project.claim("""it's "$(a)" claim""")
    project.claim("refuted", target={"heads": ["L0H1"]}, across=None, expect="refuted")
    project.pytester.makeconftest(sharded.KILLER)
    paths = sorted(file.name for file in project.path.glob("*.claim.yaml"))
    serial = project.run("--ei-no-cache", *paths).record
    assert [claim["disposition"] for claim in serial["claims"]] == ["validated", "refuted"]
    sharded.kill_at(project.path, "refuted.claim.yaml::source", whom="parent")
    options = ["--shards", "2", "--cpus", "1", "--logs", "some logs", "-o", "out.json"]
    result = project.ei("launch", *paths, *options, "--", "--ei-no-cache")
    result.stderr.fnmatch_lines([f"2 shards on {engine} *", "shard 2/2 was killed *try 2 of 3"])
    assert (result.ret, read("out.json")) == (0, serial)


def test_shards_that_wait_for_room_are_not_taken_for_dead(engine, pytester):
    sharded.write_project(pytester.path)
    sharded.write_claim(pytester.path, "b", source=None)
    pytester.runpytest_subprocess("--ei-json=serial.json", *sharded.CHEAP)
    result = pytester.run(EI, "launch", ".", "--shards=4", "-o=out.json", "--", *sharded.CHEAP)
    assert (result.ret, read("out.json")) == (1, read("serial.json"))
    result.stderr.no_fnmatch_line("*try 2*")


def test_a_cancelled_launch_leaves_nothing_running(engine, pytester):
    sharded.write_project(pytester.path)
    pytester.makeconftest(
        """
        import os, signal
        def pytest_runtest_call():
            os.mkdir(f"pid-{os.getpid()}")
            signal.pause()
        """
    )
    command = [EI, "launch", ".", "--shards=3", "-o=out.json"]
    launcher = subprocess.Popen(command)
    until(lambda: any(pytester.path.glob("pid-*")), launcher)
    launcher.terminate()
    assert launcher.wait(120) == pytest.ExitCode.INTERRUPTED
    assert "the run was interrupted" in read("out.json")["errors"]
    (pid,) = (each.name.removeprefix("pid-") for each in pytester.path.glob("pid-*"))
    until(lambda: output("ps", "-o", "state=", "-p", pid).strip() in ("", "Z"))
    until(lambda: engine != "slurm" or not output("squeue", "--noheader"))
