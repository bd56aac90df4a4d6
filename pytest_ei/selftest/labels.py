"""Worlds for the label guard, which must tell a change in firing from two short sketches."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

from pytest_ei.labels.changes import Features
from pytest_ei.selftest.world import World
from pytest_ei.stats import sketches
from pytest_ei.verdict import Finding, Status

_TOKENS = 300  # on which it fires, before or after


def worlds(_folder: Path) -> Iterator[World]:
    for correlation, holds in ((0.8, False), (0.95, True)):
        name = f"firing correlates {correlation} with the record"
        yield World("labels", name, holds, partial(_guarded, correlation), quick=50, full=1000)


def _guarded(correlation: float, rng: Generator) -> Finding:
    before, other = np.linalg.qr(rng.exponential(size=(_TOKENS, 2)))[0].T
    after = correlation * before + (1 - correlation**2) ** 0.5 * other
    signs = sketches.signs(rng.integers(2**63, size=_TOKENS, dtype=np.uint64))
    change = Features(after[None] @ signs).firing_change(0, before @ signs)
    status = Status.PASS if change.kind == "unchanged" else Status.FAIL
    return Finding("labels", status, change.reason)
