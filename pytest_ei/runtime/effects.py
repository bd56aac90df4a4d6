"""Carries out an intervention, and the controls that match it."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pytest_ei.runtime.batches import ABSENT
from pytest_ei.runtime.controls import (
    Counterpart,
    draw_controls,
    pools_of,
    shares_its_units,
)
from pytest_ei.runtime.engine import Engine
from pytest_ei.runtime.moves import Move
from pytest_ei.runtime.parts import written_by
from pytest_ei.runtime.passes import Condition, Edit
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.spill import mapped
from pytest_ei.stats.design import Floats
from pytest_ei.stats.pools import Pools, count_sets

# A batch is half of what has been run, so that stopping early wastes at most a third.
_FIRST_CONTROLS, _CONTROLS_AT_ONCE = 20, (40, 128)
# In a prompt. Controls at many tokens each hold memory, and few of them fill the passes.
_POSITIONS_AT_ONCE = 1024


Router = Callable[[Sequence[Condition]], Sequence[Condition]]


class Trial(ABC):
    """The metric for each row, without (`baseline`) and with (`values`) an intervention.

    `moved` says whether it changed what is written to the residual stream, `reached` whether that
    came through to where the metric reads, and `comes_too_late` whether all its tokens lie after
    those. The controls that are real units come first, from `pools`.
    """

    baseline: Floats
    values: Floats
    moved = reached = True
    comes_too_late = False
    overlaps_random_edits = False
    pools: Pools = ()

    def __init__(self, setup: Setup, engine: Engine) -> None:
        self.setup, self.engine = setup, engine

    @cached_property
    def noise(self) -> float:
        return self.engine.noise()

    def real_among(self, draws: int) -> int:
        """How many of the first controls are real units; the rest are random edits."""
        return draws

    @abstractmethod
    def draw(self, count: int) -> Iterator[Condition]: ...

    def route(self, conditions: Sequence[Condition]) -> Sequence[Condition]:
        return conditions

    def controls(self, count: int) -> Iterator[Floats]:
        """Each control's metric per row. Run as they are read."""
        drawn, done, size = self.draw(count), 0, _FIRST_CONTROLS
        while batch := list(itertools.islice(drawn, size)):
            self.setup.progress(f"control {done + 1} of {count}")
            yield from self.engine.values(self.route(batch))
            done += len(batch)
            fitting = _POSITIONS_AT_ONCE // max((e.positions.shape[1] for e in batch[0]), default=1)
            size = max(_FIRST_CONTROLS, min(fitting, int(np.clip(done // 2, *_CONTROLS_AT_ONCE))))


class Comparison(Trial):
    """One condition against another, with `others(count)` as the controls of the second."""

    def __init__(
        self,
        setup: Setup,
        engine: Engine,
        conditions: tuple[Condition, Condition],
        others: Callable[[int], Iterable[Condition]],
        pools: Pools = (),
    ) -> None:
        super().__init__(setup, engine)
        self.others, self.pools = others, pools
        self.baseline, self.values = engine.values(conditions)

    def draw(self, count: int) -> Iterator[Condition]:
        return iter(self.others(count))


class Effect(Trial):
    """Moves on the target, against edits of the same size elsewhere."""

    def __init__(
        self, setup: Setup, engine: Engine, moves: Sequence[Move], router: Router | None = None
    ) -> None:
        super().__init__(setup, engine)
        self.moves, self.router = moves, router
        self.pools = pools_of([move.part for move in moves])
        self.overlaps_random_edits = any(shares_its_units(move.part) for move in moves)
        self._moved = torch.zeros((), dtype=torch.bool, device=engine.subject.device)
        edits = [move.edit() for move in moves]
        self._positions = [
            edit.positions.where(edit.positions <= engine.last_reads[:, None], ABSENT)
            for edit in edits
        ]
        self._sizes = [torch.zeros(each.shape, device=each.device) for each in self._positions]
        measuring = [self._measuring(number, edit) for number, edit in enumerate(edits)]
        self.baseline, self.values, self.reached = engine.compare(self.route([measuring])[0])
        self.moved = bool(self._moved)
        named = any(any(move.positions) for move in moves)
        self.comes_too_late = named and not any((each >= 0).any() for each in self._positions)

    def real_among(self, draws: int) -> int:
        return min(draws, count_sets(self.pools))

    def draw(self, count: int) -> Iterator[Condition]:
        return draw_controls(self._counterparts, count, self.setup.seed)

    def route(self, conditions: Sequence[Condition]) -> Sequence[Condition]:
        return self.router(conditions) if self.router else conditions

    def _measuring(self, number: int, edit: Edit) -> Edit:
        """The move's edit, which also notes its own size as it is made."""
        part, positions, sizes = (
            self.moves[number].part,
            self._positions[number],
            self._sizes[number],
        )
        if part.is_sparse and len(self.moves) == 1:  # nothing before it can wake a silent token
            moving = mapped(self._counterparts[0].wanted, lambda x, _: part.coordinates(x).any(-1))
            positions = positions.where(moving[:], ABSENT)

        def change(x: Tensor, prompts: Tensor) -> Tensor:
            delta, present = edit.change(x, prompts), positions[prompts] >= 0
            size = written_by(part.subject, part.site, delta).norm(dim=-1)
            sizes[prompts] = size.where(present, 0)
            rounding = delta.norm(dim=-1) <= part.subject.resolution * x.norm(dim=-1)
            self._moved |= (present & ~rounding & (size != 0)).any()
            return delta

        return Edit(edit.site, positions, change)

    @cached_property
    def _counterparts(self) -> list[Counterpart]:
        prompts, found = self.engine.readout.prompts, []
        seen = self.setup.tables(prompts, [(move.part.site, move.positions) for move in self.moves])
        for move, positions, sizes, clean in zip(
            self.moves, self._positions, self._sizes, seen, strict=True
        ):
            keys = [(prompt.tokens, at) for prompt, at in zip(prompts, move.positions, strict=True)]
            order = sorted(range(len(keys)), key=keys.__getitem__)
            wanted = mapped(clean, move.on_site)
            found.append(Counterpart(move.part, positions, sizes, wanted, clean, order))
        return found
