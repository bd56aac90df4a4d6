"""Where the target's heads look."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_ei import stats
from pytest_ei.checks.evidence.base import Evidence, Measurement
from pytest_ei.frozen import Text
from pytest_ei.spec.claims.checks import EVIDENCE

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


@EVIDENCE.add
class Attends(Evidence):
    kind = "attends"
    family = "attention"
    quantity = "share"
    positional = "to"

    to: Text | None = None

    @property
    def title(self) -> str:
        return f"attends to {self.to}"

    @property
    def missing_key(self) -> str | None:
        return "to" if self.to is None else super().missing_key

    def measure(self, setup: Setup) -> Measurement:
        from pytest_ei.runtime.interventions.attention import attention_share

        assert self.to is not None
        shares, design = attention_share(setup, self.to), setup.design
        estimate = stats.mean(shares, design, seed=setup.claim.seed).clipped(0, 1)
        return Measurement.of(setup, shares, design, estimate)
