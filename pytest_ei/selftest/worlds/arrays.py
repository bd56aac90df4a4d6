"""Worlds for `persistence`, `alignment` and `coalitions` on arrays, which need no model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from numpy.random import Generator

from pytest_ei import analysis
from pytest_ei.analysis import worlds as known
from pytest_ei.selftest.world import FEWEST_TRIALS, World
from pytest_ei.stats.design import Floats
from pytest_ei.verdict import Finding

_ITEMS, _PAIRS, _DRAWS = 40, 60, 99
# The share of trials that are judged a second time, in another basis.
_ROTATED = 0.1


def worlds(_folder: Path) -> Iterator[World]:
    for name, noise in known.NOISE_WORLDS.items():
        for statistic in ("gap", "rotation"):
            trial = partial(_in_noise, noise, statistic)
            yield World("persistence", f"{name}: {statistic}", False, trial, full=1000)
    for name, planted in known.PLANTED_WORLDS.items():
        yield World("persistence", name, True, partial(_planted, planted), full=1000)
    for pairs, holds in ((known.UNALIGNED_WORLDS, False), (known.ALIGNED_WORLDS, True)):
        for name, pair in pairs.items():
            yield World(
                "alignment", name, holds, partial(_aligned, pair), full=40 if holds else 100
            )
    for name, features in known.CLUSTERING_WORLDS.items():
        holds, trial = features is known.planted_groups, partial(_clustered, features)
        yield World("clustering", name, holds, trial, quick=FEWEST_TRIALS if holds else 3, full=50)


def _in_noise(noise: Callable[[Generator, int], Floats], statistic: str, rng: Generator) -> Finding:
    return _persistent(noise(rng, _ITEMS), statistic, rng)


def _planted(planted: Callable[[Generator, int], known.Planted], rng: Generator) -> Finding:
    world = planted(rng, _ITEMS)
    return _persistent(world.x, world.statistic, rng)


def _persistent(x: Floats, statistic: str, rng: Generator) -> Finding:
    judge = partial(analysis.persistence, statistic=statistic, seed=int(rng.integers(2**31)))
    found = judge(x)
    if rng.random() < _ROTATED and (other := judge(x @ known.rotation(rng)).status) != found.status:
        reason = f"{found.status} became {other} after a rotation"
        return Finding("persistence", found.status, reason, crashed=True)
    return Finding("persistence", found.status, found.reason)


def _aligned(pair: Callable[[Generator, int], known.Pair], rng: Generator) -> Finding:
    sides, seed = pair(rng, _PAIRS), int(rng.integers(2**31))
    found = analysis.alignment(sides.x, sides.y, groups=sides.groups, draws=_DRAWS, seed=seed)
    return Finding("alignment", found.status, found.reason)


def _clustered(features: Callable[[Generator], Floats], rng: Generator) -> Finding:
    found = analysis.coalitions(features(rng), seed=int(rng.integers(2**31)))
    return Finding("clustering", found.status, found.reason)
