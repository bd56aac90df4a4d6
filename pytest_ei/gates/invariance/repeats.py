"""The repeats that a claim asks for: each prediction, with one thing changed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.gates.invariance.axes import axes_of
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.checks import PredictionSpec
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.targets.axes import Axis, Variation


@dataclass(frozen=True)
class Repeat:
    """One prediction under one variation. Gate 6 runs it, and `ei validate` counts it."""

    axis: Axis
    variation: Variation
    prediction: int  # its place in `predicts`
    claimed: PredictionSpec

    @property
    def check(self) -> PredictionSpec:
        return self.variation.check or self.claimed

    @property
    def title(self) -> str:
        return f"{self.variation.setting}, {self.check.full_title}"

    def require_possible(self, study: Study) -> None:
        self.axis.require_possible(study, self.claimed, self.variation)

    def setup(self, study: Study) -> Setup:
        """The varied set-up, once it is clear that it does vary what its axis names."""
        self.require_possible(study)
        varied = self.variation.vary(Setup.of(study))
        old, new = self.claimed.applied_to(Setup.of(study)), self.check.applied_to(varied)
        if fault := self.axis.why_unchanged(old, new):
            raise Unknown(fault, "under `across`, give another")
        is_unchanged = self.check == self.claimed and varied.is_like(Setup.of(study))
        if is_unchanged and not self.axis.may_repeat_the_claim:
            raise Unknown("this is the claim's own set-up", "give another")
        return varied


def repeats(claim: Claim) -> Iterator[Repeat]:
    axes = axes_of(claim)
    for index, check in enumerate(claim.predicts):
        for axis in axes:
            for variation in axis.variations(claim, check):
                yield Repeat(axis, variation, index, check)


def applicable_repeats(study: Study) -> Iterator[Repeat]:
    for repeat in repeats(study.claim):
        # Items that cannot be read are a finding of the repeat itself.
        with suppress(ClaimError, Unknown):
            if repeat.axis.skips(study, repeat.variation):
                continue
        yield repeat
