"""What stands around the model when the subject is a configured system."""

from __future__ import annotations

import re
from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from pytest_ei.files.functions import Function
from pytest_ei.frozen import Frozen, Share, Text

CONTEXT_PARTS = ("prompt", "retrieval")
OUTPUT_PARTS = ("policy", "filter")


class Behaviour(Frozen):
    """What the system does: its final text `matches` a pattern, or a `judge` accepts it."""

    matches: re.Pattern[str] | None = None
    judge: Function | None = None  # (text, row) -> bool
    at_least: Share = 0.5
    tokens: PositiveInt = 16

    @model_validator(mode="after")
    def _one_test(self) -> Self:
        if (self.matches is None) == (self.judge is None):
            raise ValueError("give exactly one of `matches` and `judge`")
        return self


class System(Frozen):
    """The parts around the model. Gate 2 takes each away, to see whose the behaviour is."""

    prompt: Text | None = None
    retrieval: Function | None = None  # (row) -> text, put before the row's prompt
    policy: Function | None = None  # (proposal, row) -> text
    filter: Function | None = None  # (text, row) -> text
    chat: bool = False
    behaviour: Behaviour | None = None
    about: Literal["model", "system"] = "model"

    @property
    def parts(self) -> list[str]:
        return [name for name in (*CONTEXT_PARTS, *OUTPUT_PARTS) if getattr(self, name) is not None]
