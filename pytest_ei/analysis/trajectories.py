"""Items of any lengths as one matrix of tokens, centred, and its leading components."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pytest_ei.analysis.items import Arrays, Indices, require_finite
from pytest_ei.errors import Unknown
from pytest_ei.stats.design import Floats

MIN_TOKENS = 6
MOST_COMPONENTS = 64
# Up to this many rows or columns the exact decomposition costs less than the randomized one.
_EXACT_UP_TO = 1024
_FEW_AMONG = 100  # with this many directions for each one wanted, it never does
_SPARE, _ITERATIONS = 10, 6
_PADDING_IGNORED = 0.002  # of all tokens
_UNPAD = "pass a list of [tokens, d] arrays without the padding"


def after_first_token(items: Arrays) -> Arrays:
    """The items without their first token, or unknown if they cannot show any dynamics."""
    if not items:
        raise Unknown(f"there is no item of {MIN_TOKENS} tokens or more", "add longer items")
    require_finite(items)
    if short := [index for index, item in enumerate(items) if len(item) < MIN_TOKENS]:
        raise Unknown(
            f"{len(short)} of {len(items)} items have under {MIN_TOKENS} tokens, "
            f"first item {short[0]}",
            "use longer items, or leave those out",
        )
    # A run of padding is a step, which looks like a slow mode.
    padded = [
        index
        for index, item in enumerate(items)
        if not (np.count_nonzero(item[:2]) and np.count_nonzero(item[-2:]))
    ]
    if padded and any(item.any() for item in items):
        raise Unknown(
            f"{len(padded)} items look padded with zeros, first item {padded[0]}",
            _UNPAD,
        )
    require_no_padding(tails := [item[1:] for item in items])
    return tails


def require_no_padding(items: Arrays) -> None:
    """Padding of any value repeats a row at the ends of items, and a held state inside them too."""
    if not any(len(x) > 2 and ((x[0] == x[2]).all() or (x[-1] == x[-3]).all()) for x in items):
        return
    at_ends = inside = 0
    for item in items:
        if len(moves := np.flatnonzero((item[1:] != item[:-1]).any(axis=1))):
            at_ends += len(item) - 2 - int(np.ptp(moves))
            inside += int(np.ptp(moves)) + 1 - len(moves)
    if at_ends > max(inside, _PADDING_IGNORED * sum(map(len, items))):
        raise Unknown(
            f"the items look padded: {at_ends} tokens at their ends repeat the one beside them",
            _UNPAD,
        )


def long_enough(items: Arrays) -> tuple[Indices, str]:
    """The items that have enough tokens, and a remark on any that do not."""
    kept = np.flatnonzero([len(item) >= MIN_TOKENS for item in items])
    if not (short := len(items) - len(kept)):
        return kept, ""
    require_finite(items)
    return kept, f"; {short} of {len(items)} items had under {MIN_TOKENS} tokens and were left out"


@dataclass(frozen=True)
class Trajectories:
    """Items of any lengths, laid end to end without padding. Modes are fitted on these."""

    rows: Floats  # [tokens of all items, d]
    lengths: Indices
    rounding: Floats | float = 0.0  # the variance that rounding could have left in each channel

    @classmethod
    def of(cls, items: Arrays) -> Trajectories:
        rows = np.concatenate(items, dtype=np.float64)
        precision = max(1e-12, *(float(np.finfo(kind).eps) for kind in {i.dtype for i in items}))
        rounding = precision**2 * np.einsum("nd,nd->d", rows, rows) / len(rows)
        return cls(rows, np.array([len(item) for item in items]), rounding)

    def with_rows(self, rows: Floats) -> Trajectories:
        return replace(self, rows=rows)

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def ends(self) -> Indices:
        """Each item's last row."""
        return np.cumsum(self.lengths) - 1

    @property
    def longest(self) -> int:
        return int(self.lengths.max())

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        """[items, positions]: whether the item reaches the position."""
        return np.arange(self.longest) < self.lengths[:, None]

    def items(self) -> Arrays:
        return [self.rows[a : b + 1] for a, b in zip(self.starts, self.ends, strict=True)]

    def position_sums(self) -> Floats:
        sums = np.zeros((self.longest, self.rows.shape[1]))
        for item in self.items():
            sums[: len(item)] += item
        return sums

    def centred(self) -> Trajectories:
        """Subtract position means and item means, in place.

        They are fitted jointly. Taken in turn on ragged items, they would leave a step
        wherever an item ends.
        """
        if (self.lengths == self.longest).all():
            cube = self.rows.reshape(len(self.lengths), self.longest, -1)
            cube -= cube.mean(axis=0)
            cube -= np.full((1, self.longest), 1 / self.longest) @ cube
            return self.with_rows(cube.reshape(self.rows.shape))
        for item in self.items():
            item -= item.mean(axis=0)
        crossed = self.mask.T @ (self.mask / self.lengths[:, None])
        normal = np.diag(self.mask.sum(axis=0)) - crossed + 1 / self.longest
        shared = np.linalg.solve(normal, self.position_sums())
        running = np.cumsum(shared, axis=0)
        for item in self.items():
            item -= shared[: len(item)] - running[len(item) - 1] / len(item)
        return self

    def lagged(self) -> Floats:
        """The sum of outer products of each token with the one before it in its item."""
        rows = self.rows
        return rows[1:].T @ rows[:-1] - rows[self.starts[1:]].T @ rows[self.ends[:-1]]

    def lagged_sums(self) -> Floats:
        """The diagonal of `lagged`."""
        rows = self.rows
        across = np.einsum("nd,nd->d", rows[self.starts[1:]], rows[self.ends[:-1]])
        return np.einsum("nd,nd->d", rows[1:], rows[:-1]) - across

    def pair_means(self, values: Floats, lag: int) -> Floats:
        """Per item, the mean of a value of rows t and t + lag. It is 0 for too short an item."""
        inside = np.nonzero(self.mask)[1][lag:] >= lag
        owner = np.repeat(np.arange(len(self.lengths)), self.lengths)[lag:]
        sums = np.bincount(owner, values * inside, len(self.lengths))
        return sums / np.maximum(self.lengths - lag, 1)


@dataclass(frozen=True)
class Components:
    """The leading principal components, as `components` finds them."""

    axes: Floats  # [components, d], orthonormal, the largest first
    variances: Floats
    total: float  # the variance in all directions
    complete: bool  # whether the axes span all of it

    @property
    def whitening(self) -> Floats:
        return self.axes.T / np.sqrt(self.variances)

    @property
    def colouring(self) -> Floats:
        return self.axes * np.sqrt(self.variances)[:, None]


def components(
    rows: Floats, rounding: Floats | float, most: int = MOST_COMPONENTS, seed: int = 0
) -> Components:
    """The principal components of centred rows, without those that are only rounding error."""
    count, width = rows.shape
    side = min(count, width)
    are_few = side >= _FEW_AMONG * most
    if side <= _EXACT_UP_TO and not are_few:
        from scipy.linalg import eigh

        gram = rows.T @ rows if side == width else rows @ rows.T
        # scipy's threads wait on numpy's, which costs more than a small matrix does.
        is_large, wanted = side > 4 * max(most, MOST_COMPONENTS), (side - most - 1, side - 1)
        squares, vectors = eigh(gram, subset_by_index=wanted) if is_large else np.linalg.eigh(gram)
        squares, axes = squares[::-1], vectors.T[::-1]
        if side < width:
            axes = axes[: most + 1] @ rows
            axes /= np.maximum(np.linalg.norm(axes, axis=1, keepdims=True), 1e-300)
    else:
        squares, axes = _randomized(rows, most + 1, seed)
    variances, axes = squares[: most + 1] / count, axes[: most + 1]
    error = np.maximum((axes**2 * rounding).sum(axis=1), 1e-12 * variances[0])
    if not len(kept := np.flatnonzero(variances > error)[:most]):
        raise Unknown("nothing varies once the means are taken out", "use items that differ")
    complete = len(variances) <= most or bool(variances[-1] <= error[-1])
    return Components(axes[kept], variances[kept], float(np.vdot(rows, rows)) / count, complete)


def _randomized(rows: Floats, count: int, seed: int) -> tuple[Floats, Floats]:
    """Subspace iteration. scikit-learn's factorises the long side too, at twice the cost."""
    # Started from random tokens, not random directions, so that no basis is special.
    scores = np.random.default_rng(seed).standard_normal((count + _SPARE, len(rows)))
    for _ in range(_ITERATIONS):
        span = orthonormal(scores @ rows)
        scores = span @ rows.T
    squares, turn = np.linalg.eigh(scores @ scores.T)
    return squares[::-1], turn.T[::-1] @ span


def orthonormal(rows: Floats) -> Floats:
    """Gram-Schmidt. QR alone would give signs that depend on the basis."""
    q, r = np.linalg.qr(rows.T)
    return (q * np.copysign(1, np.diag(r))).T
