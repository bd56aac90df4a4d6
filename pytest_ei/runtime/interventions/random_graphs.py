"""What a graph is ranked among: the same wiring on other nodes, and other edges for one of its own.

Edges drawn one by one would seldom join the input to the logits, so any graph would beat them.
Each pool holds the graph itself, and is the same for every graph in it, which makes a rank exact.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, groupby, islice

import numpy as np

from pytest_ei.runtime.compute.token_subset import Ints
from pytest_ei.runtime.engine.wiring import Mask, Wiring

# After so many draws in a row that are not new, a pool counts as used up.
_MOST_MISSES = 2000


def rewired(
    wiring: Wiring, places: Ints, rng: np.random.Generator, alpha: float
) -> tuple[str, Iterator[Ints]]:
    """The narrowest pool that can decide, by name, and its other graphs, each once.

    A graph is the places of its edges, [edges, 2]. Each stands in for the same row of `places`.
    """
    senders, graph = wiring.senders, wiring.mask(places)
    used = wiring.used(graph)
    heads, own_heads = (
        [n for n in rows if senders[n].is_head] for rows in (range(len(senders)), used)
    )
    mlps, own_mlps = (
        [n for n in rows if not senders[n].is_head] for rows in (range(1, len(senders)), used)
    )
    layers = {n: list(rows) for n, rows in groupby(heads, lambda row: senders[row].layer)}

    def moved(nodes: Sequence[int], to: Sequence[int], *, turns_inputs: bool) -> Ints:
        rows, columns = np.arange(len(senders)), np.arange(len(wiring.receivers))
        for node, other in zip(nodes, to, strict=True):
            inputs = wiring.inputs[other]
            rows[node] = other
            columns[wiring.inputs[node]] = rng.permutation(inputs) if turns_inputs else inputs
        return np.column_stack([rows[places[:, 0]], columns[places[:, 1]]])

    def within_layers() -> Ints:
        by_layer = groupby(own_heads, lambda row: senders[row].layer)
        picks = (rng.choice(layers[n], len(list(own)), replace=False) for n, own in by_layer)
        return moved(own_heads, [int(row) for each in picks for row in each], turns_inputs=False)

    def anywhere() -> Ints:
        to = [*rng.permutation(heads)[: len(own_heads)]]
        to += sorted(rng.permutation(mlps)[: len(own_mlps)])
        return moved([*own_heads, *own_mlps], to, turns_inputs=True)

    name, near = (
        f"graphs of {len(places):,} edges, wired alike",
        _distinct(wiring, places, within_layers),
    )
    if len(first := list(islice(near, _enough(alpha)))) == _enough(alpha):
        return f"{name} among other heads of the same layers", chain(first, near)
    return f"{name} among any heads, inputs and MLPs", _distinct(wiring, places, anywhere)


def other_edges(
    wiring: Wiring, graph: Mask, rng: np.random.Generator, alpha: float
) -> tuple[str, Iterator[Ints]]:
    """The same for one edge of the graph: each edge that it lacks, as [1, 2]."""
    used, lacking = wiring.used(graph), wiring.everything & ~graph
    columns = [*chain.from_iterable(wiring.inputs[row] for row in used), -1]
    near = np.zeros_like(graph)
    near[np.ix_([0, *used], columns)] = True
    name = "other edges of the model"
    if (near & lacking).sum() >= _enough(alpha):
        name, lacking = "other edges among the graph's own nodes", near & lacking
    return name, iter(rng.permutation(np.argwhere(lacking))[:, None])


def _enough(alpha: float) -> int:
    return math.ceil(2 / alpha) - 1


def _distinct(wiring: Wiring, own: Ints, draw: Callable[[], Ints]) -> Iterator[Ints]:
    def key(places: Ints) -> bytes:
        return np.sort(places[:, 0] * len(wiring.receivers) + places[:, 1]).tobytes()

    seen, misses = {key(own)}, 0
    while misses < _MOST_MISSES:
        places, misses = draw(), misses + 1
        if wiring.everything[*places.T].all() and key(places) not in seen:
            seen.add(key(places))
            misses = 0
            yield places
