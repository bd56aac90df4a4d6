"""Synthetic activations whose answer is known. Each world takes a generator and an item count.

A signal-to-noise ratio is of variances: the mode's, per dimension, over the background's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from pytest_ei.analysis.planting import autoregressive, signal
from pytest_ei.analysis.trajectories import orthonormal
from pytest_ei.stats.design import Floats

TOKENS, WIDTH = 64, 64


def rotation(rng: Generator, d: int = WIDTH) -> Floats:
    """A uniformly random orthogonal matrix."""
    return orthonormal(rng.standard_normal((d, d)).T).T


def overlap(basis: ArrayLike, truth: ArrayLike) -> float:
    """The mean squared cosine between the spans of two sets of rows. Chance is rank / d."""
    found, true = (np.linalg.qr(np.asarray(rows).T)[0] for rows in (basis, truth))
    return float(((found.T @ true) ** 2).sum() / max(found.shape[1], true.shape[1]))


def ar1(
    rng: Generator, items: int, *, rate: ArrayLike = 0.5, tokens: int = TOKENS, d: int = WIDTH
) -> Floats:
    """Independent channels of variance one, each with lag-1 autocorrelation `rate`."""
    return autoregressive(rng.standard_normal((items, tokens, d)), rate)


def mixed_rates(rng: Generator, items: int) -> Floats:
    """Rates spread evenly from 0.1 to 0.9, so that some direction is slowest and none apart."""
    return ar1(rng, items, rate=np.linspace(0.1, 0.9, WIDTH)) @ rotation(rng)


def anisotropic(rng: Generator, items: int) -> Floats:
    return ar1(rng, items) @ _stretch(rng)


def _stretch(rng: Generator, d: int = WIDTH) -> Floats:
    """Variances that fall as 1 / rank and average one, along random axes."""
    variances = 1 / np.arange(1, d + 1)
    return np.sqrt(variances / variances.mean())[:, None] * rotation(rng, d)


def positional_trend(rng: Generator, items: int) -> Floats:
    return ar1(rng, items) + np.linspace(-1, 1, TOKENS)[:, None] * rng.standard_normal(WIDTH)


def first_token_outlier(rng: Generator, items: int) -> Floats:
    x = ar1(rng, items)
    x[:, 0] += 30 * rng.uniform(0.5, 1.5, (items, 1)) * rng.standard_normal(WIDTH)
    return x


def item_constants(rng: Generator, items: int) -> Floats:
    """A state that differs between items and never moves within one."""
    return ar1(rng, items) + 5 * rng.standard_normal((items, 1, 2)) @ rotation(rng)[:2]


def previous_token_copy(rng: Generator, items: int, *, rate: float = 0.5) -> Floats:
    """One direction repeats what another held a token before. It turns, and does not oscillate.

    It is no noise world for `gap`: the sum of the two directions really is slower than the rest.
    """
    x = ar1(rng, items, rate=rate, tokens=TOKENS + 1)
    x[:, 1:, 1] = x[:, :-1, 0] + 0.1 * x[:, 1:, 1]
    return x[:, 1:] @ rotation(rng)


def ragged(rng: Generator, x: Floats, *, shortest: int = 12) -> list[Floats]:
    return [item[: rng.integers(shortest, len(item) + 1)] for item in x]


@dataclass(frozen=True)
class Planted:
    """Activations that hold a known mode."""

    x: Floats  # [items, tokens, d]
    basis: Floats  # [rank, d]
    statistic: str  # the one that should find it


def planted(
    rng: Generator,
    items: int,
    *,
    snr: float = 3.5,
    modulus: float = 0.95,
    frequency: float = 0.0,
    rank: int = 2,
    rotated: bool = True,
    stretched: bool = False,
    rate: ArrayLike = 0.5,
    tokens: int = TOKENS,
    d: int = WIDTH,
) -> Planted:
    """A mode added to AR(1) noise, which is anisotropic if `stretched`."""
    x = ar1(rng, items, rate=rate, tokens=tokens, d=d)
    if stretched:
        x = x @ _stretch(rng, d)
    basis = np.linalg.qr(rng.standard_normal((d, rank)))[0].T if rotated else np.eye(rank, d)
    x += np.sqrt(snr) * signal(rng, items, tokens, rank, modulus, frequency) @ basis
    return Planted(x, basis, "rotation" if frequency else "gap")


NOISE_WORLDS: dict[str, Callable[[Generator, int], Floats]] = {
    "AR(1) noise": ar1,
    "AR(1) with mixed rates, rotated": mixed_rates,
    "AR(1), anisotropic": anisotropic,
    "positional trend": positional_trend,
    "first-token outlier": first_token_outlier,
    "item-constant states": item_constants,
}

PLANTED_WORLDS: dict[str, Callable[[Generator, int], Planted]] = {
    "slow mode, SNR 3.5, on the axes": partial(planted, rotated=False),
    "slow mode, SNR 3.5, rotated": planted,
    "slow mode, SNR 3.5, anisotropic": partial(planted, stretched=True),
    "oscillation, SNR 1": partial(planted, snr=1.0, frequency=0.125),
}


@dataclass(frozen=True)
class Pair:
    """Two models' activations on the same items."""

    x: Floats | Sequence[Floats]
    y: Floats | Sequence[Floats]
    groups: NDArray[Any] | None = None


def _pair(side: Callable[[int], Any], groups: NDArray[Any] | None = None) -> Pair:
    return Pair(side(96), side(64), groups)


def independent(rng: Generator, items: int) -> Pair:
    return Pair(rng.standard_normal((items, 768)), rng.standard_normal((items, 768)))


def shared_row_norms(rng: Generator, items: int) -> Pair:
    norms = rng.lognormal(0, 1.5, (items, 1))
    return _pair(lambda d: norms * (rng.standard_normal((items, d)) + rng.standard_normal(d)))


def shared_position_means(rng: Generator, items: int) -> Pair:
    curves = 3 * rng.standard_normal((12, 4))
    return _pair(lambda d: ar1(rng, items, tokens=12, d=d) + curves @ rng.standard_normal((4, d)))


def shared_first_token(rng: Generator, items: int) -> Pair:
    outlier = np.zeros((items, 12, 2))
    outlier[:, 0] = 30 * (1 + rng.standard_normal((items, 2)))
    return _pair(lambda d: ar1(rng, items, tokens=12, d=d) + outlier @ rng.standard_normal((2, d)))


def shared_groups(rng: Generator, items: int) -> Pair:
    groups = np.arange(items) % 10
    effects = rng.standard_normal((10, 4))[groups]
    return _pair(
        lambda d: rng.standard_normal((items, d)) + effects @ rng.standard_normal((4, d)), groups
    )


def shared_lengths(rng: Generator, items: int) -> Pair:
    """Two tokenizers: a long item is long in both, and so reaches further along each trend."""
    lengths = rng.integers(4, 30, items)

    def side(d: int) -> list[Floats]:
        trend = np.linspace(0, 3, 32)[:, None] * rng.standard_normal(d)
        x = ar1(rng, items, tokens=32, d=d) + trend
        return [item[: n + rng.integers(3)] for item, n in zip(x, lengths, strict=True)]

    return _pair(side)


def shared_copies(rng: Generator, items: int) -> Pair:
    """Unrelated items, each listed three times."""
    return _pair(lambda d: np.tile(rng.standard_normal((items, d)), (3, 1)))


def shared_factors(
    rng: Generator, items: int, *, snr: float = 1.0, tokens: int | None = None
) -> Pair:
    """Four factors that both sides hold, each along its own directions."""
    shape = (items,) if tokens is None else (items, tokens)
    factors = np.sqrt(snr / 4) * rng.standard_normal((*shape, 4))
    return _pair(lambda d: rng.standard_normal((*shape, d)) + factors @ rng.standard_normal((4, d)))


def shared_factors_ragged(rng: Generator, items: int) -> Pair:
    factors = rng.standard_normal((items, 1, 4)) / 2

    def side(d: int) -> list[Floats]:
        return ragged(rng, ar1(rng, items, tokens=24, d=d) + factors @ rng.standard_normal((4, d)))

    return _pair(side)


UNALIGNED_WORLDS: dict[str, Callable[[Generator, int], Pair]] = {
    "independent, d = 768": independent,
    "shared row norms": shared_row_norms,
    "shared position means": shared_position_means,
    "shared first-token outlier": shared_first_token,
    "shared group effects": shared_groups,
    "shared lengths": shared_lengths,
    "shared copies": shared_copies,
}

ALIGNED_WORLDS: dict[str, Callable[[Generator, int], Pair]] = {
    "shared factors": shared_factors,
    "shared factors, token by token": partial(shared_factors, tokens=12),
    "shared factors, two tokenizers": shared_factors_ragged,
}


_ITEMS, _FEATURES = 150, 30


def planted_groups(rng: Generator, groups: int = 3, items: int = _ITEMS) -> Floats:
    """[items, features], in groups of ten features that tend to fire together."""
    on = (rng.random((items, groups)) < 0.3).repeat(_FEATURES // 3, axis=1)
    return (rng.random(on.shape) < np.where(on, 0.7, 0.03)) * rng.exponential(size=on.shape)


def _independent_features(rates: Floats | float, rng: Generator) -> Floats:
    return (rng.random((_ITEMS, _FEATURES)) < rates) * rng.exponential(size=(_ITEMS, _FEATURES))


def _continuous_factors(rng: Generator) -> Floats:
    factors = rng.integers(1, 5)
    shared = rng.standard_normal((_ITEMS, factors)) @ rng.standard_normal((factors, _FEATURES))
    return np.maximum(shared + rng.standard_normal((_ITEMS, _FEATURES)), 0)


_UNEQUAL_RATES = np.where(np.arange(_FEATURES) % 3, 0.1, 0.8)

CLUSTERING_WORLDS: dict[str, Callable[[Generator], Floats]] = {
    "independent features": partial(_independent_features, 0.2),
    "some frequent features": partial(_independent_features, _UNEQUAL_RATES),
    "continuous factors": _continuous_factors,
    "three planted groups": planted_groups,
}
