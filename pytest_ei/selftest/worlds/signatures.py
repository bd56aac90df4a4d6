"""Worlds for a signature's associates and exclusions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

from pytest_ei.selftest.chains import CHAINS, CLASS, LEVEL, SITE, Chains
from pytest_ei.selftest.world import TRIVIAL_BAR, Keys, World, judge_step, just_short, null_and_true
from pytest_ei.spec.site import Hook, Site
from pytest_ei.stats.design import Floats
from pytest_ei.verdict import Finding, Gate

_ROWS = 40
_LATER = Site.at(0, Hook.RESID_POST)

# A direction, as the weight of each coordinate of the stream.
Weights = dict[int, float]


def worlds(folder: Path) -> Iterator[World]:
    chains = Chains(folder)
    yield from _correlations(chains, Chains(folder, "log-normal"))
    yield from _moves(chains)
    yield from _exclusions(chains)


def _correlations(gaussian: Chains, skewed: Chains) -> Iterator[World]:
    """Of the associate's two heads, one relays the target and the other adds noise."""

    def trial(chains: Chains, rng: Generator, bar: float) -> Finding:
        other = {"target": {"heads": ["L1H0", "L1H1"]}, "correlation": bar, "moves": TRIVIAL_BAR}
        return _related(chains, rng, {"heads": ["L0H0"]}, "associates", other)

    def truth(chains: Chains) -> float:
        own, noise = chains.sizes[..., 0].ravel(), chains.sizes[..., 1].ravel()
        return float(np.corrcoef(np.abs(own), np.hypot(own, noise))[0, 1])

    kind, name = "associate", "correlation"
    yield from null_and_true(kind, name, partial(trial, gaussian), truth(gaussian), 0.3, full=150)
    yield just_short(kind, f"{name}, log-normal", partial(trial, skewed), truth(skewed), full=150)


def _moves(chains: Chains) -> Iterator[World]:
    """Every item moves alike, so all the error is in the associate's standard deviation."""
    theirs: Weights = {CLASS: 1, LEVEL: 1}

    def trial(rng: Generator, bar: float) -> Finding:
        other = {"target": _direction(theirs, _LATER), "correlation": TRIVIAL_BAR, "moves": bar}
        found = _related(chains, rng, _direction({CLASS: 1}), "associates", other)
        return replace(found, interval=found.details.get("moves", {}).get("interval"))

    truth = float(2 / _activity(chains, theirs).std())
    yield from null_and_true("associate", "moves", trial, truth, 0.8, full=150)


def _exclusions(chains: Chains) -> Iterator[World]:
    def trial(own: Weights, theirs: Weights, rng: Generator, bar: float) -> Finding:
        other = {"target": _direction(theirs), "at_most": bar}
        return _related(chains, rng, _direction(own), "exclusions", other)

    def active(weights: Weights) -> np.ndarray:
        activity = _activity(chains, weights)
        return activity > np.percentile(activity, [5, 95]).mean()

    pairs: dict[str, tuple[Weights, Weights]] = {
        "on or off": ({0: 1}, {1: -1, LEVEL: 0.5}),
        # Many episodes lie near the level that counts as active.
        "graded": ({LEVEL: 1}, {LEVEL: -1, 0: 3, CLASS: -3}),
    }
    for name, (own, theirs) in pairs.items():
        share, world = float(active(theirs)[active(own)].mean()), partial(trial, own, theirs)
        yield from null_and_true("exclusion", name, world, share, share + 0.3, full=200)


def _activity(chains: Chains, weights: Weights) -> Floats:
    """[sides, items]"""
    signs = np.stack([chains.classes, -chains.classes])
    stream = {chain: signs * chains.sizes[..., chain] for chain in (0, 1)}
    stream |= {CLASS: signs.astype(float), LEVEL: chains.levels}
    return np.sum([weight * stream[axis] for axis, weight in weights.items()], axis=0)


def _direction(weights: Weights, site: str = SITE) -> Keys:
    vector = np.zeros(4 * CHAINS)
    vector[list(weights)] = list(weights.values())
    return {"site": site, "direction": vector}


def _related(chains: Chains, rng: Generator, target: Keys, relation: str, other: Keys) -> Finding:
    keys = {"model": chains.model, "target": target, "data": {"rows": chains.rows(rng, _ROWS)}}
    keys["signature"] = {relation: {"the other": other}}
    return judge_step(Gate.INTERVENTION, chains.folder, rng, keys)[0]
