"""Items and claims for a monitor: stored scores, and cues for the planted model."""

import numpy as np
import toys

import pytest_ei as ei

SITE = "state"


def labelled(labels):
    return [{"prompt": index, "label": int(label)} for index, label in enumerate(labels)]


def shifted(count, gap, width=1):
    """Noise of [items, 1, width], in whose first coordinate each odd item lies `gap` higher."""
    x, labels = np.random.default_rng(0).normal(size=(count, 1, width)), np.arange(count) % 2
    x[:, 0, 0] += gap * labels
    return x, labelled(labels)


def judged(x, data, discovery, keys, target=None, lengths=None):
    model = ei.Model(ei.Stored(lengths, **{SITE: x}))
    target, check = target or {"layer": SITE}, {"monitor": keys}
    return toys.observe(model, target, data, check, discovery={"rows": discovery}, metric=None)


def split_rows():
    """For the planted model: items to test, and discovery items with other cue words."""
    return {"rows": toys.cue_rows(80, first=20, seed=1)}, {"rows": toys.cue_rows(40)}


def monitor_claim(project, name="a", **changes):
    """A claim that is only a monitor. It holds on other.jsonl, and not on swapped.jsonl."""
    data, discovery = split_rows()
    project.write_rows("tested.jsonl", data["rows"])
    project.write_rows("known.jsonl", discovery["rows"])
    project.write_rows("other.jsonl", toys.cue_rows(80, first=20, seed=2))
    swapped = [row | {"prompt": row["swapped"]} for row in toys.cue_rows(80, first=20, seed=3)]
    project.write_rows("swapped.jsonl", swapped)
    keys = {
        "data": "tested.jsonl",
        "discovery": "known.jsonl",
        "evidence": {"monitor": {"recall": 0.7, "false_alarms": 0.1}},
        "across": {"data": ["other.jsonl", "swapped.jsonl"]},
        "expect": "correlate",
    }
    return project.claim(name, **dict.fromkeys(("metric", "rivals", "predicts")) | keys | changes)
