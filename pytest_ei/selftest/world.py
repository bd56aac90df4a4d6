"""A world whose answer is known, and one trial in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.random import Generator

import pytest_ei.checks  # noqa: F401  (defines the built-in kinds)
from pytest_ei.gates.judge import judge
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.checks import EVIDENCE
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.claims.located import Located
from pytest_ei.verdict import Finding, Gate, Step, combine

# The fewest trials in which a check that never passes is caught.
FEWEST_TRIALS = 5
_SHORT_BY = 1.001
# Any target clears this bar, which leaves the verdict to the controls.
TRIVIAL_BAR = 0.001

Keys = dict[str, Any]
Trial = Callable[[Generator, float], Finding]


@dataclass(frozen=True)
class World:
    """A simulation in which a check's right answer is known. It is one row of the self-test.

    The modules in `worlds/` make them, and `calibrate` counts how often their trials pass.
    """

    kind: str  # the check that it tests
    name: str  # with `kind`, it seeds the draws
    holds: bool  # whether the claim is true here
    trial: Callable[[Generator], Finding]  # draws a sample and judges it
    truth: float | None = None  # what an interval should contain
    quick: int = FEWEST_TRIALS  # trials by default
    full: int = 100  # trials with `--full`
    is_exact: bool = False  # whether an interval that is too wide is a fault too


def judge_step(step: Step, folder: Path, rng: Generator, keys: Keys) -> list[Finding]:
    """Judges a claim with these keys in `folder`, where no lock file of the user's can be met."""
    claim = Claim.parse({"claim": "A trial", "seed": int(rng.integers(2**31)), **keys})
    located = Located(claim, folder, folder / "trial.claim.yaml", None)
    return judge(Study(located, Options(device="cpu", cache=False)), step)


def judge_check(kind: str, check: Keys, rng: Generator, **keys: Any) -> Finding:
    """On a saved network, what the check's gate finds of it; or of its rival, if it has one."""
    gate, under = Gate.INTERVENTION, "predicts"
    if kind in EVIDENCE.kinds:
        gate, under = Gate.EVIDENCE, "evidence"
    claim = {"metric": "logit_diff", under: [{kind: check}], **keys}
    found = judge_step(gate, Path(keys["model"].source).parent, rng, claim)
    return found[1 if "rivals" in keys else 0]


def combined(kind: str, found: list[Finding]) -> Finding:
    """The verdict of a whole gate."""
    reason = "; ".join(each.reason for each in found if each.status != "pass")
    status = combine(each.status for each in found)
    return Finding(kind, status, reason, crashed=any(each.crashed for each in found))


def just_short(
    kind: str, name: str, trial: Trial, truth: float, *, at_most: bool = False, **counts: Any
) -> World:
    """The truth misses the bar of `trial(rng, bar)` by a thousandth."""
    bar = abs(truth) / _SHORT_BY if at_most else abs(truth) * _SHORT_BY
    title = ", ".join(filter(None, [name, "just short"]))
    return World(kind, title, False, lambda rng: trial(rng, bar), truth, **counts)


def null_and_true(
    kind: str, name: str, trial: Trial, truth: float, easy: float, **counts: Any
) -> Iterator[World]:
    """Two worlds for `trial(rng, bar)`: one is just short, and one clears `easy`."""
    yield just_short(kind, name, trial, truth, at_most=easy >= abs(truth), **counts)
    title, full = ", ".join(filter(None, [name, "true"])), min(counts.get("full", 40), 40)
    yield World(kind, title, True, lambda rng: trial(rng, easy), full=full)
