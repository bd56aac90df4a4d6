"""Clean activations, computed once."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor

from pytest_ei.runtime.batches import padded, read
from pytest_ei.runtime.study import Study
from pytest_ei.runtime.tokens import Tokens


def recalled(
    study: Study, sequences: tuple[Tokens, ...], wanted: Sequence[tuple[str, Sequence[Tokens]]]
) -> list[Tensor]:
    def run() -> list[Tensor]:
        places = [(site, padded(at, study.subject.device)) for site, at in wanted]
        return read(study.subject, sequences, places, study.options.batch_size)

    return study.once((sequences, *((site, tuple(at)) for site, at in wanted)), run)
