"""What counts as one observation: a distinct item, or a group of dependent items."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pytest_ei.errors import Unknown

Floats = NDArray[np.float64]

MIN_ITEMS = 20
MIN_ITEMS_TO_STAY = 60  # to show that there is no effect, as a rare large one could be missed
MIN_GROUPS = 5


def finite(values: ArrayLike) -> Floats:
    """The values as an array, or unknown if any is NaN or infinite."""
    array = np.asarray(values, dtype=np.float64)
    if bad := int((~np.isfinite(array)).sum()):
        raise Unknown(
            f"{bad} of {array.size} values are not finite",
            "find the rows that are null in the record, and mend them or the metric",
        )
    return array


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


class Design:
    """Which rows are copies of one item, and which items depend on each other.

    Rows with equal `items` count once. Items with equal `units`, such as those of one template,
    are averaged into one observation; with no `units`, each item is its own. The runtime makes one
    for each data set, and every interval and test takes it. `set_aside` counts the rows of the
    file that went to discovery, for the advice on too few items.
    """

    def __init__(
        self, items: Sequence[Any], units: Sequence[Any] | None = None, set_aside: int = 0
    ) -> None:
        self.set_aside = set_aside
        self.item_of_row = np.unique(np.asarray(items), return_inverse=True)[1]
        self.n_items = int(self.item_of_row.max(initial=-1)) + 1
        self.grouped = units is not None
        self.unit_of_item = np.arange(self.n_items)
        if units is not None:
            # An item that is listed under several units belongs to the first of them only.
            first = np.full(self.n_items, len(units))
            np.minimum.at(first, self.item_of_row, np.unique(units, return_inverse=True)[1])
            self.unit_of_item = np.unique(first, return_inverse=True)[1]
        self.n_units = int(self.unit_of_item.max(initial=-1)) + 1

    @classmethod
    def independent(cls, count: int) -> Design:
        return cls(range(count))

    @property
    def unit_of_row(self) -> NDArray[np.intp]:
        return self.unit_of_item[self.item_of_row]

    def item_means(self, values: ArrayLike) -> Floats:
        return _means(np.asarray(values, dtype=np.float64), self.item_of_row)

    def unit_means(self, values: ArrayLike) -> Floats:
        return _means(self.item_means(values), self.unit_of_item)

    def row_weights(self) -> Floats:
        """Weights, summing to one, under which the rows' mean is the mean of the unit means."""
        per_item = 1 / (np.bincount(self.unit_of_item)[self.unit_of_item] * self.n_units)
        return (per_item / np.bincount(self.item_of_row))[self.item_of_row]

    def require_enough(self) -> None:
        """Raise `Unknown` if there are too few items or groups for an interval."""
        rows = len(self.item_of_row)
        among = f" among {rows} rows" if rows > self.n_items else ""
        instead = ""
        if self.set_aside:
            instead = f"; or give `discovery` a file of its own, as it took {self.set_aside} rows"
        if self.n_items < MIN_ITEMS:
            raise Unknown(
                f"{counted(self.n_items, 'distinct item')}{among}; {MIN_ITEMS} are needed",
                f"add {MIN_ITEMS - self.n_items} or more different rows{instead}",
            )
        if self.n_units < MIN_GROUPS:
            raise Unknown(
                f"{counted(self.n_units, 'group')}; {MIN_GROUPS} are needed",
                f"add rows from {MIN_GROUPS - self.n_units} or more other groups{instead}",
            )


def _means(values: Floats, groups: NDArray[np.intp]) -> Floats:
    return np.bincount(groups, weights=values) / np.bincount(groups)
