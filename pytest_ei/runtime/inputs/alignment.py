"""Which token of a counterfactual stands for a token of its prompt, by the fewest edits."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

import numpy as np

from pytest_ei.runtime.compute.token_subset import Ints
from pytest_ei.runtime.inputs.tokens import Tokens


class Alignment:
    def __init__(self, own: Tokens, other: Tokens) -> None:
        self.own, self.other = own, other
        self.head = shared_beginning(own, other)
        self.tail = shared_beginning(own[self.head :][::-1], other[self.head :][::-1])

    def of(self, position: int) -> int | None:
        """Its place in the counterfactual, or None if it has none or might have several."""
        if position < self.head:
            return position
        if position >= len(self.own) - self.tail:
            return position + len(self.other) - len(self.own)
        places = self._places(position)
        before, after = self._costs
        row = position - self.head
        may_be_deleted = (before[row] + 1 + after[row + 1] == before[-1, -1]).any()
        return places[0] if len(places) == 1 and not may_be_deleted else None

    def stays(self, position: int) -> bool:
        """In texts of one length: whether tokens were only exchanged there, and not shifted."""
        if self.own[position] == self.other[position] or self._only_exchanges:
            return True
        return position in self._places(position)

    @cached_property
    def _only_exchanges(self) -> bool:
        """Each new token takes an edit, so with no other differences no shift could be shorter."""
        differences = sum(a != b for a, b in zip(self.own, self.other, strict=True))
        return differences == (Counter(self.other) - Counter(self.own)).total()

    def _places(self, position: int) -> list[int]:
        """Those that it takes in some shortest series of edits."""
        (before, after), row = self._costs, position - self.head
        through = before[row, :-1] + self._differences[row] + after[row + 1, 1:]
        return (np.flatnonzero(through == before[-1, -1]) + self.head).tolist()

    @cached_property
    def _differences(self) -> Ints:
        own, other = (each[self.head : len(each) - self.tail] for each in (self.own, self.other))
        return np.not_equal.outer(own, other).astype(np.int64)

    @cached_property
    def _costs(self) -> tuple[Ints, Ints]:
        """The edit distances between all beginnings of the two, and between all endings."""
        return _distances(self._differences), np.flip(_distances(np.flip(self._differences)))


def shared_beginning(one: Tokens, other: Tokens) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def _distances(differences: Ints) -> Ints:
    steps = np.arange(differences.shape[1] + 1)
    rows = [steps]
    for differs in differences:
        above = rows[-1]
        row = above + 1
        row[1:] = np.minimum(row[1:], above[:-1] + differs)
        rows.append(np.minimum.accumulate(row - steps) + steps)  # with insertions
    return np.stack(rows)
