"""CKA, SVCCA and Procrustes, for the true pairing of two sides' items and for shuffled ones.

Items are shuffled only within strata, so what a stratum's members share is in the null.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from pytest_ei.analysis.items import Indices
from pytest_ei.analysis.trajectories import components
from pytest_ei.errors import Unknown
from pytest_ei.stats import Estimate
from pytest_ei.stats.design import Floats
from pytest_ei.stats.intervals import Interval, t_quantile

_CELLS_AT_ONCE = 500_000
_VARIANCE_KEPT = 0.99
# With more components than this share of the rows, CCA fits noise perfectly.
_COMPONENTS_PER_ROW = 0.2


def shuffles(strata: Indices, count: int, rng: np.random.Generator) -> Indices:
    """[count, items]: the identity, then permutations that move items within their stratum."""
    orders = np.tile(np.arange(len(strata)), (count, 1))
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        orders[1:, members] = rng.permuted(orders[1:, members], axis=1)
    return orders


def kernel(rows: Floats) -> Floats:
    """The U-centred Gram matrix, of norm one. Debiased CKA is the inner product of two."""
    count, centred = len(rows), rows - rows.mean(axis=0)
    gram = centred @ centred.T
    scale = float(np.linalg.norm(gram))
    np.fill_diagonal(gram, 0)
    means = gram.sum(axis=0) / (count - 2)
    gram -= means
    gram -= means[:, None] - means.sum() / (count - 1)
    np.fill_diagonal(gram, 0)
    if (norm := float(np.linalg.norm(gram))) <= 1e-9 * scale:
        raise Unknown("all items are equally far apart", "use items that differ in several ways")
    return gram / norm


def grid(strata: Indices, draws: int, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """Orders of x and orders of y, which pair up in `draws` + 1 ways.

    Where the sides are unrelated, the rows of that grid are exchangeable and so are its columns.
    The true pairing is then a cell like any other, and its rank is an exact p-value.
    """
    cells = draws + 1
    side = max(n for n in range(1, math.isqrt(cells) + 1) if cells % n == 0)
    return shuffles(strata, side, rng), shuffles(strata, cells // side, rng)


def cka_scores(x: Floats, y: Floats, x_orders: Indices, y_orders: Indices) -> Floats:
    """[x orders, y orders] of CKA between two kernels, as one matrix product."""
    count = len(x)
    step = max(1, _CELLS_AT_ONCE // (count * max(len(x_orders), len(y_orders))))
    scores = np.zeros((len(x_orders), len(y_orders)))
    for start in range(0, count, step):
        # The kernels are symmetric: what lies right of this block also stands for what is below.
        left, right = (
            gram.take(orders[:, start : start + step, None] * count + orders[:, None, start:])
            for gram, orders in ((x, x_orders), (y, y_orders))
        )
        left[:, :, step:] *= 2
        scores += left.reshape(len(left), -1) @ right.reshape(len(right), -1).T
    return scores


def lead(x: Floats, y: Floats, strata: Indices, units: Indices) -> Estimate:
    """CKA minus its exact mean over broken pairings. The interval is a jackknife of `units`."""

    def without_each(products: Floats) -> Floats:
        blocks = _block_sums(products, units)
        return blocks.sum() - 2 * blocks.sum(axis=0) + np.diag(blocks)

    products = _within(x, strata) * _within(y, strata)
    value = float(products.sum())
    scales = np.sqrt(np.maximum(without_each(x * x) * without_each(y * y), 1e-300))
    leads = without_each(products) / scales
    error = math.sqrt((len(leads) - 1) * leads.var())

    def interval(alpha: float) -> Interval:
        margin = t_quantile(alpha, len(leads) - 1) * error
        return value - margin, value + margin

    return Estimate(value, interval)


def greatest_lead(x: Floats, y: Floats, strata: Indices) -> float:
    """The lead if the sides agreed wholly within strata. It is 1 where there is only one."""
    return float(np.linalg.norm(_within(x, strata)) * np.linalg.norm(_within(y, strata)))


def _within(gram: Floats, strata: Indices) -> Floats:
    sizes = np.bincount(strata)
    pairs = np.maximum(np.outer(sizes, sizes) - np.diag(sizes), 1)
    rest = gram - (_block_sums(gram, strata) / pairs)[strata][:, strata]
    np.fill_diagonal(rest, 0)
    return rest


def _block_sums(matrix: Floats, labels: Indices) -> Floats:
    order = np.argsort(labels, kind="stable")
    starts = np.unique(labels[order], return_index=True)[1]
    return np.add.reduceat(np.add.reduceat(matrix[order], starts)[:, order], starts, axis=1)


def fitted_scores(
    x: Floats, y: Floats, held: NDArray[np.bool_], groups: Indices | None
) -> dict[str, Floats]:
    """SVCCA and Procrustes between two [items, tokens, d], fitted on the items that are not `held`.

    Each gives [held-out x, held-out y], and a pairing's score is the sum of its cells.
    """
    fitted = np.zeros((~held).sum(), dtype=np.intp) if groups is None else groups[~held]
    (x_train, x_test), (y_train, y_test) = (_reduced(side, held, fitted) for side in (x, y))

    left, _, right = np.linalg.svd(x_train.T @ y_train, full_matrices=False)
    procrustes = _cells(x_test @ left, y_test @ right.T, axis=None)

    (x_white, x_test), (y_white, y_test) = _whitened(x_train, x_test), _whitened(y_train, y_test)
    left, _, right = np.linalg.svd(x_white.T @ y_white, full_matrices=False)
    svcca = _cells(x_test @ left, y_test @ right.T, axis=(0, 1)) / len(right)
    return {"svcca": svcca, "procrustes": procrustes}


def _reduced(side: Floats, held: NDArray[np.bool_], groups: Indices) -> tuple[Floats, Floats]:
    """Both splits in the leading components of the first. Those of the first are flat rows."""
    train, test = side[~held], side[held]
    # Group means are in the null, so a map that spent itself on them would show nothing.
    for group in np.unique(groups):
        train[groups == group] -= train[groups == group].mean(axis=0)
    rows = train.reshape(-1, side.shape[2])
    axes = components(rows, 1e-24).axes.T
    return rows @ axes, (test - test.mean(axis=0)) @ axes


def _whitened(train: Floats, test: Floats) -> tuple[Floats, Floats]:
    variances = train.var(axis=0)
    count = int(np.searchsorted(np.cumsum(variances), _VARIANCE_KEPT * variances.sum())) + 1
    count = min(count, max(1, int(_COMPONENTS_PER_ROW * len(train))))
    scale = np.sqrt(variances[:count])
    return train[:, :count] / scale, test[..., :count] / scale


def _cells(x: Floats, y: Floats, axis: tuple[int, int] | None) -> Floats:
    x_norm, y_norm = (np.sqrt((side**2).sum(axis=axis)) for side in (x, y))
    if min(np.min(x_norm), np.min(y_norm)) < 1e-12:
        raise Unknown("the held-out items do not vary in the fitted directions", "add items")
    return (x / x_norm).reshape(len(x), -1) @ (y / y_norm).reshape(len(y), -1).T
