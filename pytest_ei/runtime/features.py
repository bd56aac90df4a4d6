"""A target's activations, with one row for each item."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pytest_ei.errors import Unknown
from pytest_ei.runtime.compute.devices import sent
from pytest_ei.runtime.compute.tables import Table, blocks, present
from pytest_ei.runtime.engine.passes import Condition
from pytest_ei.runtime.inputs.examples import Sample
from pytest_ei.runtime.parts import Part
from pytest_ei.runtime.setup import Setup
from pytest_ei.stats.design import Design, Floats

Pool = Literal["last", "mean", "max"]


def coordinates(
    setup: Setup, parts: Sequence[Part] | None = None, *, counterfactual: bool = False
) -> Floats:
    parts = parts or setup.parts
    seen = setup.sites_of(parts, counterfactual=counterfactual)
    return _joined(setup, parts, seen, counterfactual)


def pooled_coordinates(setup: Setup, pool: Pool, parts: Sequence[Part] | None = None) -> Floats:
    """What a probe learns from: the last token's coordinates, or else their mean."""
    if pool != "last":
        return coordinates(setup, parts)
    parts, found = parts or setup.parts, []
    for part, seen in zip(parts, setup.sites_of(parts), strict=True):
        # A long passage has several prompts, of which the last one counts.
        final = {prompt.index: number for number, prompt in enumerate(setup.prompts)}
        prompts = np.array(list(final.values()))
        ends = np.array(list(map(len, setup.places(part).own)))[prompts] - 1
        x = seen.table[sent(prompts, seen.table.device), sent(ends, seen.table.device)]
        found.append(part.coordinates_at_site(x).double().cpu().numpy())
    return np.hstack(found)


def pooled(
    setup: Setup, weights: Floats, pool: Pool, parts: Sequence[Part] | None = None
) -> Floats:
    """For each row, `coordinates @ weights` at its last token, or their mean or maximum."""
    parts = parts or setup.parts
    if pool != "max":
        return pooled_coordinates(setup, pool, parts) @ weights
    _require_the_same_tokens(setup, parts)
    seen, rows = setup.sites_of(parts), [prompt.index for prompt in setup.prompts]
    sides, first = list(zip(parts, seen, strict=True)), seen[0]
    own = torch.tensor(weights, dtype=torch.float32, device=first.table.device)
    scores = torch.cat(
        [
            torch.cat([part.coordinates_at_site(x.table[some]) for part, x in sides], -1) @ own
            for some in blocks(first.table)
        ]
    )
    ordinary = torch.stack([each.ordinary for each in seen]).all(0)
    has_ordinary = setup.examples.rows_with_ordinary(replace(first, ordinary=ordinary))
    every = present(first.table, setup.places(parts[0]).own)
    counted = ordinary.where(sent(has_ordinary[rows, None], every.device), every)
    highest = np.full(len(setup.items), -np.inf)
    np.maximum.at(highest, rows, scores.where(counted, -torch.inf).amax(1).cpu().numpy())
    return highest


def activity(setup: Setup, *, counterfactual: bool = False) -> Floats:
    return setup.activity(counterfactual=counterfactual)


def activity_under(setup: Setup, condition: Condition) -> Floats:
    seen = [
        setup.states_under([condition], part.site, setup.places(part).own)[0]
        for part in setup.parts
    ]
    return setup.activity_in(_at_the_same_tokens(setup, seen))


def coordinates_in(setup: Setup, parts: Sequence[Part], seen: Sequence[Table]) -> Floats:
    """From another model's activations at the target's tokens."""
    return _joined(setup, parts, _at_the_same_tokens(setup, seen), False)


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
    kept = setup.examples.rows_with_ordinary(seen)
    return kept if classes is None else kept | ~np.isin(classes, classes[kept])


def trajectories(setup: Setup, parts: Sequence[Part], seen: Sequence[Tensor]) -> list[Floats]:
    """For each prompt, the parts' coordinates side by side: [tokens, width].

    A token of huge norm keeps its place in time, and takes the mean of the prompt's others.
    """
    _require_the_same_tokens(setup, parts)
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


def _require_the_same_tokens(setup: Setup, parts: Sequence[Part]) -> None:
    if len({tuple(setup.places(part).own) for part in parts}) > 1:
        raise Unknown("the target's parts lie at different tokens", "name one `node`, or an `at`")


def _levelled(x: Tensor, ordinary: Tensor) -> Tensor:
    kept, count = ordinary[..., None], ordinary.sum(1)[:, None, None]
    return x.where(kept | (count == 0), x.where(kept, 0).sum(1, keepdim=True) / count)


def _at_the_same_tokens(setup: Setup, seen: Sequence[Table]) -> list[Sample]:
    """Other activations of the target's tokens, of which those count that count unedited."""
    clean = setup.sites_of(setup.parts)
    return [replace(each, table=table) for each, table in zip(clean, seen, strict=True)]


def _joined(
    setup: Setup, parts: Sequence[Part], seen: Sequence[Sample], counterfactual: bool
) -> Floats:
    means = [
        setup.places(part).row_means(each, part.coordinates_at_site, counterfactual=counterfactual)
        for part, each in zip(parts, seen, strict=True)
    ]
    return np.hstack(means)
