"""What counts as one observation: a distinct item, or a group of dependent items."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pytest_ei.errors import Unknown

Floats = NDArray[np.float64]

MIN_ITEMS = 20
MIN_ITEMS_TO_STAY = 60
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


class Design:
    """Rows with equal `items` count once. Rows with equal `units` are dependent."""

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
        rows = len(self.item_of_row)
        among = f" among {rows} rows" * (rows > self.n_items)
        instead = f"; or give `discovery` a file of its own, as it took {self.set_aside} rows"
        instead *= bool(self.set_aside)
        if self.n_items < MIN_ITEMS:
            raise Unknown(
                f"{self.n_items} distinct item{'s' * (self.n_items != 1)}{among}; "
                f"{MIN_ITEMS} are needed",
                f"add {MIN_ITEMS - self.n_items} or more different rows{instead}",
            )
        if self.n_units < MIN_GROUPS:
            raise Unknown(
                f"{self.n_units} group{'s' * (self.n_units != 1)}; {MIN_GROUPS} are needed",
                f"add rows from {MIN_GROUPS - self.n_units} or more other groups{instead}",
            )


def _means(values: Floats, groups: NDArray[np.intp]) -> Floats:
    return np.bincount(groups, weights=values) / np.bincount(groups)
