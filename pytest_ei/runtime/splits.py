"""Keeps the items on which something is fitted apart from those on which it is tested."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pytest_ei.errors import Unknown
from pytest_ei.runtime.study import Study
from pytest_ei.spec.data.items import Items, Ties, load_items
from pytest_ei.stats import split
from pytest_ei.stats.splits import linked_groups


def set_aside(study: Study, ties: Ties) -> Items:
    """The claim's `discovery` data, or else half of the groups in its `data`."""
    claim = study.claim

    def load() -> Items:
        if claim.discovery is not None:
            return load_items(claim.discovery, study.paths, like=claim.data)
        items = study.items()
        items = items.only(split(ties(items), [1, 1], seed=claim.seed) == 0)
        if not items.rows:
            raise Unknown(
                f"the rows of {items.name} are all linked, so none can be held out",
                "add more groups, or a separate `discovery` file",
            )
        return items

    return study.once(("discovery", ties), load)


def held_out(study: Study, items: Items, ties: Ties) -> Items:
    """Those that share no text and no group with the discovery items."""
    shared = items.ties_to(set_aside(study, ties), ties)
    was_split = study.claim.discovery is None and items.name == study.items().name
    if any(shared) and (not was_split or all(shared)):
        example = min(tie for row in shared for tie in row)
        if example.startswith("~"):
            row = next(row for row, own in zip(items.rows, shared, strict=True) if own)
            example = f"row {row.number}, but for case, spacing or punctuation"
        raise Unknown(
            f"{sum(map(bool, shared))} rows of {items.name} share a text or a group with the "
            f"discovery items, such as {example:.80}",
            "remove them from either file; if the groups only share names, rename them",
        )
    return replace(items.only(not row for row in shared), set_aside=sum(map(bool, shared)))


def resampled(items: Items, seed: int | None) -> Items:
    """Distinct rows, in an order that the file's does not decide; with a seed, a bootstrap draw."""
    keys = items.identities(["prompt", "counterfactual", "answer", "foil", "label"])
    order = np.unique(keys, return_index=True)[1]
    if seed is not None:
        groups = linked_groups(items.ties())[order]
        drawn = np.random.default_rng(seed).choice(np.unique(groups), len(set(groups)))
        order = np.concatenate([order[groups == group] for group in drawn])
    return replace(items, rows=tuple(items.rows[i] for i in order))
