"""The slowest directions or the planes of rotation, fitted on some items and scored on others."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pytest_ei.analysis.items import Arrays, distinct, read
from pytest_ei.analysis.trajectories import (
    MOST_COMPONENTS,
    Components,
    Trajectories,
    after_first_token,
    components,
    orthonormal,
)
from pytest_ei.errors import Unknown
from pytest_ei.stats.design import Floats

_LONGEST_LAG = 128


def check_statistic(rank: int, statistic: str) -> None:
    if statistic not in ("gap", "rotation"):
        raise ValueError(f"statistic must be 'gap' or 'rotation', not {statistic!r}")
    if not isinstance(rank, int | np.integer) or not 1 <= rank <= MOST_COMPONENTS // 2:
        raise ValueError(
            f"rank must be a whole number from 1 to {MOST_COMPONENTS // 2}, not {rank!r}"
        )
    if statistic == "rotation" and rank % 2:
        raise ValueError(f"rotation takes place in planes, so rank must be even, not {rank}")


@dataclass(frozen=True)
class Directions:
    """A fitted mode, as `fit_directions` returns it.

    `basis` spans the mode, and is what an ablation removes. `filters` read it out.
    """

    statistic: str
    basis: Floats  # [rank, d], orthonormal
    filters: Floats  # [d, rank]
    runners_up: Floats  # [d, rank]: the filters of the next slowest directions, for `gap`
    leading: Components

    def score(self, test: Any) -> Floats:
        """The statistic for each item of `test`. Raises `Unknown` where there is none."""
        items = after_first_token(read(test, "test"))
        kept, place = distinct(items)
        return self.values(centre([items[row] for row in kept]))[place]

    def values(self, test: Trajectories) -> Floats:
        mode = self.mode(test)
        if self.statistic == "gap":
            others = test.with_rows(test.rows @ self.runners_up)
            return autocorrelation(mode, 1) - autocorrelation(others, 1)
        before, after = mode.rows[:-1], mode.rows[1:]
        turn = after[:, ::2] * before[:, 1::2] - after[:, 1::2] * before[:, ::2]
        return mode.pair_means(turn.sum(axis=1), 1) / _power(mode)

    def mode(self, test: Trajectories) -> Trajectories:
        if (width := test.rows.shape[1]) != len(self.filters):
            raise ValueError(
                f"the directions were fitted on items of width {len(self.filters)}, "
                f"so they cannot score items of width {width}"
            )
        return test.with_rows(test.rows @ self.filters)


def centre(items: Arrays) -> Trajectories:
    return Trajectories.of(items).centred()


def rates(x: Any) -> Floats:
    """Each coordinate's lag-1 autocorrelation."""
    data = centre(after_first_token(read(x)))
    return data.lagged_sums() / np.maximum(np.square(data.rows).sum(axis=0), 1e-300)


def fit(train: Trajectories, rank: int, statistic: str) -> Directions:
    leading = components(train.rows, train.rounding)
    needed = 2 * rank if statistic == "gap" else rank
    if len(leading.axes) < needed:
        raise Unknown(
            f"the activity spans {len(leading.axes)} directions; "
            f"{statistic} at rank {rank} needs {needed}",
            "lower the rank",
        )
    lagged = train.with_rows(train.rows @ leading.whitening).lagged()
    if statistic == "gap":
        vectors = np.linalg.eigh(lagged + lagged.T)[1][:, ::-1]
    else:
        # The two parts of each eigenvector span a plane, and give it its sense of rotation.
        planes = np.linalg.eigh(1j * (lagged - lagged.T))[1][:, : rank // 2]
        vectors = np.sqrt(2) * np.ascontiguousarray(planes).view(np.float64)
    top, following = vectors[:, :rank], vectors[:, rank : 2 * rank]
    # Regressing the activity on the mode also finds its part outside the leading components.
    filters = leading.whitening @ top
    basis = orthonormal((train.rows @ filters).T @ train.rows)
    return Directions(statistic, basis, filters, leading.whitening @ following, leading)


def _power(mode: Trajectories) -> Floats:
    squares = np.einsum("nk,nk->n", mode.rows, mode.rows)
    power = mode.pair_means((squares[1:] + squares[:-1]) / 2, 1)
    # The filters give a variance of one on the items that they were fitted to.
    if still := int((power < 1e-12).sum()):
        raise Unknown(
            f"{still} held-out items do not vary in the fitted directions", "use items that differ"
        )
    return power


def autocorrelation(mode: Trajectories, lag: int) -> Floats:
    products = np.einsum("nk,nk->n", mode.rows[lag:], mode.rows[:-lag])
    return mode.pair_means(products, lag) / _power(mode)


def _distance(mode: Trajectories, lag: int) -> Floats:
    """One minus the autocorrelation, in a form that subtracting item means does not bend."""
    steps = mode.rows[lag:] - mode.rows[:-lag]
    return mode.pair_means(np.einsum("nk,nk->n", steps, steps) / 2, lag) / _power(mode)


def trough(train: Trajectories, test: Trajectories) -> tuple[int, Floats, Floats]:
    """The lag of a trough in `train`; and per test item, its depth and the rise that follows.

    Both are needed: subtracting item means alone takes a slow decay below zero.
    """
    lags = range(1, min(2 * int(np.median(train.lengths)) // 3, _LONGEST_LAG) + 1)
    depths = np.array([-autocorrelation(train, lag).mean() for lag in lags])
    distances = np.array([_distance(train, lag) for lag in lags])
    reaches = (train.lengths > np.array(lags)[:, None]).astype(float)
    rises = (distances @ reaches.T - distances.sum(axis=1)) / len(train.lengths)
    merit = np.minimum(depths[:, None], rises)
    merit[np.tril_indices(len(lags))] = -np.inf
    low, high = (int(index) + 1 for index in np.unravel_index(merit.argmax(), merit.shape))
    if high >= test.longest:
        return low, np.zeros(len(test.lengths)), np.zeros(len(test.lengths))
    rise = (_distance(test, low) - _distance(test, high)) * (test.lengths > high)
    return low, -autocorrelation(test, low), rise
