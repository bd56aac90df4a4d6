"""Random projections of long vectors, from which their angles and lengths can be compared."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pytest_ei.stats.design import Floats

SIZE = 64
_MOST_PIECES = 4


def scrambled(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64. Stored sketches depend on it, so it may never change."""
    x = keys + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return x ^ (x >> np.uint64(31))


def signs(keys: NDArray[np.uint64]) -> NDArray[np.float32]:
    """[keys, SIZE] of 1 and -1, fixed by each key alone."""
    bits = (scrambled(keys)[:, None] >> np.arange(SIZE, dtype=np.uint64)) & np.uint64(1)
    return 2 * bits.astype(np.float32) - 1


@dataclass(frozen=True)
class Likeness:
    """How a new vector compares with an old one."""

    cosine: float
    ratio: float  # of the new length to the old

    def within(self, cosine: float, factor: float) -> bool:
        return self.cosine >= cosine and 1 / factor <= self.ratio <= factor


def likeness(old: Floats, new: Floats) -> Likeness:
    before, after = float(np.linalg.norm(old)), float(np.linalg.norm(new))
    if not before or not after:
        return Likeness(0.0, np.inf if after else 0.0)
    return Likeness(float(old @ new) / (before * after), after / before)


def pieces(whole: Floats, candidates: Floats) -> list[int]:
    """The few rows whose plain sum comes nearest to `whole`, the nearest first.

    No weights are fitted, so unrelated rows cannot be bent into a match.
    """
    chosen, rest, sizes = list[int](), whole, np.einsum("nd,nd->n", candidates, candidates)
    for _ in range(_MOST_PIECES):
        gains = 2 * candidates @ rest - sizes
        gains[chosen] = -np.inf
        if gains[best := int(gains.argmax())] < 0.05 * (whole @ whole):
            break
        chosen.append(best)
        rest = rest - candidates[best]
    return chosen
