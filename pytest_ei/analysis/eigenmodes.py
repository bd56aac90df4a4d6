"""The eigenmodes of a linear propagator fitted to trajectories. They describe, and test nothing."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_ei.analysis.directions import centre
from pytest_ei.analysis.items import Indices, distinct, read
from pytest_ei.analysis.trajectories import (
    MOST_COMPONENTS,
    Components,
    Trajectories,
    after_first_token,
    components,
    long_enough,
    orthonormal,
)
from pytest_ei.errors import Unknown
from pytest_ei.stats.design import Floats, counted

Complexes = NDArray[np.complex128]
_RIDGE = 1e-6
_SLOWEST = 1 - 1e-4
# A smaller step down to the floor may be a sloping spectrum, whose noise is not known.
_CLEAR = 1.3


@dataclass(frozen=True, eq=False)
class Mode:
    """One real eigenvalue of the propagator, or a conjugate pair."""

    half_life: float  # in tokens; infinite if no decay is seen
    frequency: float  # in cycles per token
    energy: float  # the share of the centred variance that lies in `basis`
    modulus: float
    eigenvalue: complex  # as fitted, before the biases from noise and item means are taken out
    basis: Floats = field(repr=False)  # [1 or 2, d], orthonormal


class Modes(list[Mode]):
    """The modes, slowest first. `reason` says how many components they rest on, or why none."""

    def __init__(self, found: Iterable[Mode], reason: str) -> None:
        super().__init__(found)
        self.reason = reason


def modes(x: Any, *, rank: int | None = None, floor: bool = True, seed: int = 0) -> Modes:
    """The modes of [items, tokens, d], or of a list of [tokens, d].

    They are fitted in at most `rank` principal components (64 by default), of which `floor`
    keeps those above the Marchenko-Pastur edge.
    """
    if rank is not None and (not isinstance(rank, int | np.integer) or rank < 1):
        raise ValueError(f"rank must be a whole number of 1 or more, not {rank!r}")
    items, most = read(x), rank or MOST_COMPONENTS
    try:
        rows, remark = long_enough(items)
        tails = after_first_token([items[row] for row in rows])
        data = centre([tails[row] for row in distinct(tails)[0]])
        # One more, to see whether the floor begins right after them.
        leading = components(data.rows, data.rounding, most + 1, seed)
    except Unknown as unknown:
        return Modes([], unknown.reason)
    white = data.with_rows(data.rows @ leading.whitening)
    noise = _floor(data, white, leading) if floor else _Floor(most)
    if not (kept := min(noise.above, most, len(leading.axes))):
        return Modes([], "no component is above the noise floor" + remark)
    variances = leading.variances[:kept]
    above = white.with_rows(white.rows[:, :kept])
    fitted, vectors = np.linalg.eig(propagator(above))
    weights = np.abs(filters := np.linalg.pinv(vectors)) ** 2
    shares = weights @ (noise.variance / variances) / weights.sum(axis=1)
    poles = _poles(above, filters, fitted + 0j, shares, noise.rate)
    found = []
    for index in np.flatnonzero(fitted.imag >= 0):
        vector, modulus = vectors[:, index], float(abs(poles[index]))
        parts = [vector.real, vector.imag] if fitted[index].imag else [vector.real]
        span, lasts = orthonormal(np.sqrt(variances) * parts), modulus >= _SLOWEST - 1e-12
        found.append(
            Mode(
                half_life=math.inf if lasts else -1 / math.log2(max(modulus, 1e-300)),
                frequency=abs(float(np.angle(poles[index]))) / (2 * math.pi),
                energy=float((span**2 @ variances).sum()) / leading.total,
                modulus=modulus,
                eigenvalue=complex(fitted[index]),
                basis=span @ leading.axes[:kept],
            )
        )
    found.sort(key=lambda mode: (-mode.modulus, -mode.energy))
    return Modes(found, f"fitted in {counted(kept, 'component')}{remark}")


def _poles(
    data: Trajectories, filters: Complexes, fitted: Complexes, shares: Floats, rate: float
) -> Complexes:
    """Noise that is added to a mode pulls its eigenvalue to the noise's `rate`; noise that drives
    it does not. Which it is shows in how much further the mode moves in two steps than in one."""
    both = np.concatenate([fitted, (fitted - shares * rate) / (1 - shares)])
    driven, added = np.split(_unbiased(both, data.lengths), 2)
    if not shares.any():
        return driven

    positions = np.nonzero(data.mask)[1]

    def moved(lag: int) -> Floats:
        inside = positions[lag:, None] >= lag
        steps = (data.rows[lag:] - data.rows[:-lag]) * inside
        return ((filters @ (steps.T @ steps)) * filters.conj()).sum(axis=1).real / inside.sum()

    def ratio(poles: Complexes) -> Floats:
        poles = poles * _SLOWEST / np.maximum(np.abs(poles), _SLOWEST)
        return (1 - (poles**2).real) / (1 - poles.real)

    seen, noise = moved(2) / moved(1), shares * (1 - rate) / (1 - fitted.real)
    if_added = noise * (1 + rate) + (1 - noise) * ratio(added)
    return np.where(np.abs(seen - if_added) < np.abs(seen - ratio(driven)), added, driven)


def propagator(data: Trajectories) -> Floats:
    """The ridge estimate of A in: next token = A @ this token."""
    last = data.rows[data.ends]
    covariance = data.rows.T @ data.rows - last.T @ last
    ridge = _RIDGE * np.trace(covariance) / len(covariance) * np.eye(len(covariance))
    return np.linalg.solve(covariance + ridge, data.lagged().T).T


@dataclass(frozen=True)
class _Floor:
    """How many components are above it; and the noise, if they stand clear of a flat floor."""

    above: int
    variance: float = 0.0
    rate: float = 0.0


def _floor(data: Trajectories, white: Trajectories, leading: Components) -> _Floor:
    """Keep each component that is larger than noise with the variance of the rest would give."""
    count, width = data.rows.shape
    freedom = max(count - len(data.lengths) - data.longest + 1, 1)
    variance, lagged = leading.total, float(data.lagged_sums().sum()) / count
    lagged_of = white.lagged_sums() * leading.variances / count
    for kept, own in enumerate(leading.variances):
        # Autocorrelated tokens count as fewer samples, which moves the edge up.
        rate = min(abs(lagged / variance), 0.99)
        samples = freedom * (1 - rate**2) / (1 + rate**2)
        edge = (1 + (math.sqrt(width - kept) + 2) / math.sqrt(samples)) ** 2
        if own <= edge * variance / (width - kept):
            if kept and leading.variances[kept - 1] > _CLEAR * max(own, variance / (width - kept)):
                return _Floor(kept, variance / (width - kept), lagged / variance)
            return _Floor(kept)
        variance, lagged = max(variance - own, 1e-300), lagged - lagged_of[kept]
    return _Floor(len(leading.variances))


def _unbiased(fitted: Complexes, lengths: Indices) -> Complexes:
    """The poles of AR(1) processes that give these estimates once item means are subtracted.

    Uncorrected, a half-life of 13.5 tokens reads as about 6 in items of 64.
    """
    n, counts = np.unique(lengths, return_counts=True)
    poles = fitted.copy()
    for _ in range(200):
        poles *= _SLOWEST / np.maximum(np.abs(poles), _SLOWEST)
        partial_sums = np.cumsum(np.vander(poles, int(n[-1]), increasing=True), axis=1)
        with_last = partial_sums[:, n - 1] / n  # the covariance of the mean with the last token
        of_mean = (2 * np.cumsum(partial_sums.real, axis=1)[:, n - 1] - n) / n**2
        products = (n - 1) * poles[:, None] - (n + 1) * of_mean + 2 * with_last.conj()
        squares = n - 1 - (n + 1) * of_mean + 2 * with_last.real
        step = fitted - (products @ counts) / (squares @ counts)
        poles += step
        if np.abs(step).max() < 1e-6:
            break
    return poles / np.maximum(np.abs(poles), 1)
