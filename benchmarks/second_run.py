"""A first and a second run of the shipped claims, in an empty cache, with equal records.

    python benchmarks/second_run.py [--keep-dictionaries] [PYTEST ARGUMENTS]

With `--keep-dictionaries` the first run takes the dictionaries that are trained already.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pytest_ei.cache.trained import dictionaries_folder

ROOT, KEEP = Path(__file__).parents[1], "--keep-dictionaries"


def timed(cache, arguments):
    record = cache / "record.json"
    command = [sys.executable, "-m", "pytest", "-q", f"--ei-json={record}", *arguments]
    start = time.perf_counter()
    ended = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"EI_CACHE": str(cache)}, capture_output=True, text=True
    )
    seconds = time.perf_counter() - start
    if ended.returncode:
        sys.exit(ended.stdout + ended.stderr)
    return seconds, record.read_text()


def main():
    arguments = [each for each in sys.argv[1:] if each != KEEP] or ["claims"]
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder)
        if KEEP in sys.argv:
            shutil.copytree(dictionaries_folder(), cache / "dictionaries")
        (first, computed), (second, recalled) = timed(cache, arguments), timed(cache, arguments)
        size = sum(each.stat().st_size for each in cache.glob("results/*"))
    if recalled != computed:
        sys.exit("the second run's record differs from the first's")
    print(f"first run {first:.1f} s, second {second:.1f} s: {first / second:.1f}x")
    print(f"the records are equal, and the entries take {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
