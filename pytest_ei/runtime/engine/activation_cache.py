"""Keeps on disk the clean activations that were slow to compute."""

from __future__ import annotations

import time

import safetensors.torch
from torch import Tensor

from pytest_ei.cache.namespace import CacheNamespace
from pytest_ei.runtime.compute.tables import Table
from pytest_ei.runtime.engine.clean import read
from pytest_ei.runtime.engine.trace import Traces
from pytest_ei.runtime.inputs.batches import padded
from pytest_ei.runtime.inputs.examples import Wanted, as_key
from pytest_ei.runtime.inputs.tokens import Tokens

# An entry pays if computing it takes far longer than keying, writing and reading it.
_LEAST_SECONDS = 0.5
_MOST_BYTES_A_SECOND = 10e6


def clean_activations(
    traces: Traces,
    sequences: tuple[Tokens, ...],
    wanted: Wanted,
    batch_size: int | None,
    namespace: CacheNamespace | None,
) -> list[Table]:
    subject = traces.subject
    name = subject.name, str(subject.device), sequences, as_key(wanted)
    if namespace and (payload := namespace.get(name)):
        stored = safetensors.torch.load(payload)
        return [stored[str(index)].to(subject.device) for index in range(len(wanted))]
    start = time.perf_counter()
    places = [(site, padded(at, subject.device)) for site, at in wanted]
    seen = read(traces, sequences, places, batch_size)
    taken, held = time.perf_counter() - start, [x for x in seen if isinstance(x, Tensor)]
    # An entry is written and read whole, so what is too large for memory makes none.
    if namespace and len(held) == len(seen) and pays(taken, sum(x.nbytes for x in held)):
        tensors = {str(index): each.cpu().contiguous() for index, each in enumerate(held)}
        namespace.put(name, safetensors.torch.save(tensors))
    return seen


def pays(seconds: float, size: int) -> bool:
    return seconds >= _LEAST_SECONDS and size <= seconds * _MOST_BYTES_A_SECOND
