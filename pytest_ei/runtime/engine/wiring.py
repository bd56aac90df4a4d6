"""All the edges that a model has. A graph is a mask over them: [senders, receivers]."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from pytest_ei.runtime.subjects.language_model import LanguageModel
from pytest_ei.runtime.subjects.sublayers import QKV, is_parallel
from pytest_ei.spec.claims.graph import INPUT, LOGITS, Link, Node
from pytest_ei.stats.design import Floats

Mask = NDArray[np.bool_]
Place = tuple[int, int]  # of one edge in a mask


class Wiring:
    """Senders are the input, heads and MLPs. Receivers are each head's three inputs, MLPs, and
    the logits. Both are numbered in the model's order."""

    def __init__(self, heads: Iterable[int], parallel: Iterable[bool]) -> None:
        self.senders, self.receivers, reach = [INPUT], list[tuple[Node, str]](), list[int]()
        for layer, (count, is_beside) in enumerate(zip(heads, parallel, strict=True)):
            before, own = len(self.senders), [Node(layer, head) for head in range(count)]
            self.senders += [*own, Node(layer)]
            self.receivers += [*((node, x) for x in QKV for node in own), (Node(layer), "")]
            reach += [*[before] * 3 * count, before if is_beside else before + count]
        self.receivers.append((LOGITS, ""))
        self.reach = np.array([*reach, len(self.senders)])  # how many senders each one can hear
        self.row = {node: number for number, node in enumerate(self.senders)}
        self.column = {end: number for number, end in enumerate(self.receivers)}
        self.everything: Mask = np.arange(len(self.senders))[:, None] < self.reach
        # For each sender, the receivers that are its own inputs.
        self.inputs = [
            [self.column[node, x] for x in (*QKV, "") if (node, x) in self.column]
            for node in self.senders
        ]

    @classmethod
    def of(cls, subject: LanguageModel) -> Wiring:
        layers = subject.structure.layers
        return cls([x.heads for x in layers], [is_parallel(subject, n) for n in range(len(layers))])

    def places(self, link: Link) -> list[Place]:
        """Empty if the model has no such edge."""
        row = self.row.get(link.sender, len(self.senders))
        columns = (self.column.get((link.receiver, x)) for x in link.inputs or [""])
        return [(row, each) for each in columns if each is not None and row < self.reach[each]]

    def link(self, place: Place) -> Link:
        return Link(self.senders[place[0]], *self.receivers[place[1]])

    def mask(self, places: Iterable[Place]) -> Mask:
        mask = np.zeros_like(self.everything)
        mask[*np.array(list(places), dtype=int).reshape(-1, 2).T] = True
        return mask

    def used(self, graph: Mask) -> list[int]:
        """The heads and MLPs that an edge starts or ends at, by their rows."""
        sends, hears = graph.any(1), graph.any(0)
        return [n for n in range(1, len(sends)) if sends[n] or hears[self.inputs[n]].any()]

    def heard(self, graph: Mask) -> Mask:
        """Without the edges from which no path leads to the logits."""
        graph = graph.copy()
        for sender in reversed(range(len(self.senders))):
            if not graph[sender].any():
                graph[:, self.inputs[sender]] = False
        return graph

    def connected(self, graph: Mask) -> Mask:
        """Only the edges that lie on a path from the input to the logits."""
        graph = graph.copy()
        for sender in range(1, len(self.senders)):
            if not graph[:, self.inputs[sender]].any():
                graph[sender] = False
        return self.heard(graph)

    def greedily(self, scores: Floats) -> Iterator[Place]:
        """Each time, the largest edge into the logits or into a node that is heard so far."""
        waiting, heard = list[tuple[float, int, int]](), set[int]()

        def offer(columns: Iterable[int]) -> None:
            for column in columns:
                for row, score in enumerate(scores[: self.reach[column], column].tolist()):
                    heapq.heappush(waiting, (-abs(score), row, column))

        offer([len(self.receivers) - 1])
        while waiting:
            _, row, column = heapq.heappop(waiting)
            yield row, column
            if row not in heard:
                heard.add(row)
                offer(self.inputs[row])
