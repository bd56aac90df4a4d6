"""Runs exactly the edges of a graph, and computes no node outside it.

A receiver hears the background's stream, plus how far each of its senders is from the background.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from pytest_ei.runtime.compute.devices import room_to_keep, sent
from pytest_ei.runtime.engine.backgrounds import Background, Backgrounds, totals
from pytest_ei.runtime.engine.wiring import Mask, Wiring
from pytest_ei.runtime.inputs.batches import Chunk
from pytest_ei.runtime.subjects.sublayers import QKV, Block
from pytest_ei.spec.claims.graph import LOGITS, Node
from pytest_ei.spec.site import Hook
from pytest_ei.stats.design import Floats

_KEPT_ON_A_CPU = 768 << 20


class EdgeEngine:
    """A metric on fixed prompts, under any number of graphs."""

    def __init__(
        self,
        wiring: Wiring,
        backgrounds: Backgrounds,
        batch_size: int | None = None,
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        self.wiring, self.backgrounds, self.batch_size = wiring, backgrounds, batch_size
        self.tick, self.subject = tick, backgrounds.sublayers.subject
        self._kept: dict[tuple[int, ...], Background] = {}
        self._room = room_to_keep(self.subject.device, _KEPT_ON_A_CPU)

    @torch.no_grad()
    def values(self, graphs: Sequence[Mask]) -> Floats:
        """The metric for each graph and row."""
        if not graphs:
            return np.empty((0, 0))
        sublayers, readout = self.backgrounds.sublayers, self.backgrounds.readout
        wiring = self.wiring
        pruned = wiring.connected if self.backgrounds.is_a_pass else wiring.heard
        plans = [_Plan(wiring, pruned(graph)) for graph in graphs]

        def work() -> Tensor:
            terms: dict[int, Tensor] = {}
            for chunk in self.backgrounds.chunks(self.batch_size):
                background = self._background(chunk)
                for number, plan in enumerate(plans):
                    final = sublayers.final(_Pass(plan, background).run(sublayers.blocks))
                    terms[number] = terms.get(number, 0) + totals(readout, final, background)
                    self.tick()
            return readout.combine(torch.stack(list(terms.values())))

        return self.subject.budget.fitting(work, self._release).double().cpu().numpy()

    def _background(self, chunk: Chunk) -> Background:
        if (key := tuple(chunk.rows.tolist())) in self._kept:
            return self._kept[key]
        background = self.backgrounds.of(chunk)
        if background.nbytes <= self._room:
            self._kept[key], self._room = background, self._room - background.nbytes
        return background

    def _release(self) -> None:
        self._kept, self._room = {}, 0


class _Plan:
    """Which nodes a graph needs, and whether at all tokens or only where the metric reads."""

    def __init__(self, wiring: Wiring, graph: Mask) -> None:
        rows = [0, *(1 + np.flatnonzero(graph[1:].any(1))).tolist()]
        self.column, self.graph = wiring.column, graph[rows]
        self.slot = {wiring.senders[row]: slot for slot, row in enumerate(rows)}
        # Only keys and values carry anything from one token to another.
        spreads = np.array([letter in ("k", "v") for _, letter in wiring.receivers])
        self.everywhere = set[Node]()
        for row in reversed(rows):
            if spreads[graph[row]].any():
                spreads[wiring.inputs[row]] = True
                self.everywhere.add(wiring.senders[row])


class _Pass:
    """One graph on one chunk."""

    def __init__(self, plan: _Plan, background: Background) -> None:
        self.plan, self.background = plan, background
        # How far each node's output is from the background: [nodes, live tokens, width].
        self.changes = background.embedding.new_zeros((len(plan.slot), *background.embedding.shape))
        self.changes[0] = background.embedding - background.layers[0][Hook.RESID_PRE]

    def run(self, blocks: Sequence[Block]) -> Tensor:
        """The stream that the logits hear, at each read."""
        for layer, (block, seen) in enumerate(zip(blocks, self.background.layers, strict=True)):
            if heads := [x for x in self.plan.slot if x.layer == layer and x.is_head]:
                self._run_heads(block, heads)
            if (node := Node(layer)) in self.plan.slot:
                count = self._tokens(node)
                (stream,) = self._heard([node], "", seen[Hook.MLP_IN][:count])
                change = block.mlp(stream) - seen[Hook.MLP_OUT][:count]
                self.changes[self.plan.slot[node], :count] = change
        return self._heard([LOGITS], "", self.background.last[: self.background.reads])[0]

    def _run_heads(self, block: Block, nodes: list[Node]) -> None:
        plan, background, layer = self.plan, self.background, nodes[0].layer
        seen, heads, inputs = background.layers[layer], [node.head for node in nodes], []
        for letter in QKV:
            x = block.by_head(letter, seen[letter], heads)
            if fed := [node for node in nodes if plan.graph[:, plan.column[node, letter]].any()]:
                count = max(map(self._tokens, fed)) if letter == "q" else len(background.live)
                streams = self._heard(fed, letter, seen[Hook.RESID_PRE][:count])
                for node, normed in zip(fed, block.normed(streams), strict=True):
                    projected = block.projected(letter, normed, node.head)
                    x[background.live[:count], nodes.index(node)] = projected
            inputs.append(x.unflatten(0, background.shape))
        z = block.attend(heads, inputs, background.calls[layer]).flatten(0, 1)[background.live]
        z -= seen[Hook.HEADS].unflatten(-1, (block.heads, -1))[:, heads]
        for place, node in enumerate(nodes):
            count = self._tokens(node)
            self.changes[plan.slot[node], :count] = block.written(node.head, z[:count, place])

    def _heard(self, nodes: Sequence[Node], letter: str, stream: Tensor) -> Tensor:
        """[nodes, tokens, width], at as many of the live tokens as `stream` has."""
        edges = self.plan.graph[:, [self.plan.column[node, letter] for node in nodes]]
        used = np.flatnonzero(edges.any(1))
        senders = slice(used[0], used[-1] + 1) if len(used) else slice(0)
        weights = sent(edges[senders].T.astype(np.float32), stream.device)
        changes = self.changes[senders, : len(stream)].flatten(1)
        return torch.addmm(stream.flatten(), weights, changes).unflatten(1, stream.shape)

    def _tokens(self, node: Node) -> int:
        return len(self.background.live) if node in self.plan.everywhere else self.background.reads
