"""A target's activations, with one row for each item."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pytest_ei.errors import Unknown
from pytest_ei.runtime.devices import sent
from pytest_ei.runtime.engine import states_under
from pytest_ei.runtime.parts import Part
from pytest_ei.runtime.passes import Condition
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.spill import Table, tokens_of
from pytest_ei.runtime.untrained import Untrained
from pytest_ei.stats.design import Design, Floats


def coordinates(
    setup: Setup, parts: Sequence[Part] | None = None, *, counterfactual: bool = False
) -> Floats:
    parts = parts or setup.parts
    seen = setup.sites_of(parts, counterfactual=counterfactual)
    return _joined(setup, parts, seen, counterfactual)


def activity(setup: Setup, *, counterfactual: bool = False) -> Floats:
    seen = setup.sites_of(setup.parts, counterfactual=counterfactual)
    return _activity(setup, seen, counterfactual)


def activity_under(setup: Setup, condition: Condition) -> Floats:
    seen = [
        states_under(setup, [condition], part.site, setup.places(part).own)[0]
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


def _activity(setup: Setup, seen: Sequence[Table], counterfactual: bool) -> Floats:
    pairs = zip(setup.parts, seen, strict=True)
    return np.sum([_row_means(setup, p, p.activity, x, counterfactual) for p, x in pairs], axis=0)


def _joined(
    setup: Setup, parts: Sequence[Part], seen: Sequence[Table], counterfactual: bool
) -> Floats:
    pairs = zip(parts, seen, strict=True)
    return np.hstack([_row_means(setup, p, p.coordinates, x, counterfactual) for p, x in pairs])


def _row_means(
    setup: Setup, part: Part, measure: Callable[[Tensor], Tensor], site: Table, counterfactual: bool
) -> Floats:
    """The mean over each row's positions of a measure of the part."""
    at, rows = setup.places(part).side(counterfactual), [prompt.index for prompt in setup.prompts]
    row_of, totals = sent(rows, site.device), None
    for prompts, x in tokens_of(site, at):
        x = measure(part.view(x))
        totals = x.new_zeros((len(setup.items), *x.shape[1:])) if totals is None else totals
        totals.index_add_(0, row_of[prompts], x)
    assert totals is not None
    counts = sent(np.bincount(rows, list(map(len, at))).astype(np.float32), site.device)
    return (totals.movedim(0, -1) / counts).movedim(-1, 0).double().cpu().numpy()
