"""Runs a graph alone: every edge outside it carries what the ablation gives its sender."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import batched, chain, cycle, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pytest_ei import stats
from pytest_ei.errors import Unknown
from pytest_ei.runtime.compute.devices import sent
from pytest_ei.runtime.compute.token_subset import Ints
from pytest_ei.runtime.engine.backgrounds import EMBEDDING, Backgrounds, Outputs
from pytest_ei.runtime.engine.edge_engine import EdgeEngine
from pytest_ei.runtime.engine.protocol import Engine
from pytest_ei.runtime.engine.readouts import Readout
from pytest_ei.runtime.engine.wiring import Mask, Place, Wiring
from pytest_ei.runtime.inputs.batches import Chunk, on_host
from pytest_ei.runtime.inputs.branches import in_branch
from pytest_ei.runtime.interventions.controls import Control, Controls
from pytest_ei.runtime.interventions.effects import Trial
from pytest_ei.runtime.interventions.isolation import position_means
from pytest_ei.runtime.interventions.random_graphs import other_edges, rewired
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.subjects.sublayers import Sublayers
from pytest_ei.spec.claims.metric import metric_of
from pytest_ei.spec.site import Hook, Site
from pytest_ei.stats.design import Floats
from pytest_ei.stats.phrases import percent
from pytest_ei.verdict import Status

_GRAPHS_AT_ONCE = 20


@dataclass(frozen=True, eq=False)
class FoundGraph:
    """A target's edges in one model: the first `size` of a ranking."""

    wiring: Wiring
    ranking: Sequence[Sequence[Place]]  # an edge that names no input of its head has three places
    size: int
    scores: Floats | None = None  # without them, the ranking's order means nothing
    is_pruned: bool = False  # of the edges that lie on no path from the input to the logits

    @cached_property
    def mask(self) -> Mask:
        return self.of_size(self.size)

    def of_size(self, size: int) -> Mask:
        mask = self.wiring.mask(chain.from_iterable(self.ranking[:size]))
        return self.wiring.connected(mask) if self.is_pruned else mask


def backgrounds_of(setup: Setup, engine: Engine, ablation: str) -> Backgrounds:
    """`engine` is the set-up's own, for whole passes."""
    subject = setup.language_model
    if setup.where != "all":
        raise Unknown(
            f"a graph's edges act at every token, and cannot be run at `{setup.where}`",
            "remove `at`; under `across`, vary `bos`",
        )
    if metric_of(setup.measure).is_generated or (readout := engine.readout) is None:
        raise Unknown(
            "a graph cannot generate text", "use a metric of logits, such as `logit_diff`"
        )
    sublayers = setup.study.once("sublayers", partial(Sublayers, subject))
    if ablation == "resample":
        _ = setup.places(at="all").differing  # refuses pairs of unequal length
        return Backgrounds(sublayers, readout, setup.counterfactuals)

    def zeros(chunk: Chunk, site: Site) -> Tensor:
        return torch.zeros(chunk.ids.numel(), subject.width(site), device=subject.device)

    return Backgrounds(sublayers, readout, zeros if ablation == "zero" else _means(setup, readout))


def _means(setup: Setup, readout: Readout) -> Outputs:
    layers, hooks = range(setup.language_model.n_layers), (Hook.HEADS, Hook.MLP_OUT)
    sites = [EMBEDDING, *(Site.at(layer, hook) for layer in layers for hook in hooks)]
    at = [(0, *each) for each in setup.places(at="all").edited]
    means, group = position_means(setup, sites, at)
    positions = in_branch(on_host(at)[readout.owners], readout.branches)
    width = max(int(positions.max()) + 1, *map(len, readout.sequences))
    group_of = np.zeros((len(positions), width), dtype=np.int64)
    row, slot = np.nonzero(positions >= 0)
    group_of[row, positions[row, slot]] = group[readout.owners[row], slot]

    def outputs(chunk: Chunk, site: Site) -> Tensor:
        groups = group_of[chunk.rows, : chunk.ids.shape[1]].ravel()
        return means[sites.index(site)][sent(groups, chunk.ids.device)]

    return outputs


class Wire(NamedTuple):
    """One edge of a graph. Those with the same `node` are taken out together."""

    node: str
    place: Place
    has_peers: bool = True


class GraphIsolation:
    """Makes the graphs that leave only some of a graph's edges, or all the model's but some.

    Its pieces go by their sender, or with `by_edge` each by its own name.
    """

    def __init__(
        self, setup: Setup, graph: FoundGraph, whole: Engine, kind: str, *, by_edge: bool = False
    ) -> None:
        self.setup, self.graph, self.wiring, self.by_edge = setup, graph, graph.wiring, by_edge
        options, backgrounds = setup.study.options, backgrounds_of(setup, whole, kind)
        self.engine = EdgeEngine(self.wiring, backgrounds, options.batch_size, options.progress)
        self.pieces = []
        listed = {place: entry for entry in graph.ranking[: graph.size] for place in entry}
        for row, column in np.argwhere(graph.mask).tolist():
            # An edge that names no input of its head is one edge, in three places.
            links = list(map(self.wiring.link, listed[row, column]))
            link = links[0]._replace(inputs="".join(each.inputs for each in links))
            self.pieces.append(Wire(str(link if by_edge else link.sender), (row, column)))

    def require_reading(self, bar: float) -> None:
        """Zeros and means wreck an empty graph, which a mere prior over words then far outdoes."""
        if self.engine.backgrounds.is_a_pass:
            return
        blind, design = self.graph.mask.copy(), self.setup.design
        blind[0] = False
        own, floor, whole = self.engine.values([self.graph.mask, blind, self.wiring.everything])
        share = stats.ratio(own - floor, whole - floor, design)
        if stats.exceeds(share, bar, self.setup.levels) is not Status.PASS:
            raise Unknown(
                "the graph is not shown to get this from the prompt: beside itself with the "
                f"input's edges cut, it keeps {percent(share, self.setup.levels)}",
                "test it `with: resample`",
            )

    def only(self, kept: Collection[Wire]) -> Mask:
        return self.wiring.mask(each.place for each in kept)

    def without(self, removed: Collection[Wire]) -> Mask:
        return self.wiring.everything & ~self.only(removed)

    def random_like(self, like: Sequence[Wire]) -> tuple[str, Iterator[list[Wire]]]:
        """The name of a pool, and its other sets. `like` is the graph, or `by_edge` one edge."""
        rng, alpha = np.random.default_rng(self.setup.seed), self.setup.claim.alpha
        if self.by_edge:
            name, edges = other_edges(self.wiring, self.graph.mask, rng, alpha)
            draws: Iterator[Ints] = (self._as_wide_as(like, each) for each in edges)
        else:
            name, draws = rewired(self.wiring, np.array([x.place for x in like]), rng, alpha)
        return name, (
            [Wire(own.node, (r, c)) for own, (r, c) in zip(cycle(like), places.tolist())]
            for places in draws
        )

    def _as_wide_as(self, like: Sequence[Wire], edge: Ints) -> Ints:
        """For an edge into several inputs of a head, a stand-in goes into all of its own."""
        link = self.wiring.link(tuple(edge[0]))
        if len(like) == 1 or not link.receiver.is_head:
            return edge
        return np.array(self.wiring.places(link._replace(inputs="qkv")))


@dataclass(frozen=True, kw_only=True)
class _RandomGraph(Control):
    mask: Mask


class GraphTrial(Trial):
    """The graph alone against an empty one. `engine` gives the whole model's values and noise."""

    def __init__(self, setup: Setup, graph: FoundGraph, engine: Engine, ablation: str) -> None:
        super().__init__(setup, engine)
        self.alone = GraphIsolation(setup, graph, engine, ablation)
        setup.progress(f"running the graph, with {ablation}")
        self.baseline, self.values = self.alone.engine.values([self.alone.only([]), graph.mask])

    def controls(self) -> Controls:
        pool, draws = self.alone.random_like(self.alone.pieces)
        return Controls(pool, (_RandomGraph((), mask=self.alone.only(each)) for each in draws))

    def run(
        self, controls: Iterable[Control], count: int, pause_at: int = 0
    ) -> Iterator[tuple[Control, Floats]]:
        graphs = (each for each in islice(controls, count) if isinstance(each, _RandomGraph))
        for number, batch in enumerate(batched(graphs, _GRAPHS_AT_ONCE)):
            self.setup.progress(f"random graph {number * _GRAPHS_AT_ONCE + 1} of up to {count}")
            yield from zip(batch, self.alone.engine.values([x.mask for x in batch]), strict=True)
