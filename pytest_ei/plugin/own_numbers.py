"""`ei.measured`: an own check's number, judged as the tool judges its own."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytest_ei import stats
from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.stats import Design, Estimate, Levels, classify
from pytest_ei.stats.design import Floats, finite
from pytest_ei.stats.phrases import finding_on, with_interval
from pytest_ei.verdict import Finding


@dataclass(frozen=True)
class OwnNumber:
    quantity: str
    values: Floats | Estimate
    design: Design
    side: str
    bar: float

    def finding(self, levels: Levels, seed: int) -> Finding:
        self.design.require_enough()
        estimate = self._estimate(seed)
        is_floor = self.side == "at_least"
        status = (stats.exceeds if is_floor else stats.stays_under)(estimate, self.bar, levels)
        predicted = f"predicted {self.bar:g} or {'more' if is_floor else 'less'}"
        stated = {"quantity": self.quantity, "bar": self.bar, "side": self.side}
        text = f"{self.quantity} {with_interval(estimate, levels)}; {predicted}"
        return finding_on("own", status, text, estimate, self.design, levels, stated)

    def _estimate(self, seed: int) -> Estimate:
        if isinstance(self.values, Estimate):
            if not math.isfinite(self.values.value):
                raise Unknown(f"{self.quantity} is not finite", "mend what it is computed from")
            return self.values
        values = finite(self.values)
        # Twenty hits in twenty have no spread, and still do not show a rate of 99%.
        if np.isin(values, (0, 1)).all():
            return classify.share(values, self.design, items=self.design.n_items, seed=seed)
        return stats.mean(values, self.design, seed=seed)


_REPORTED: ContextVar[list[OwnNumber]] = ContextVar("reported")


@contextmanager
def collecting(numbers: list[OwnNumber]) -> Iterator[None]:
    token = _REPORTED.set(numbers)
    try:
        yield
    finally:
        _REPORTED.reset(token)


def measured(
    quantity: str,
    values: Any,
    *,
    at_least: float | None = None,
    at_most: float | None = None,
    design: Design | None = None,
) -> None:
    """Report a number from an own check. It is judged against its bar when the check ends.

    `values` has one number for each item, and their mean is judged; or it is an `Estimate` from
    `ei.stats`. `design` says which rows are the same item or group, as `ei_setup.design` does.
    """
    if (numbers := _REPORTED.get(None)) is None:
        raise ClaimError("call `ei.measured` inside a function marked with @claim.check(...)")
    given = {"at_least": at_least, "at_most": at_most}
    bars = [(side, float(bar)) for side, bar in given.items() if bar is not None]
    if len(bars) != 1 or not math.isfinite(bars[0][1]):
        raise ClaimError(f"give `{quantity}` one finite bar, as `at_least` or as `at_most`")
    if not isinstance(values, Estimate):
        values = _one_for_each_row(quantity, values, design)
        design = design or Design.independent(len(values))
    if design is None:
        raise ClaimError(
            f"the estimate of `{quantity}` does not say how many items it rests on; "
            "add `design=ei_setup.design`, or `design=ei.stats.Design.independent(COUNT)`"
        )
    numbers.append(OwnNumber(quantity, values, design, *bars[0]))


def _one_for_each_row(quantity: str, values: Any, design: Design | None) -> Floats:
    # `tolist` also reads a tensor that is on a GPU or carries a gradient.
    rows = np.array(values.tolist() if hasattr(values, "tolist") else values, dtype=np.float64)
    if rows.ndim != 1:
        raise ClaimError(
            f"`{quantity}` has the shape {list(rows.shape)}; give one number for each item"
        )
    if design is not None and len(rows) != len(design.item_of_row):
        raise ClaimError(
            f"`{quantity}` has {len(rows)} values and its design {len(design.item_of_row)} rows; "
            "give one value for each row"
        )
    return rows
