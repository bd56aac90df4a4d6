"""Rivals that are the claim's own measurement, which when negated loses to any true claim."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from pytest_ei.errors import Unknown
from pytest_ei.files.paths import Paths
from pytest_ei.spec.claims.targets import TargetSpec
from pytest_ei.stats.design import Floats
from pytest_ei.targets.base import as_target

# A few rows that differ do not make another account of a mirror image.
_MOSTLY = 0.9
_ROUNDING = 1e-4
_ADVICE = "measure what another account predicts: other tokens, another column or another `target`"

Sides = Sequence[tuple[Hashable, Hashable]]


def same_measurement() -> Unknown:
    return Unknown("it measures just what the claim does", _ADVICE)


def negated_measurement() -> Unknown:
    return Unknown(
        "it is the claim's own measurement the other way round, so beating it shows nothing",
        _ADVICE,
    )


def are_swapped(own: Sides, theirs: Sides) -> bool:
    """Whether what counts for the one counts against the other, in any order of the rows."""
    swapped = {(against, towards) for towards, against in own} - set(own)
    return bool(theirs) and sum(each in swapped for each in theirs) >= _MOSTLY * len(theirs)


def are_alike(own: Floats, theirs: Floats, *, is_paired: bool = True) -> bool:
    """Whether the two vary, and are equal but for a positive factor and rounding."""
    if own.shape != theirs.shape or not (own.size and np.ptp(own) > 0 and np.ptp(theirs) > 0):
        return False
    if not is_paired:
        own, theirs = np.sort(own), np.sort(theirs)
    own, theirs = own / np.linalg.norm(own), theirs / np.linalg.norm(theirs)
    return bool(np.linalg.norm(own - theirs) < _ROUNDING)


def is_same_target(own: TargetSpec, theirs: TargetSpec, paths: Paths) -> bool:
    """A direction is the same target at any length, and whichever way it points."""
    if own == theirs:
        return True
    directions = as_target(own), as_target(theirs)
    if not all(each.is_a_given_direction for each in directions):
        return False
    if (own.named_sites, own.at) != (theirs.named_sites, theirs.at):
        return False
    one, other = (each.given_vectors(paths) for each in directions)
    if one is None or other is None:
        return False
    return are_alike(one, other) or are_alike(one, -other)
