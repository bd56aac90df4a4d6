"""What is shown beside a graph's faithfulness, since the mean of one set-up is known to flatter.

None of it changes the verdict, which rests on the size and the ablation that were registered.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_ei import stats
from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.spec.claims.graph import LARGEST_MULTIPLE
from pytest_ei.stats.design import Floats, finite
from pytest_ei.stats.phrases import number
from pytest_ei.verdict import Finding

if TYPE_CHECKING:
    from pytest_ei.runtime.interventions.graphs import FoundGraph, GraphTrial

_ABLATIONS = ("resample", "mean", "zero")
_MULTIPLES = (1 / LARGEST_MULTIPLE, 1 / 4, 1 / 2, 1, 2, 4, LARGEST_MULTIPLE)
_WORST_ITEMS, _MOST_RECORDED = 5, 1000


def with_edges(finding: Finding, graph: FoundGraph) -> Finding:
    """The graph itself, best edges first."""
    wiring, size = graph.wiring, int(graph.mask.sum())
    ranked = dict.fromkeys(place for each in graph.ranking for place in each if graph.mask[place])
    places = list(ranked)[:_MOST_RECORDED]
    recorded: dict[str, Any] = {"size": size, "edges": [str(wiring.link(x)) for x in places]}
    if graph.scores is not None:
        recorded["scores"] = [float(graph.scores[place]) for place in places]
    note = f"the graph has {size:,} of the model's {wiring.everything.sum():,} edges"
    if idle := size - int(wiring.connected(graph.mask).sum()):
        note += f"; no path from the input to the logits passes {idle:,} of them"
    return _with(finding, note, graph=recorded)


def with_profile(finding: Finding, trial: GraphTrial, ablation: str) -> Finding:
    (clean,) = trial.engine.values([()])
    finding = _by_ablation(_by_size(finding, trial, clean), trial, ablation, clean)
    return _with_worst(finding, trial, clean)


def _by_size(finding: Finding, trial: GraphTrial, clean: Floats) -> Finding:
    graph = trial.alone.graph
    if graph.scores is None:
        return _with(finding, "its edges have no scores, so no other size was run")
    sizes = {min(max(1, round(each * graph.size)), len(graph.ranking)) for each in _MULTIPLES}
    masks = {size: graph.of_size(size) for size in sorted(sizes - {graph.size})}
    trial.setup.progress("running graphs of other sizes")
    values = dict(zip(masks, trial.alone.engine.values(list(masks.values())), strict=True))
    points = [
        {"size": size, **_kept(trial, values.get(size, trial.values), clean)}
        for size in sorted(sizes)
    ]
    shown = ", ".join(f"{each['size']:,} {_shown(each)}" for each in points)
    return _with(finding, f"kept, by the number of edges taken: {shown}", by_size=points)


def _by_ablation(finding: Finding, trial: GraphTrial, own: str, clean: Floats) -> Finding:
    from pytest_ei.runtime.interventions.graphs import GraphTrial

    shares, left_out = dict[str, dict[str, Any]](), ""
    for kind in _ABLATIONS:
        try:
            other = (
                trial
                if kind == own
                else GraphTrial(trial.setup, trial.alone.graph, trial.engine, kind)
            )
        except (ClaimError, Unknown) as error:
            left_out += f"; {kind} was not run ({error})"
        else:
            shares[kind] = _kept(other, other.values, clean)
    shown = ", ".join(f"{kind} {_shown(each)}" for kind, each in shares.items())
    return _with(finding, f"kept, by kind of ablation: {shown}{left_out}", by_ablation=shares)


def _with_worst(finding: Finding, trial: GraphTrial, clean: Floats) -> Finding:
    """By the difference either way: a ratio for each item would be ruled by its small gaps."""
    setup, misses = trial.setup, np.abs(trial.values - clean)
    distinct = np.unique(setup.design.item_of_row, return_index=True)[1]
    rows = distinct[np.argsort(-misses[distinct], kind="stable")[:_WORST_ITEMS]]
    worst = [
        {"row": setup.items.rows[n].number, "model": clean[n], "circuit": trial.values[n]}
        for n in rows
    ]
    shown = ", ".join(
        f"row {setup.items.rows[n].number} ({number(trial.values[n])} for {number(clean[n])})"
        for n in rows
    )
    return _with(finding, f"the graph is furthest from the model on {shown}", worst=worst)


def _kept(trial: GraphTrial, values: Floats, clean: Floats) -> dict[str, Any]:
    """The share of the way from the trial's empty graph to the model, if it has one."""
    design = trial.setup.design
    try:
        share = stats.ratio(finite(values) - finite(trial.baseline), clean - trial.baseline, design)
    except Unknown:
        return {"estimate": None, "interval": None}
    interval = share.interval(trial.setup.levels.alpha)
    return {
        "estimate": share.value if np.isfinite(interval).all() else None,
        "interval": interval,
        "metric": float(design.unit_means(values).mean()),
    }


def _shown(share: dict[str, Any]) -> str:
    return "(undefined)" if share["estimate"] is None else f"({share['estimate']:z.0%})"


def _with(finding: Finding, note: str, **details: Any) -> Finding:
    return replace(finding, notes=[*finding.notes, note], details={**finding.details, **details})
