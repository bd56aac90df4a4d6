"""Carries out an intervention, and the controls that match it."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from pytest_ei.runtime.controls import Control, Counterpart, draw_controls, pools_of
from pytest_ei.runtime.engine import Engine
from pytest_ei.runtime.moves import Move
from pytest_ei.runtime.parts import written_by
from pytest_ei.runtime.passes import Condition, Edit
from pytest_ei.runtime.setup import Setup
from pytest_ei.stats.design import Floats

_CONTROLS_AT_ONCE = 40
_FIRST_CONTROLS = 20


Router = Callable[[Sequence[Condition]], Sequence[Condition]]


class Trial(ABC):
    """The metric for each row, without (`baseline`) and with (`values`) an intervention.

    `moved` says whether it changed what is written to the residual stream, `reached` whether that
    came through to where the metric reads, and `comes_too_late` whether all its tokens lie after
    those. `pools` has, for each draw of units in a control, how many it takes and from how many.
    """

    baseline: Floats
    values: Floats
    moved = reached = True
    comes_too_late = False
    pools: Sequence[tuple[int, int]] = ()

    def __init__(self, setup: Setup, engine: Engine) -> None:
        self.setup, self.engine = setup, engine

    @cached_property
    def noise(self) -> float:
        return self.engine.noise()

    @abstractmethod
    def draw(self, count: int) -> Iterator[Control]: ...

    def route(self, conditions: Sequence[Condition]) -> Sequence[Condition]:
        return conditions

    def controls(self, count: int) -> Iterator[tuple[Floats, bool]]:
        """Each control's metric per row, and whether it is real units. Run as they are read."""
        drawn, done = self.draw(count), 0
        while batch := list(
            itertools.islice(drawn, _CONTROLS_AT_ONCE if done else _FIRST_CONTROLS)
        ):
            self.setup.progress(f"control {done + 1} of {count}")
            values = self.engine.values(self.route([control.edits for control in batch]))
            yield from zip(values, (control.is_real for control in batch), strict=True)
            done += len(batch)


class Comparison(Trial):
    """One condition against another, with `others(count)` as the controls of the second."""

    def __init__(
        self,
        setup: Setup,
        engine: Engine,
        conditions: tuple[Condition, Condition],
        others: Callable[[int], Iterable[Condition]],
        pools: Sequence[tuple[list[int], int]] = (),
    ) -> None:
        super().__init__(setup, engine)
        self.others, self.pools = others, [(size, len(pool)) for pool, size in pools]
        self.baseline, self.values = engine.values(conditions)

    def draw(self, count: int) -> Iterator[Control]:
        return (Control(each, is_real=True) for each in self.others(count))


class Effect(Trial):
    """Moves on the target, against edits of the same size elsewhere."""

    def __init__(
        self, setup: Setup, engine: Engine, moves: Sequence[Move], router: Router | None = None
    ) -> None:
        super().__init__(setup, engine)
        self.moves, self.router = moves, router
        self.pools = [(size, len(pool)) for pool, size in pools_of([move.part for move in moves])]
        self._moved = torch.zeros((), dtype=torch.bool, device=engine.subject.device)
        self._sizes: list[Tensor] = []
        self._edits = [self._measuring(move) for move in moves]
        self.baseline, self.values, self.reached = engine.compare(self.route([self._edits])[0])
        self.moved = bool(self._moved)
        named = any(any(move.positions) for move in moves)
        self.comes_too_late = named and not any((e.positions >= 0).any() for e in self._edits)

    def draw(self, count: int) -> Iterator[Control]:
        return draw_controls(self._counterparts(), count, self.setup.seed)

    def route(self, conditions: Sequence[Condition]) -> Sequence[Condition]:
        return self.router(conditions) if self.router else conditions

    def _measuring(self, move: Move) -> Edit:
        """The move's edit, which also notes its own size as it is made."""
        edit, part = move.edit(), move.part
        positions = edit.positions.where(edit.positions <= self.engine.last_reads[:, None], -1)
        self._sizes.append(sizes := torch.zeros(positions.shape, device=positions.device))

        def change(x: Tensor, prompts: Tensor) -> Tensor:
            delta, present = edit.change(x, prompts), positions[prompts] >= 0
            size = written_by(part.subject, part.site, delta).norm(dim=-1)
            sizes[prompts] = size.where(present, 0)
            rounding = delta.norm(dim=-1) <= part.subject.resolution * x.norm(dim=-1)
            self._moved |= (present & ~rounding & (size != 0)).any()
            return delta

        return Edit(edit.site, positions, change)

    def _counterparts(self) -> list[Counterpart]:
        prompts, found = self.engine.readout.prompts, []
        everyone = torch.arange(len(prompts), device=self.engine.subject.device)
        seen = self.setup.read(prompts, [(move.part.site, move.positions) for move in self.moves])
        for move, edit, sizes, clean in zip(
            self.moves, self._edits, self._sizes, seen, strict=True
        ):
            keys = [(prompt.tokens, at) for prompt, at in zip(prompts, move.positions, strict=True)]
            order = sorted(range(len(keys)), key=keys.__getitem__)
            sample = clean[order][edit.positions[order] >= 0]
            found.append(
                Counterpart(
                    move.part,
                    edit.positions,
                    sizes,
                    move.wanted(move.part.view(clean), everyone),
                    sample,
                )
            )
        return found
