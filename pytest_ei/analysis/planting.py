"""Modes of a known size, to add to data and see whether they are found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pytest_ei.analysis.trajectories import Components, Trajectories, orthonormal
from pytest_ei.stats.design import Floats


def autoregressive(shocks: NDArray[Any], rate: ArrayLike) -> NDArray[Any]:
    """Turn [items, tokens, channels] of white noise into stationary AR(1), in place."""
    rates: NDArray[Any] = np.asarray(rate)
    shocks[:, 1:] *= np.sqrt(1 - np.abs(rates) ** 2)
    for token in range(1, shocks.shape[1]):
        shocks[:, token] += rates * shocks[:, token - 1]
    return shocks


def signal(
    rng: np.random.Generator, items: int, tokens: int, rank: int, modulus: float, frequency: float
) -> Floats:
    """[items, tokens, rank] of variance one. With a frequency, each pair of channels turns."""
    shocks = rng.standard_normal((items, tokens, rank))
    if not frequency:
        return autoregressive(shocks, modulus)
    pole = modulus * np.exp(2j * np.pi * frequency)
    return autoregressive(shocks.view(np.complex128), pole).view(np.float64)


@dataclass(frozen=True)
class PlantedMode:
    """The smallest mode that is looked for. `size` is its variance over the data's own."""

    size: float
    half_life: float
    frequency: float

    def __post_init__(self) -> None:
        if not (0 < self.size < np.inf and 0 < self.half_life < np.inf):
            raise ValueError(
                f"size and half_life must be above 0, not {self.size} and {self.half_life}"
            )

    def __str__(self) -> str:
        period = f", period {1 / self.frequency:.3g}" if self.frequency else ""
        return f"size {self.size:g}, half-life {self.half_life:g}{period}"

    def added_to(
        self, halves: list[Trajectories], leading: Components, rank: int, rng: np.random.Generator
    ) -> list[Trajectories]:
        """The halves with one mode added to both. `leading` is of the first.

        Its directions follow the data's covariance. An isotropic draw would reach into quiet
        directions, where any mode is easy to find.
        """
        rows = halves[0].rows
        patterns = rng.standard_normal((rank, len(rows))) @ rows / np.sqrt(rows.size)
        if leading.complete:
            patterns = orthonormal(patterns @ leading.whitening) @ leading.colouring
        modulus, planted = 0.5 ** (1 / self.half_life), []
        for half in halves:
            waves = signal(rng, len(half.lengths), half.longest, rank, modulus, self.frequency)
            mode = Trajectories(waves[half.mask], half.lengths).centred().rows
            planted.append(half.with_rows(half.rows + np.sqrt(self.size) * mode @ patterns))
        return planted
