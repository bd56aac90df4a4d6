"""Worlds for whether gate 6 finds a group of latents again on another corpus."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

from pytest_ei.selftest.topics import FIRST_WORD, PLANTED, TOPICS, WORDS, Topics, on_topics
from pytest_ei.selftest.world import SLIGHT, Keys, World, findings
from pytest_ei.verdict import Finding, Gate


def worlds(folder: Path) -> Iterator[World]:
    stage = Topics(folder)

    def trial(groups: int, rng: Generator, *, dealt_anew: bool) -> Finding:
        words = rng.permutation(WORDS) if dealt_anew else np.arange(WORDS)
        passages = on_topics(rng, 160)
        passages[100:] = words[passages[100:]]
        distinct = list(dict.fromkeys(map(tuple, (FIRST_WORD + passages).tolist())))
        rows = [{"prompt": list(each), "answer": PLANTED} for each in distinct]
        keys: Keys = {"model": stage.model, "metric": "log_prob"}
        keys["target"] = {"coalition": "loudest", "k": groups, "dictionary": stage.dictionary}
        keys |= {"data": {"rows": rows[:20]}, "discovery": {"rows": rows[20:100]}}
        keys["predicts"] = [{"ablate": {"with": "zero", "rises": SLIGHT, "controls": 0}}]
        keys["across"] = {"corpora": {"rows": rows[100:]}}
        return findings(Gate.INVARIANCE, folder, rng, keys)[0]

    same = partial(trial, TOPICS, dealt_anew=False)
    yield World("recurrence", "the same topics", True, same, full=40)
    # The louder of two groups holds most of the latents, so any large group overlaps it.
    yield World(
        "recurrence", "words dealt to topics anew", False, partial(trial, 2, dealt_anew=True)
    )
