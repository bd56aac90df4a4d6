"""The textbook test of persistence. It passes plain noise, so it is shown and never decides."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from pytest_ei import stats
from pytest_ei.analysis.eigenmodes import propagator
from pytest_ei.analysis.items import distinct, read, require_finite
from pytest_ei.analysis.trajectories import MOST_COMPONENTS, Trajectories, components
from pytest_ei.errors import Unknown


def surrogate_p(
    x: Any, *, draws: int = 39, phases: str = "independent", seed: int = 0
) -> float | None:
    """The rank of the propagator's largest eigenvalue among those of phase-scrambled copies."""
    if phases != "independent":
        raise ValueError(
            f"phases must be 'independent', not {phases!r}: one phase for all channels keeps "
            "every lagged covariance, so such surrogates have no power"
        )
    if not (items := [item for item in read(x) if len(item) > 1]):
        return None
    try:
        require_finite(items)
        data = Trajectories.of([items[row] for row in distinct(items)[0]])
        rows = data.rows - data.rows.mean(axis=0)
        leading = components(rows, data.rounding)
    except Unknown:
        return None
    data = data.with_rows(rows @ leading.axes.T if rows.shape[1] > MOST_COMPONENTS else rows)
    null = map(_largest_modulus, _scrambled(data, np.random.default_rng(seed)))
    return stats.rank_among(_largest_modulus(data), null, draws, stats.Levels()).p


def _largest_modulus(data: Trajectories) -> float:
    return float(np.abs(np.linalg.eigvals(propagator(data))).max())


def _scrambled(data: Trajectories, rng: np.random.Generator) -> Iterator[Trajectories]:
    from scipy.fft import irfft, rfft

    places = [data.starts[data.lengths == n, None] + np.arange(n) for n in np.unique(data.lengths)]
    unit = data.rows / data.rows.std()
    spectra = [rfft(unit[place].astype(np.float32), axis=1) for place in places]
    while True:
        rows = np.empty_like(data.rows)
        for place, spectrum in zip(places, spectra, strict=True):
            length = place.shape[1]
            angles = 2 * np.pi * rng.random(spectrum.shape, dtype=np.float32)
            # These bins are real, and have no phase to draw.
            angles[:, [0] if length % 2 else [0, -1]] = 0
            rows[place] = irfft(spectrum * (np.cos(angles) + 1j * np.sin(angles)), length, axis=1)
        yield data.with_rows(rows)
