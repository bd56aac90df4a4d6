"""The rotation lab: a coordinate is an accident of the basis, and a plane is not."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import pytest_ei.checks  # noqa: F401  (defines the built-in kinds)
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.site import Hook, Site
from pytest_ei.stats.design import Floats

INTRODUCTION = """\
Two independent roles, z1 and z2, give the output 1.2 z1 - 0.8 z2. They are stored
rotated, with noise 0.1, in 4000 samples. The output is the same at every angle.
Correlation is coordinate one's with z1; specificity is the share of an edit to
that coordinate which falls on z1; R2 is for z1 and z2 from the whole plane."""

ANGLES = (0, 30, 60, 90)
SAMPLES, NOISE, READOUT = 4000, 0.1, (1.2, -0.8)
# Features that the output ignores, among which the controls can point.
_BYSTANDERS = 61
_SITE = Site.at(0, Hook.RESID_POST)
_FIRST_SAMPLE = 3  # tokens 0, 1 and 2 are BOS, "high" and "low"


class Row(NamedTuple):
    degrees: float
    cosine: float
    correlation: float
    specificity: float
    subspace_r2: float


def _world() -> tuple[Floats, Floats, Floats]:
    rng = np.random.default_rng(0)
    roles, noise, bystanders = (rng.normal(size=(SAMPLES, n)) for n in (2, 2, _BYSTANDERS))
    return roles, NOISE * noise, bystanders


def measure(degrees: float) -> Row:
    roles, noise, _ = _world()
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    stored = roles @ np.array([[cos, -sin], [sin, cos]]) + noise
    decoder, unexplained, *_ = np.linalg.lstsq(stored, roles)
    correlation = np.corrcoef(stored[:, 0], roles[:, 0])[0, 1]
    specificity = abs(decoder[0, 0]) / np.linalg.norm(decoder[0])
    return Row(degrees, cos, correlation, specificity, 1 - unexplained.sum() / (roles**2).sum())


def _model() -> Any:
    """Each sample is a token, and so is the same sample with z1 negated."""
    from pytest_ei.runtime.toys.lookup import lookup_model

    roles, noise, bystanders = _world()
    states = np.vstack([np.hstack([roles * (sign, 1) + noise, bystanders]) for sign in (1, -1)])
    readouts = np.zeros((_FIRST_SAMPLE, states.shape[1]))
    readouts[1, :2] = READOUT
    return lookup_model(np.vstack([0 * readouts, states]), readouts)


def _rows(start: int, stop: int) -> dict[str, Any]:
    roles, _, bystanders = _world()
    high, second, idle = roles[:, 0] > 0, roles[:, 1] > 0, bystanders[:, :2] > 0
    rows = [
        {
            "prompt": [_FIRST_SAMPLE + i],
            "counterfactual": [_FIRST_SAMPLE + SAMPLES + i],
            "answer": 1 if high[i] else 2,
            "foil": 2 if high[i] else 1,
            "label": int(high[i]),
            "second_role": int(second[i]),
            "quadrant": int(2 * high[i] + second[i]),
            "idle_quadrant": int(2 * idle[i, 0] + idle[i, 1]),
        }
        for i in range(start, stop)
    ]
    return {"rows": rows}


def rotation_claims() -> dict[str, Claim]:
    """The claim about coordinate one, which is capped, and about the plane, which is not."""
    plane = {"site": _SITE, "direction": {"fit": "mean_difference", "label": "quadrant", "rank": 2}}
    across = {
        "data": _rows(3000, 4000),
        "ablation": "mean",
        "bos": False,
        "seeds": [1],
        "basis": [{"degrees": degrees} for degrees in ANGLES[1:]],
        "controls": 39,
    }
    direct = {"direct_effect": {"with": "resample", "at_least": 1}}
    shared: dict[str, Any] = {
        "model": {"source": _model},
        "source": {"own": True, "says": "A linear code for z1, which the output reads"},
        "role": "storage of z1",
        "discovery": _rows(0, 2000),
        "data": _rows(2000, 3000),
        "metric": "logit_diff",
        "predicts": [{"patch": {"restores": 0.8}}, {"ablate": {"with": "resample", "drops": 0.5}}],
        "not_claimed": "That any trained model is like this one",
    }
    coordinate = shared | {
        "claim": "Coordinate one holds z1",
        "target": {"site": _SITE, "coordinates": [0]},
        "evidence": [direct, {"contrast": {"against": "label", "auroc": 0.9}}],
        "rivals": {"it holds z2": {"contrast": {"against": "second_role"}}},
        "across": across | {"promote_to": plane},
        "expect": "causal",
    }
    subspace = shared | {
        "claim": "A plane holds z1 and z2",
        "target": plane,
        "evidence": [direct, {"probe": {"label": "quadrant", "accuracy": 0.8}}],
        "rivals": {"it holds two other features": {"probe": {"label": "idle_quadrant"}}},
        "across": across,
    }
    return {"coordinate": Claim.parse(coordinate), "subspace": Claim.parse(subspace)}
