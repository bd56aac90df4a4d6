"""A target's activations, with one row for each item."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pytest_ei.errors import Unknown
from pytest_ei.runtime.batches import padded
from pytest_ei.runtime.engine import states_under
from pytest_ei.runtime.parts import Part
from pytest_ei.runtime.passes import Condition
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.untrained import Untrained
from pytest_ei.stats.design import Design, Floats


def coordinates(
    setup: Setup, parts: Sequence[Part] | None = None, *, counterfactual: bool = False
) -> Floats:
    parts = parts or setup.parts
    return _joined(
        setup, parts, setup.read_parts(parts, counterfactual=counterfactual), counterfactual
    )


def activity(setup: Setup, *, counterfactual: bool = False) -> Floats:
    seen = setup.read_parts(setup.parts, counterfactual=counterfactual)
    return _activity(setup, seen, counterfactual)


def activity_under(setup: Setup, condition: Condition) -> Floats:
    seen = [
        part.view(states_under(setup, [condition], part.site, setup.places(part).own)[0])
        for part in setup.parts
    ]
    return _activity(setup, seen, False)


def untrained_coordinates(setup: Setup, copy: Untrained) -> Floats:
    parts = copy.counterparts(setup.parts)
    return _joined(setup, parts, copy.read(setup, parts), False)


def trajectories(setup: Setup, parts: Sequence[Part], seen: Sequence[Tensor]) -> list[Floats]:
    """For each prompt, the parts' coordinates side by side: [tokens, width]."""
    if len({tuple(setup.places(part).own) for part in parts}) > 1:
        raise Unknown("the target's parts lie at different tokens", "name one `node`, or an `at`")
    x = torch.cat([part.coordinates(each) for part, each in zip(parts, seen, strict=True)], dim=-1)
    lengths = map(len, setup.places(parts[0]).own)
    return [rows[:length] for rows, length in zip(x.cpu().numpy(), lengths, strict=True)]


def prompt_design(setup: Setup) -> Design:
    """The set-up's design with a row for each prompt, of which a long passage has several."""
    design = setup.design
    items = design.item_of_row[[prompt.index for prompt in setup.prompts]]
    return Design(items.tolist(), design.unit_of_item[items].tolist() if design.grouped else None)


def labels(setup: Setup, column: str = "label") -> NDArray[np.str_]:
    items = setup.items
    if not items.has(column):
        raise Unknown(f"{items.name} has no `{column}`", "add it, or name yours under `columns`")
    found = np.array([row.category(column) for row in items.rows])
    if len(set(found)) < 2:
        raise Unknown(f"`{column}` has one value in {items.name}", "add rows of another class")
    return found


def _activity(setup: Setup, seen: Sequence[Tensor], counterfactual: bool) -> Floats:
    pairs = zip(setup.parts, seen, strict=True)
    return np.sum([_row_means(setup, p, p.activity(x), counterfactual) for p, x in pairs], axis=0)


def _joined(
    setup: Setup, parts: Sequence[Part], seen: list[Tensor], counterfactual: bool
) -> Floats:
    pairs = zip(parts, seen, strict=True)
    return np.hstack([_row_means(setup, p, p.coordinates(x), counterfactual) for p, x in pairs])


def _row_means(setup: Setup, part: Part, x: Tensor, counterfactual: bool) -> Floats:
    """From [prompts, positions, ...] to the mean over each row's positions."""
    present = padded(setup.places(part).side(counterfactual), x.device) >= 0
    rows = torch.tensor([p.index for p in setup.prompts], device=x.device)[:, None]
    rows = rows.expand_as(present)[present]
    totals = x.new_zeros((len(setup.items), *x.shape[2:])).index_add(0, rows, x[present])
    return (totals.movedim(0, -1) / rows.bincount()).movedim(-1, 0).double().cpu().numpy()
