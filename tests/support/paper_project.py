"""A project whose claims can be registered and hashed with no model that loads."""

import json

import yaml

KEYS = {
    "claim": "One head carries the cue's class",
    "model": "./network",
    "target": {"heads": ["L0H0"]},
    "data": "rows.jsonl",
    "predicts": [{"ablate": {"drops": 1.0}}],
}
METRIC = """
import numpy as np
import torch
from beside import scaled
BIAS, TABLE, CACHE = torch.ones(3), {"a": 1}, {}
class Weights:
    first = np.arange(2)
def metric(logits, row):
    TABLE.update(row)
    CACHE[row["prompt"]] = BIAS.add(logits)
    return scaled(Weights.first)
"""
MODULE = f"""
import pytest_ei as ei
claim = ei.Claim(**{KEYS}, seed=2)
OTHER, SEEN = ei.Data("rows.jsonl", unit="pair"), [0]

@claim.check("evidence")
def test_own(model):
    SEEN.append(claim.seed)
    assert OTHER.unit
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def claim(folder, name="a", **changes):
    write(folder, {f"{name}.claim.yaml": yaml.safe_dump(KEYS | changes)})
    return folder / f"{name}.claim.yaml"


def start(folder):
    rows = "".join(json.dumps({"prompt": f"p{n}", "pair": n // 2}) + "\n" for n in range(20))
    files = {"network/config.json": "{}", "network/model.safetensors": "weights"}
    write(folder, files | {"pytest.ini": "[pytest]\npythonpath = .\n", "rows.jsonl": rows})


def write_released(folder):
    """Each `released/COMMIT.lock` is that commit's lock for these files, so never change them."""
    start(folder)
    files = {
        "network/chat_template.jinja": "{{ messages }}",
        "adapter/adapter_config.json": '{"base_model_name_or_path": "./network"}',
        "adapter/adapter_model.safetensors": "a low rank",
        "m.py": METRIC,
        "beside.py": "def scaled(x): return 2 * x",
        "test_released.py": MODULE,
    }
    write(folder, files)
    claim(folder, "template")
    claim(folder, "adapter", model="./adapter")
    claim(folder, "metric", metric="m.py:metric")
