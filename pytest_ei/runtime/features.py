"""A target's activations, with one row for each item."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pytest_ei.errors import Unknown
from pytest_ei.runtime.compute.devices import sent
from pytest_ei.runtime.compute.tables import Table, present, tokens_of
from pytest_ei.runtime.discovery.untrained import Untrained
from pytest_ei.runtime.engine.evaluation import states_under
from pytest_ei.runtime.engine.passes import Condition
from pytest_ei.runtime.parts import Part
from pytest_ei.runtime.setup import Sample, Setup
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
    return _activity(setup, _at_the_same_tokens(setup, seen), False)


def untrained_coordinates(setup: Setup, copy: Untrained) -> Floats:
    parts = copy.counterparts(setup.parts)
    return _joined(setup, parts, _at_the_same_tokens(setup, copy.read(setup, parts)), False)


def ordinary_rows(
    setup: Setup,
    part: Part,
    classes: NDArray[np.str_] | None = None,
    *,
    counterfactual: bool = False,
) -> NDArray[np.bool_]:
    """Which rows a mean over rows may take: not those that have only tokens of huge norm.

    A class that has no other rows keeps them.
    """
    (seen,) = setup.sites_of([part], counterfactual=counterfactual)
    kept = _has_ordinary(setup, seen)
    return kept if classes is None else kept | ~np.isin(classes, classes[kept])


def trajectories(setup: Setup, parts: Sequence[Part], seen: Sequence[Tensor]) -> list[Floats]:
    """For each prompt, the parts' coordinates side by side: [tokens, width].

    A token of huge norm keeps its place in time, and takes the mean of the prompt's others.
    """
    if len({tuple(setup.places(part).own) for part in parts}) > 1:
        raise Unknown("the target's parts lie at different tokens", "name one `node`, or an `at`")
    sides = zip(parts, seen, setup.sites_of(parts), strict=True)
    x = torch.cat([_levelled(p.coordinates(each), own.ordinary) for p, each, own in sides], dim=-1)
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


def _levelled(x: Tensor, ordinary: Tensor) -> Tensor:
    kept, count = ordinary[..., None], ordinary.sum(1)[:, None, None]
    return x.where(kept | (count == 0), x.where(kept, 0).sum(1, keepdim=True) / count)


def _at_the_same_tokens(setup: Setup, seen: Sequence[Table]) -> list[Sample]:
    """Other activations of the target's tokens, of which those count that count unedited."""
    clean = setup.sites_of(setup.parts)
    return [replace(each, table=table) for each, table in zip(clean, seen, strict=True)]


def _has_ordinary(setup: Setup, seen: Sample) -> NDArray[np.bool_]:
    rows = [prompt.index for prompt in setup.prompts]
    return np.bincount(rows, seen.ordinary.any(1).cpu().numpy()) > 0


def _activity(setup: Setup, seen: Sequence[Sample], counterfactual: bool) -> Floats:
    pairs = zip(setup.parts, seen, strict=True)
    return np.sum([_row_means(setup, p, p.activity, x, counterfactual) for p, x in pairs], axis=0)


def _joined(
    setup: Setup, parts: Sequence[Part], seen: Sequence[Sample], counterfactual: bool
) -> Floats:
    pairs = zip(parts, seen, strict=True)
    return np.hstack([_row_means(setup, p, p.coordinates, x, counterfactual) for p, x in pairs])


def _row_means(
    setup: Setup,
    part: Part,
    measure: Callable[[Tensor], Tensor],
    seen: Sample,
    counterfactual: bool,
) -> Floats:
    """The mean of a measure of the part over each row's ordinary tokens, if it has any."""
    at, rows = setup.places(part).side(counterfactual), [prompt.index for prompt in setup.prompts]
    site, has_ordinary = seen.table, _has_ordinary(setup, seen)[rows, None]
    counted = seen.ordinary.where(sent(has_ordinary, site.device), present(site, at))
    row_of, totals = sent(rows, site.device), None
    for prompts, x in tokens_of(site, counted):
        x = measure(part.view(x))
        totals = x.new_zeros((len(setup.items), *x.shape[1:])) if totals is None else totals
        totals.index_add_(0, row_of[prompts], x)
    assert totals is not None
    counts = sent(np.bincount(rows, counted.sum(1).cpu().numpy()).astype(np.float32), site.device)
    return (totals.movedim(0, -1) / counts).movedim(-1, 0).double().cpu().numpy()
