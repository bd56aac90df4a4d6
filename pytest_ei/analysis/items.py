"""Users' arrays as a list of items: read, told from their copies, and split in two."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_ei import stats
from pytest_ei.errors import Unknown
from pytest_ei.stats.design import MIN_GROUPS, MIN_ITEMS, Floats, counted, finite

Arrays = list[NDArray[Any]]  # one for each item
Indices = NDArray[np.intp]

# As a share of the spread between items. One prompt, run in two batches, differs by less.
_SAME = 1e-3
# Among fewer numbers than this, different items come that near by chance.
_LEAST_SIZE = 8


def _array(x: Any) -> NDArray[Any]:
    if hasattr(x, "detach"):  # a torch tensor, which may be of a type that numpy lacks
        x = x.detach().cpu()
        x = x.float() if "bfloat16" in str(x.dtype) else x
    array = np.asarray(x)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"its values are {array.dtype}, not real numbers")
    return array if array.dtype.kind == "f" else array.astype(np.float64)


def read(x: Any, name: str = "x", *, vectors: bool = False) -> Arrays:
    """Each item as [tokens, d] or, if `vectors` allows it, each as [d]."""
    wanted = "[items, tokens, d] or a list of [tokens, d]"
    if vectors:
        wanted = f"[items, d], {wanted}"
    try:
        if isinstance(x, list | tuple) or getattr(x, "dtype", None) == np.dtype(object):
            items = [_array(item) for item in x]
        elif (whole := _array(x)).ndim in (3, 2 if vectors else 3):
            items = list(whole)
        else:
            raise ValueError(f"its shape is {list(whole.shape)}")
    except ValueError as error:
        raise ValueError(f"{name} must be {wanted}: {error}") from None
    for index, item in enumerate(items):
        if item.ndim not in (2, 1 if vectors else 2) or not item.shape[-1]:
            raise ValueError(f"{name} must be {wanted}: item {index} is {list(item.shape)}")
        if (item.ndim, item.shape[-1]) != (items[0].ndim, items[0].shape[-1]):
            raise ValueError(
                f"{name} must have one width d throughout: item 0 is {list(items[0].shape)} "
                f"and item {index} is {list(item.shape)}"
            )
    return items


def read_groups(groups: Any, count: int) -> Indices | None:
    if groups is None:
        return None
    labels = np.asarray(groups.tolist() if hasattr(groups, "tolist") else groups, dtype=str)
    if labels.shape != (count,):
        raise ValueError(
            f"groups must hold one label for each of {count} items, not {list(labels.shape)}"
        )
    return np.unique(labels, return_inverse=True)[1]


def check_levels(alpha: float, checks: int) -> stats.Levels:
    if not 0 < alpha < 0.5:
        raise ValueError(f"alpha must lie between 0 and 0.5, not {alpha}")
    return stats.Levels(alpha, checks)


def require_finite(items: Arrays) -> None:
    if bad := [index for index, item in enumerate(items) if not np.isfinite(item).all()]:
        raise Unknown(
            f"values are not finite in {len(bad)} of {len(items)} items, first in item {bad[0]}",
            "mend those items, or run the model in float32",
        )


def sort_keys(items: Arrays) -> Floats:
    """[2, items] to sort by: a size that no rotation changes, and a random projection."""
    rng = np.random.default_rng(0)
    across = rng.standard_normal(items[0].shape[1])
    along = rng.standard_normal(max(map(len, items)))
    found = np.empty((2, len(items)))
    with np.errstate(over="ignore", invalid="ignore"):
        for index, given in enumerate(items):
            item = np.ascontiguousarray(given, dtype=np.float64)
            mixed = along[: len(item)] @ item
            found[:, index] = mixed @ mixed, mixed @ across
    return finite(found)


def copies(items: Arrays, marks: Floats) -> Indices:
    """For each item, a number that it shares with its copies. `marks` is their projection."""
    middle = np.median(marks)
    near = _SAME * np.median(np.abs(marks - middle)) + 1e-13 * np.abs(marks).max()
    ends = np.array([item[-1] for item in items], dtype=np.float64)
    spread = np.median(np.sqrt(np.mean((ends - np.median(ends, axis=0)) ** 2, axis=1)))
    same, recent = np.arange(len(items)), list[int]()
    for index in np.argsort(marks):
        item = items[index]
        recent = [other for other in recent if marks[index] - marks[other] <= 5 * near]
        for other in recent:
            if item.shape == items[other].shape:
                gap = np.subtract(item, items[other], dtype=np.float64)
                tolerance = _SAME * spread if item.size >= _LEAST_SIZE else 0.0
                if np.sqrt(np.mean(gap**2)) <= tolerance:
                    same[index] = other
                    break
        else:
            recent.append(index)
    return same


def representatives(same: Indices, keys: Sequence[NDArray[Any]]) -> tuple[Indices, Indices]:
    """One row for each set of copies, in the order of `keys`, and each row's place among those."""
    order = np.lexsort(tuple(keys)[::-1])
    kept = order[np.sort(np.unique(same[order], return_index=True)[1])]
    place = np.empty(same.max() + 1, dtype=np.intp)
    place[same[kept]] = np.arange(len(kept))
    return kept, place[same]


def distinct(items: Arrays, groups: Indices | None = None) -> tuple[Indices, Indices]:
    """`representatives`, in an order that neither the rows' order nor their basis changes."""
    keys = list(sort_keys(items))
    return representatives(copies(items, keys[1]), keys if groups is None else [*keys, groups])


def held_out_half(count: int, groups: Indices | None, seed: int) -> NDArray[np.bool_]:
    """Which of `count` distinct items are tested on. Groups stay whole."""
    if count < 2 * MIN_ITEMS:
        raise Unknown(
            f"{counted(count, 'distinct item')}; {2 * MIN_ITEMS} are needed, "
            "half to fit and half to test",
            f"add {2 * MIN_ITEMS - count} or more different items",
        )
    units = np.arange(count) if groups is None else np.unique(groups, return_inverse=True)[1]
    total = int(units.max()) + 1
    if total <= MIN_GROUPS:
        raise Unknown(
            f"{counted(total, 'group')}; {MIN_GROUPS + 1} are needed, {MIN_GROUPS} of them to test",
            f"add items from {MIN_GROUPS + 1 - total} or more other groups",
        )
    fitted = min(total // 2, total - MIN_GROUPS)
    return stats.split([[str(unit)] for unit in units], [fitted, total - fitted], seed=seed) == 1
