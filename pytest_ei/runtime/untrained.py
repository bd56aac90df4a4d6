"""Untrained copies of the subject, read on the same items and at the same tokens."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from pytest_ei.runtime.batches import padded, read
from pytest_ei.runtime.kinship import require_another
from pytest_ei.runtime.latents import LatentUnits
from pytest_ei.runtime.loading import untrained_copy
from pytest_ei.runtime.parts import Part, Span, Whole
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.runtime.subject import Subject


@dataclass(frozen=True)
class Untrained:
    subject: Subject
    study: Study | None = None  # of an activation source, which reads rows and not tokens

    def counterparts(self, parts: Sequence[Part]) -> list[Part]:
        """A direction or latent means nothing there, so the copy is given the whole site."""
        return [
            Whole(self.subject, part.site, at=part.at)
            if isinstance(part, Span | LatentUnits)
            else replace(part, subject=self.subject)
            for part in parts
        ]

    def read(self, setup: Setup, parts: Sequence[Part]) -> list[Tensor]:
        if self.study:
            return replace(setup, study=self.study, given_items=setup.items).read_parts(parts)
        wanted = [(p.site, padded(setup.places(p).own, self.subject.device)) for p in parts]
        sequences = [prompt.tokens for prompt in setup.prompts]
        return read(self.subject, sequences, wanted, setup.study.options.batch_size)


def untrained_copies(setup: Setup, count: int) -> Iterator[Untrained]:
    """Made one at a time. A source cannot be copied, and has those that its ladder lists."""
    study = setup.study
    if not study.model.is_source:
        for number in range(count):
            setup.progress(f"untrained copy {number + 1} of {count}")
            yield Untrained(untrained_copy(study.subject, study.claim.seed + number))
        return
    for rung in study.claim.ladder.given_untrained:
        other = study.variant(model=rung.model)
        require_another(study, other, same_architecture=True)
        yield Untrained(other.subject, other)
