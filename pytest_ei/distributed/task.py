"""One try at one shard, as it runs on any machine. It imports nothing but the standard library.

A try leaves three files: its record, its log and pytest's exit code.
"""

from __future__ import annotations

import base64
import gzip
import json
import os
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

THREAD_BUDGET = "PYTEST_EI_THREADS"  # of a whole shard, for its xdist workers to divide
_THREAD_LIMITS = (
    THREAD_BUDGET,
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "PYTEST_XDIST_AUTO_NUM_WORKERS",
)
_MARK = "ei-files "
_LINE = 4096  # container runtimes cut longer lines of a log


@dataclass(frozen=True)
class Task:
    """Shard `index` of `count`. `Launch` makes one for each try, and an engine runs it."""

    index: int
    count: int
    arguments: Sequence[str]  # pytest's
    cwd: Path
    folder: Path
    attempt: int = 1

    def file(self, kind: str) -> Path:
        return self.folder / f"shard-{self.index}.try-{self.attempt}.{kind}"

    def start(self, environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
        own = [f"--ei-shard={self.index}/{self.count}", f"--ei-json={self.file('json')}"]
        with self.file("log").open("wb") as log:
            return subprocess.Popen(
                # -P: the folder is not importable, as with the `pytest` command.
                [sys.executable, "-P", "-m", "pytest", *own, *self.arguments],
                cwd=self.cwd,
                env=os.environ | {"PYTHONUNBUFFERED": "1"} | dict(environment),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def ended(self, code: int) -> None:
        self.file("exit").write_text(str(code), encoding="utf-8")

    def run(self, threads: int) -> None:
        process = self.start(thread_limits(threads))
        try:
            self.ended(process.wait())
        finally:
            process.kill()

    def run_packed(self, threads: int) -> str:
        """Run where the launcher's folder is out of reach, and return the files as text."""
        with tempfile.TemporaryDirectory(prefix="pytest-ei-") as folder:
            here = replace(self, folder=Path(folder))
            here.run(threads)
            files = {kind: here.read(kind) for kind in ("json", "log", "exit")}
        text = base64.b64encode(gzip.compress(json.dumps(files).encode())).decode()
        return "".join(f"{_MARK}{text[at : at + _LINE]}\n" for at in range(0, len(text), _LINE))

    def unpack(self, output: str) -> None:
        """Write the files of `run_packed`. If they are cut short, the output is the log."""
        files = {"log": output}
        lines = (line.removeprefix(_MARK) for line in output.splitlines() if line.startswith(_MARK))
        with suppress(ValueError, EOFError, gzip.BadGzipFile, zlib.error):
            files = json.loads(gzip.decompress(base64.b64decode("".join(lines))))
        for kind in ("json", "log", "exit"):
            if files.get(kind):
                self.file(kind).write_text(files[kind], encoding="utf-8")

    def read(self, kind: str) -> str:
        file = self.file(kind)
        return file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""


def thread_limits(threads: int) -> dict[str, str]:
    return dict.fromkeys(_THREAD_LIMITS, str(threads))


def _in_pod(indices: str, count: str, threads: str, *arguments: str) -> None:
    index = indices.split(",")[int(os.environ["JOB_COMPLETION_INDEX"])]
    print(f"running shard {index}/{count}", flush=True)
    print(Task(int(index), int(count), arguments, Path.cwd(), Path()).run_packed(int(threads)))


if __name__ == "__main__":
    _in_pod(*sys.argv[1:])
