"""Clean activations, computed once. Those that were slow to compute are kept on disk."""

from __future__ import annotations

import time
from collections.abc import Sequence

import safetensors.torch
from torch import Tensor

from pytest_ei.cache.namespace import ACTIVATIONS
from pytest_ei.runtime.compute.tables import Table
from pytest_ei.runtime.engine.clean import read
from pytest_ei.runtime.inputs.batches import padded
from pytest_ei.runtime.inputs.tokens import Tokens
from pytest_ei.runtime.study import Study

# An entry pays if computing it takes far longer than keying, writing and reading it.
_LEAST_SECONDS = 0.5
_MOST_BYTES_A_SECOND = 10e6


def recalled(
    study: Study, sequences: tuple[Tokens, ...], wanted: Sequence[tuple[str, Sequence[Tokens]]]
) -> list[Table]:
    asked = sequences, *((site, tuple(at)) for site, at in wanted)

    def run() -> list[Table]:
        # Only the cache's own study has one: not a variant, nor a study that a test can reach.
        subject, namespace = study.subject, study.once(ACTIVATIONS, lambda: None)
        name = subject.name, str(subject.device), asked
        if namespace and (payload := namespace.get(name)):
            stored = safetensors.torch.load(payload)
            return [stored[str(index)].to(subject.device) for index in range(len(wanted))]
        start = time.perf_counter()
        places = [(site, padded(at, subject.device)) for site, at in wanted]
        seen = read(study.traces, sequences, places, study.options.batch_size)
        taken, held = time.perf_counter() - start, [x for x in seen if isinstance(x, Tensor)]
        # An entry is written and read whole, so what is too large for memory makes none.
        if namespace and len(held) == len(seen) and pays(taken, sum(x.nbytes for x in held)):
            tensors = {str(index): each.cpu().contiguous() for index, each in enumerate(held)}
            namespace.put(name, safetensors.torch.save(tensors))
        return seen

    return study.once(asked, run)


def pays(seconds: float, size: int) -> bool:
    return seconds >= _LEAST_SECONDS and size <= seconds * _MOST_BYTES_A_SECOND
