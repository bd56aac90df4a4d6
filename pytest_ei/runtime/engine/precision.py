"""How much of a metric's value may be rounding."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from pytest_ei.runtime.compute.devices import sent
from pytest_ei.runtime.compute.rounding import widened_in_turn
from pytest_ei.runtime.engine.passes import PartialPass
from pytest_ei.runtime.inputs.batches import at_positions
from pytest_ei.runtime.subjects.language_model import Subject

if TYPE_CHECKING:
    from pytest_ei.runtime.engine.evaluation import Engine

# Measured between batch shapes: the final state moves by some tens of float32 steps.
_FLOAT32_JITTER = 32 * torch.finfo(torch.float32).eps


@torch.no_grad()
def noise_of(engine: Engine) -> float:
    """The mean gap to float32 for a half-precision model, and otherwise float32's own jitter."""
    subject = engine.subject

    def jittered(_window: PartialPass, final: Tensor) -> Tensor:
        pattern = torch.randn(final.shape[-1], generator=torch.Generator().manual_seed(0))
        return final * (1 + _FLOAT32_JITTER * sent(pattern, final.device))

    def exact(window: PartialPass, _final: Tensor) -> Tensor:
        seen: list[Tensor] = []
        with in_float32(subject):
            subject.run(window.chunk.ids, [(subject.final, seen.append)])
        return at_positions(seen[0], window.send(window.reads))

    (one,) = engine.values([()])
    two = engine.values_from(jittered if subject.dtype == torch.float32 else exact)
    gaps = np.abs(one[np.isfinite(one)] - two[np.isfinite(one)])
    return float(gaps.mean()) if len(gaps) else 0.0


@contextmanager
def in_float32(subject: Subject) -> Iterator[None]:
    if (own := subject.dtype) == torch.float32:
        yield
        return
    subject.dtype = torch.float32
    try:
        with widened_in_turn(subject.network, subject.blocks):
            yield
    finally:
        subject.dtype = own
