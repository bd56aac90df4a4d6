"""Worlds for claims on activation sources: `persists`, `aligns`, controls and the null ladder."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_ei.analysis import worlds as known
from pytest_ei.analysis.held_out import fit_directions
from pytest_ei.runtime.toys import synthetic
from pytest_ei.runtime.toys.synthetic import SITE, Convolutional, Recurrent
from pytest_ei.selftest.world import TRIVIAL_BAR, Keys, World, combined, judge_step, null_and_true
from pytest_ei.spec.models.sources import Stored
from pytest_ei.stats.design import Floats
from pytest_ei.verdict import Beyond, Finding, Gate

_ITEMS, _TOKENS, _WIDTH, _POPULATION = 80, 32, 8, 4000
_MODE, _LAYER = {"mode": "slow", "site": SITE}, {"layer": SITE}
_WRONG_RUNGS: list[Keys] = [
    {"untrained": {"source": Recurrent(1)}},
    {"mimic": {"source": Recurrent(2, reads_state=False)}},
    {"checkpoint": {"source": Recurrent(3, has_mode=False)}},
    {"architecture": {"source": Convolutional(4, reads_state=False)}},
]

Draw = Callable[[Generator, int], Floats]


def _slow(rng: Generator, items: int) -> Floats:
    return known.planted(rng, items, tokens=_TOKENS, d=_WIDTH).x


def _noise(rng: Generator, items: int) -> Floats:
    return known.ar1(rng, items, tokens=_TOKENS, d=_WIDTH)


def _factors(rng: Generator, items: int) -> known.Pair:
    """Two of each side's coordinates hold the same two factors."""
    shared = 2 * rng.standard_normal((items, 1, 2)) @ np.eye(2, _WIDTH)
    return known.Pair(*(shared + rng.standard_normal((2, items, 1, _WIDTH))))


def worlds(folder: Path) -> Iterator[World]:
    def stored(x: Any) -> Keys:
        return {"source": Stored(**{SITE: x})}

    def observed(rng: Generator, x: Any, target: Keys, check: Keys, **keys: Any) -> Finding:
        keys |= {"model": stored(x), "target": target, "evidence": [check]}
        keys["data"] = {"rows": [str(index) for index in range(len(x))]}
        return judge_step(Gate.EVIDENCE, folder, rng, keys)[0]

    def persists(trained: Draw, untrained: Draw, rng: Generator, bar: float = 0.05) -> Finding:
        ladder = {"untrained": stored(untrained(rng, _ITEMS))}
        check = {"persists": {"at_least": bar}}
        return observed(rng, trained(rng, _ITEMS), _MODE, check, ladder=ladder)

    def aligns(draw: Callable[..., known.Pair], rng: Generator, bar: float = 0.05) -> Finding:
        pair = draw(rng, _ITEMS)
        check = {"aligns": {"model": stored(pair.y), "at_least": bar}}
        return observed(rng, pair.x, _LAYER, check)

    everyone = _slow(np.random.default_rng(0), _POPULATION)
    gap = float(fit_directions(everyone).score(everyone).mean())
    yield from null_and_true("persists", "", partial(persists, _slow, _noise), gap, 0.05, full=200)
    yield World("persists", "AR(1) noise", False, partial(persists, _noise, _noise))
    yield World("persists", "as slow when untrained", False, partial(persists, _slow, _slow))
    cka = _cka(_factors(np.random.default_rng(0), 25 * _POPULATION))
    yield from null_and_true("aligns", "", partial(aligns, _factors), cka, 0.2, full=200)
    yield World("aligns", "shared lengths", False, partial(aligns, known.shared_lengths))
    yield World("ablate", "a recurrent source, a direction", False, partial(_ordinary, folder))
    yield World("ladder", "the planted mode", True, partial(_ladder, folder, [{}]), full=20)
    trial = partial(_ladder, folder, _WRONG_RUNGS)
    yield World("ladder", "any one rung is wrong", False, trial, quick=3, full=40)


def _cka(pair: known.Pair) -> float:
    x, y = (np.asarray(side)[:, 0] for side in (pair.x, pair.y))
    x, y = (side / np.linalg.norm(side, axis=1, keepdims=True) for side in (x, y))
    (xx, xy), (_, yy) = (np.hsplit(half, 2) for half in np.vsplit(np.cov(x.T, y.T), 2))
    return float((xy**2).sum() / (np.linalg.norm(xx) * np.linalg.norm(yy)))


def _ordinary(folder: Path, rng: Generator) -> Finding:
    """A direction drawn as its controls are, from the covariance of the state."""
    source, rows = Recurrent(), synthetic.synthetic_rows(40, int(rng.integers(1, 10**6)))
    x = source.trajectory(rows, SITE)[:, -1]
    target = {"site": SITE, "direction": rng.normal(size=len(x)) @ (x - x.mean(axis=0))}
    keys: Keys = {"model": {"source": source}, "target": target, "data": {"rows": rows}}
    keys["predicts"] = [{"ablate": {"with": "zero", "drops": TRIVIAL_BAR, "controls": 19}}]
    return judge_step(Gate.INTERVENTION, folder, rng, keys)[0]


def _ladder(folder: Path, changes: list[Keys], rng: Generator) -> Finding:
    rungs = changes[rng.integers(len(changes))]
    keys = synthetic.planted_claim(200, int(rng.integers(1, 10**6)))
    keys |= {"ladder": keys["ladder"] | rungs, "evidence": [{"persists": {}}], "rivals": []}
    keys["predicts"] = [{"ablate": {"with": "zero", "drops": 1, "controls": 19}}]
    return combined("ladder", judge_step(Beyond.LADDER, folder, rng, keys))
