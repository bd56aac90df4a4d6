"""Whether time grows with the input and no faster: a whole claim, and `ei validate`.

    python benchmarks/scale.py [--items 50000] [--claims 2000]

Each is a cold process, timed at that size and at a tenth of it. The model is small and planted, so
that the tool's own work on each item is not hidden behind the model's. It exits 1 if ten times the
input takes over twelve times as long.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
import toys

EI = Path(sys.executable).with_name("ei")
MOST = 12


def project(folder, items, claims):
    """Registered claims that reach `validated`, with a check of each kind that reads every row."""
    toys.save(toys.planted_model(), folder / "model")
    (folder / "pytest.ini").write_text("[pytest]\n")
    own = {json.dumps(row): row for row in toys.cue_rows(items)}
    prompts = {row[column] for row in own.values() for column in ("prompt", "counterfactual")}
    other = [row for row in toys.cue_rows(items, seed=1) if row["prompt"] not in prompts]
    for name, rows in (("own", own.values()), ("other", other)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    keys = toys.true_claim({"source": "model"}, data="own.jsonl")
    keys["across"]["data"] = "other.jsonl"
    keys["predicts"] = [{"ablate": {"with": "mean", "drops": 1, "controls": 19}}]
    keys["rivals"]["looks at the last word"] = {"attends": {"to": "previous"}}
    for number in range(claims):
        claim = keys | {"claim": f"{keys['claim']}, {number}", "seed": number}
        (folder / f"c{number}.claim.yaml").write_text(yaml.safe_dump(claim))
    seconds(folder, "register")


def seconds(folder, *command):
    start = time.perf_counter()
    done = subprocess.run([EI, *command, "."], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return time.perf_counter() - start


def timed(items, claims, *command):
    with tempfile.TemporaryDirectory() as folder:
        project(Path(folder), items, claims)
        return seconds(folder, *command)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=50_000)
    parser.add_argument("--claims", type=int, default=2000)
    options = parser.parse_args()
    works = {
        "A whole claim, items": (options.items, lambda n: timed(n, 1, "run", "--no-cache")),
        "`ei validate`, claims": (options.claims, lambda n: timed(64, n, "validate")),
    }
    ratios = []
    for name, (size, work) in works.items():
        tenth, whole = work(size // 10), work(size)
        ratios.append(whole / tenth)
        print(f"| {name} | {size // 10:,}: {tenth:.1f} s | {size:,}: {whole:.1f} s | ", end="")
        print(f"{ratios[-1]:.1f}x |", flush=True)
    return int(max(ratios) > MOST)


if __name__ == "__main__":
    sys.exit(main())
