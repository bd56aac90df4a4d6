"""Two sides' activations, rid of what any two models share: norms, positions, lengths, copies."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pytest_ei.analysis.items import (
    Arrays,
    Indices,
    copies,
    representatives,
    require_finite,
    sort_keys,
)
from pytest_ei.analysis.trajectories import Trajectories, require_no_padding
from pytest_ei.errors import Unknown
from pytest_ei.stats import Design
from pytest_ei.stats.design import MIN_ITEMS, Floats
from pytest_ei.stats.splits import linked_groups

_LEAST_STRATUM = 6


@dataclass(frozen=True)
class Paired:
    """Distinct items, in an order of their own. Items may be swapped within a stratum."""

    x: Floats  # [items, tokens, d]
    y: Floats
    groups: Indices | None
    strata: Indices
    remark: str


def pair_up(
    x: Arrays, y: Arrays, groups: Indices | None, lengths: Floats | None, *, pool: bool
) -> Paired:
    Design.independent(len(x)).require_enough()
    sides = [_rows(x, "x"), _rows(y, "y")]
    unit = [[_unit(item) for item in side] for side in sides]
    same = [copies(side, sort_keys(side)[1]) for side in unit]
    # An item that is a copy on either side is no new evidence.
    linked = linked_groups([(f"x{a}", f"y{b}") for a, b in zip(*same, strict=True)])
    keys = [key for side in sides for key in sort_keys(side)]
    keys += [key for key in (groups, lengths) if key is not None]
    kept, _ = representatives(linked, keys)
    Design.independent(len(kept)).require_enough()
    groups = None if groups is None else np.unique(groups[kept], return_inverse=True)[1]
    strata = np.zeros(len(kept), dtype=np.intp) if groups is None else groups
    first, second = (Trajectories.of([side[row] for row in kept]) for side in unit)
    for side, given in ((first, x), (second, y)):
        if side.rows.var(axis=0).sum() <= max(np.finfo(given[0].dtype).eps, 1e-12) ** 2:
            raise Unknown("the rows differ only in their length", "use items that differ")
    if lengths is not None:
        strata = _by_length(strata, lengths[kept])
    if not pool and not np.ptp([first.lengths, second.lengths]):
        whole = (side.rows.reshape(len(kept), side.longest, -1) for side in (first, second))
        return Paired(next(whole), next(whole), groups, strata, "")
    if lengths is None and np.ptp(first.lengths) and np.ptp(second.lengths):
        strata = _by_length(strata, first.lengths)
    return Paired(_pooled(first), _pooled(second), groups, strata, "; tokens pooled per item")


def require_movable(strata: Indices) -> None:
    if (count := int((np.bincount(strata)[strata] > 1).sum())) < MIN_ITEMS:
        raise Unknown(
            f"{count} items have another in their group to be swapped with; {MIN_ITEMS} are needed",
            "use larger groups, or none if the items are independent",
        )


def _rows(items: Arrays, name: str) -> Arrays:
    """Each item as [tokens, d], without its first token where it has tokens."""
    try:
        require_finite(items)
    except Unknown as unknown:
        raise Unknown(f"{name}: {unknown.reason}", unknown.next_step) from None
    rows = [item[None] if item.ndim == 1 else item[1:] for item in items]
    for index, item in enumerate(rows):
        if not len(item):
            raise Unknown(f"{name}: item {index} has no token after its first", "use longer items")
        if not item.any(axis=1).all():
            raise Unknown(
                f"{name}: item {index} has a row of zeros, which has no direction",
                "leave such rows out; for padded items, pass a list of [tokens, d] arrays",
            )
    require_no_padding(rows)
    return rows


def _unit(rows: Floats) -> Floats:
    scaled = rows.astype(np.float64) / np.abs(rows).max(axis=1, keepdims=True)
    return scaled / np.sqrt(np.einsum("nd,nd->n", scaled, scaled))[:, None]


def _pooled(side: Trajectories) -> Floats:
    """Item means without the position means, which would tell a long item from a short one."""
    positions = side.position_sums() / side.mask.sum(axis=0)[:, None]
    means = np.array([(item - positions[: len(item)]).mean(axis=0) for item in side.items()])
    if (np.linalg.norm(means, axis=1) < 1e-12).any():
        raise Unknown("items do not differ once their tokens are pooled", "use items that differ")
    return _unit(means)[:, None]


def _by_length(groups: Indices, lengths: Indices | Floats) -> Indices:
    """Cut each group into strata of like length, since length also shapes a pooled vector."""
    strata, label = np.empty_like(groups), -1
    for group in np.unique(groups):
        members, size = groups == group, 0
        left, label = int(members.sum()), label + 1
        for length, count in zip(*np.unique(lengths[members], return_counts=True), strict=True):
            if min(size, left) >= _LEAST_STRATUM:
                label, size = label + 1, 0
            strata[members & (lengths == length)] = label
            size, left = size + int(count), left - int(count)
    return strata
