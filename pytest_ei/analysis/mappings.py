"""SVCCA and Procrustes: a map between two spaces, fitted on some items and scored on others."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pytest_ei.analysis.items import Indices
from pytest_ei.analysis.trajectories import components
from pytest_ei.errors import Unknown
from pytest_ei.stats.design import Floats

_VARIANCE_KEPT = 0.99
# With more components than this share of the rows, CCA fits noise perfectly.
_COMPONENTS_PER_ROW = 0.2


def agreements(
    x: Floats, y: Floats, held: NDArray[np.bool_], groups: Indices | None
) -> dict[str, Floats]:
    """For each measure, [held-out x, held-out y]. A pairing's score is the sum of its cells.

    `x` and `y` are [items, tokens, d].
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
