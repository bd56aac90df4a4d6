"""Settings that change how a run is carried out, and never its verdicts."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field

_QUIET_SECONDS = 10


class Progress:
    """Writes a plain line now and then, so that long work shows in a terminal and in a CI log."""

    def __init__(self, write: Callable[[str], None] | None = None) -> None:
        self.write = write
        self.task = self.step = ""
        self._last = self._began = time.monotonic()

    def begin(self, task: str) -> None:
        self.task, self.step, self._began = task, "measuring", time.monotonic()
        self()

    def __call__(self, step: str | None = None) -> None:
        self.step = step or self.step
        if self.write and time.monotonic() - self._last >= _QUIET_SECONDS:
            self._last = time.monotonic()
            self.write(f"  {self.task}: {self.step} ({self._last - self._began:.0f} s)")


@dataclass(frozen=True)
class Options:
    device: str | None = None
    batch_size: int | None = None
    progress: Progress = field(default_factory=Progress)
    cache: bool = False
    fast: bool = False  # a quick look, which is marked as such and settles nothing
