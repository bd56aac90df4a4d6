"""Scores of a pairing of items, and of pairings that are broken within strata."""

from __future__ import annotations

import math

import numpy as np

from pytest_ei.analysis.items import Indices
from pytest_ei.errors import Unknown
from pytest_ei.stats import Estimate
from pytest_ei.stats.design import Floats
from pytest_ei.stats.intervals import Interval, t_quantile

_CELLS_AT_ONCE = 500_000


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
