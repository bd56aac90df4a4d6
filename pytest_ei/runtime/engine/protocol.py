"""What every engine can do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

from pytest_ei.runtime.engine.passes import Condition
from pytest_ei.runtime.engine.readouts import Readout
from pytest_ei.runtime.inputs.tokens import Prompt
from pytest_ei.stats.design import Floats


class Engine(Protocol):
    """Gives a metric on a fixed set of prompts, under any number of conditions."""

    @property
    def prompts(self) -> Sequence[Prompt]: ...

    @property
    def readout(self) -> Readout | None:
        """How the metric is read from logits, if it is."""

    @property
    def last_reads(self) -> Tensor:
        """For each prompt, the last position that the metric reads."""

    @property
    def slowed(self) -> str | None:
        """What it does in place of its fastest way, if that does not hold here."""

    def values(self, conditions: Sequence[Condition]) -> Floats:
        """The metric for each condition and row."""

    def compare(self, condition: Condition) -> tuple[Floats, Floats, bool]:
        """The metric without and with the edits, and whether they reach what it reads."""

    def noise(self) -> float:
        """How much of the metric's value may be rounding."""
