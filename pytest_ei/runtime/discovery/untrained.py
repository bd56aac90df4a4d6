"""Untrained copies of the subject, read on the same items and at the same tokens."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from pytest_ei.runtime import features
from pytest_ei.runtime.inputs.batches import padded, read
from pytest_ei.runtime.model_comparison import require_a_copy
from pytest_ei.runtime.parts import Part, Units, Whole
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.runtime.subjects.loading import discard_untrained, untrained_copy
from pytest_ei.runtime.subjects.protocol import Subject
from pytest_ei.spec.claims.targets import TargetSpec
from pytest_ei.spec.site import Site
from pytest_ei.stats.design import Floats


@dataclass(frozen=True)
class Untrained:
    """A copy of the subject with random weights, and what stands for the target in it."""

    subject: Subject
    study: Study | None = None  # of an activation source, which reads rows and not tokens
    # By the site and indices of the target's heads or neurons, those that stand for them here.
    units: Mapping[tuple[Site, tuple[int, ...]], tuple[int, ...]] = field(default_factory=dict)

    def counterparts(self, parts: Sequence[Part]) -> list[Part]:
        return list(map(self._counterpart, parts))

    def _counterpart(self, part: Part) -> Part:
        """A direction or latent means nothing there, so the copy is given the whole site."""
        if own := part.own_units:
            return replace(own, subject=self.subject, units=self.units[own.site, own.units])
        return Whole(self.subject, part.site, at=part.at)

    def coordinates(self, setup: Setup) -> Floats:
        """For each row, those of what stands for the target here."""
        parts = self.counterparts(setup.parts)
        return features.coordinates_in(setup, parts, self.read(setup, parts))

    def read(self, setup: Setup, parts: Sequence[Part]) -> list[Tensor]:
        if self.study:
            return replace(setup, study=self.study, given_items=setup.items).read_parts(parts)
        wanted = [(p.site, padded(setup.places(p).own, self.subject.device)) for p in parts]
        sequences = [prompt.tokens for prompt in setup.prompts]
        return read(
            self.subject.as_language_model(), sequences, wanted, setup.study.options.batch_size
        )


class _WholeSite(TargetSpec):
    """All of one site, among whose units a copy's are chosen."""

    kind = "site"
    site: str

    def resolve(self, setup: Setup) -> list[Part]:
        return self.locate(setup.study)

    def locate(self, study: Study) -> list[Part]:
        return [Whole(study.subject, Site(self.site))]


# Given the whole of a site on the discovery split, a copy's best units in place of the target's.
Choose = Callable[[Setup, Untrained, Units], Sequence[int]]


def untrained_copies(setup: Setup, count: int, choose: Choose) -> Iterator[Untrained]:
    """The target's heads or neurons were picked from many, so a copy's are picked too.

    Each copy can be used only until the next is asked for.
    """
    for copy in _copies(setup, count):
        units = {}
        for each in setup.parts:
            if part := each.own_units:
                site = setup.using(target=_WholeSite(site=part.site), at=setup.places(part).at)
                chosen = choose(site.on_discovery(), copy, part)
                units[part.site, part.units] = tuple(map(int, chosen))
        yield replace(copy, units=units)


def _copies(setup: Setup, count: int) -> Iterator[Untrained]:
    """Made one at a time. A source cannot be copied, and has those that its ladder lists."""
    study = setup.study
    if not study.model.is_source:
        for number in range(count):
            setup.progress(f"untrained copy {number + 1} of {count}")
            copy = untrained_copy(setup.language_model, study.claim.seed + number)
            try:
                yield Untrained(copy)
            finally:
                discard_untrained(copy)
        return
    for rung in study.claim.ladder.given_untrained:
        other = study.variant(model=rung.model)
        require_a_copy(study, other)
        yield Untrained(other.subject, other)
