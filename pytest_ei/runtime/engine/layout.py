"""Lays out the tokens that must be recomputed, so that passes are full and hold little padding.

A *copy* is one row's tokens under one condition, from the first that an edit touches to the last
that is read. A *lane* is one row of a pass. It holds copies of one row end to end, and the
attention mask lets each see itself and the clean tokens before it. So the keys and values of those
are held once for a lane, however many controls it has.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pytest_ei.runtime.compute.token_subset import Ints

# Attention among the copies in a lane is masked but still computed, so lanes are kept short.
_LANE_TOKENS = 8, 64
# A pass may hold this many times as many keys as new tokens.
_KEYS_A_TOKEN = 4
# With fewer tokens than this, a pass is spent on reading the weights, and padding is free.
_FEW_TOKENS = 192
_LEAST_FILL = 0.8


@dataclass(frozen=True)
class Layout:
    """One pass. `rows` has each lane's row; the other arrays describe copies, by condition."""

    rows: Ints
    width: int
    condition: Ints
    row: Ints
    start: Ints
    stop: Ints
    base: Ints  # the place of its first token among all of the pass's

    @property
    def prefix(self) -> int:
        return int(self.start.max())

    def by_condition(self) -> Iterator[tuple[int, slice]]:
        numbers, firsts, counts = np.unique(self.condition, return_index=True, return_counts=True)
        return zip(numbers.tolist(), map(slice, firsts, firsts + counts), strict=True)

    def places(self, positions: Ints, copies: slice = slice(None)) -> Ints:
        """For [copies, P] positions in their rows, the places in the pass; -1 if not in it."""
        start, stop, base = (each[copies, None] for each in (self.start, self.stop, self.base))
        return np.where((start <= positions) & (positions < stop), base + positions - start, -1)

    @cached_property
    def copy_of(self) -> Ints:
        """[lanes, width]: each token's copy. Padding continues the last one in its lane."""
        order = np.argsort(self.base)
        everywhere = np.arange(len(self.rows) * self.width).reshape(-1, self.width)
        return order[np.searchsorted(self.base[order], everywhere, side="right") - 1]

    @cached_property
    def positions(self) -> Ints:
        """[lanes, width]: each token's position in its row. Padding repeats the last."""
        copy = self.copy_of
        within = np.arange(copy.size).reshape(copy.shape) - self.base[copy]
        return np.minimum(self.start[copy] + within, self.stop[copy] - 1)

    def unpadded(self) -> Ints:
        """For each token its own place, and for padding that of the token which it repeats."""
        return self.base[self.copy_of] + self.positions - self.start[self.copy_of]

    def unedited(self) -> Ints:
        """For each token, the first place that holds the same token of the same row."""
        keys = (self.rows[:, None] * self.stop.max() + self.positions).ravel()
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        return firsts[which].reshape(-1, self.width)


def whole_rows(conditions: int, stop: Ints) -> Iterator[Layout]:
    """A pass for each condition, with every token of every row."""
    rows, width, zeros = np.arange(len(stop)), int(stop.max()), np.zeros_like(stop)
    for number in range(conditions):
        yield Layout(rows, width, zeros + number, rows, zeros, stop, rows * width)


def packed(start: Ints, stop: Ints, tokens: int, reach: int) -> Iterator[Layout]:
    """`start` is [conditions, rows], and equals `stop` where there is nothing to recompute.

    Some models apply their window, or size their mask, by place in the lane. So the prefix and a
    lane together stay within `reach`.
    """
    length = stop - start
    row, condition = np.nonzero(length.T)
    if not len(row):
        return
    prefix, total = np.where(length > 0, start, 0).max(0), length.sum(0).clip(1)
    room = (reach - prefix - length.max(0) + 1).clip(1, np.clip(tokens, *_LANE_TOKENS))
    room = _divided(total, _divided(total, room))
    before = (length.cumsum(0) - length)[condition, row]
    turn = before // room[row]
    _, opening, lane = np.unique(row * total.max() + turn, return_index=True, return_inverse=True)
    offset, rows = before - before[opening][lane], row[opening]
    widths = np.add.reduceat(length[condition, row], opening)
    order = np.lexsort((rows, turn[opening], -widths))
    for lanes in _batches(order, widths, prefix[rows], tokens, reach):
        width, place = int(widths[lanes[0]]), np.full(len(rows), -1)
        place[lanes] = np.arange(len(lanes))
        here = np.flatnonzero(place[lane] >= 0)
        here = here[np.argsort(condition[here], kind="stable")]
        c, r, base = condition[here], row[here], place[lane[here]] * width + offset[here]
        yield Layout(rows[lanes], width, c, r, start[c, r], stop[r], base)


def _batches(
    order: Ints, widths: Ints, prefixes: Ints, tokens: int, reach: int
) -> Iterator[list[int]]:
    """The lanes, widest first, in passes of about equal size."""
    total = np.asarray(widths.sum())
    even = _divided(total, _divided(total, tokens))
    lanes: list[int] = []
    prefix = 0
    for lane in order.tolist():
        if lanes:
            width, prefix = widths[lanes[0]], max(prefix, prefixes[lane])
            size, keys = len(lanes) * width, (len(lanes) + 1) * (prefix + width)
            is_full = size >= even or keys > _KEYS_A_TOKEN * tokens or prefix + width > reach
            if is_full or (size >= _FEW_TOKENS and widths[lane] < _LEAST_FILL * width):
                yield lanes
                lanes = []
        prefix = prefix if lanes else prefixes[lane]
        lanes.append(lane)
    yield lanes


def _divided(amount: Ints, by: Ints | int) -> Ints:
    return -(-amount // by)
