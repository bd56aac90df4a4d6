"""Whether a group's members move as one, or each in its own way."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from pytest_ei import stats
from pytest_ei.frozen import Share
from pytest_ei.spec.claims.checks import EVIDENCE, EvidenceSpec
from pytest_ei.stats.phrases import finding_on, percent
from pytest_ei.verdict import Finding, combine

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


@EVIDENCE.add
class Shape(EvidenceSpec):
    """Tight if the first principal component has more than `first` of the members' variance."""

    kind = "shape"
    family = "spectrum"
    positional = "is_"

    is_: Annotated[Literal["tight", "loose"], Field(alias="is")]
    first: Share = 0.5

    @property
    def missing_key(self) -> None:
        return None

    @property
    def supports(self) -> bool:
        """Unrelated features are loose too, so a shape shows no construct."""
        return False

    def run(self, setup: Setup) -> Finding:
        from pytest_ei import analysis
        from pytest_ei.runtime import features

        design, levels = setup.design, setup.levels
        design.require_enough()
        found = analysis.spectrum(features.coordinates(setup), design, seed=setup.seed)
        floor, ceiling = (self.first, None) if self.is_ == "tight" else (None, self.first)
        floors = list(filter(None, [floor, self.at_least]))
        ceilings = list(filter(None, [ceiling, self.at_most]))
        status = combine(
            [stats.exceeds(found.first, bar, levels) for bar in floors]
            + [stats.stays_under(found.first, bar, levels) for bar in ceilings]
        )
        bars = [f"over {bar:.0%}" for bar in floors] + [f"under {bar:.0%}" for bar in ceilings]
        text = (
            f"the first component has {percent(found.first, levels)} of the variance, and "
            f"{found.for_95_percent} have 95%; predicted {self.is_}: {' and '.join(bars)}"
        )
        limits = [max(floors)] if floors else []
        limits += [min(ceilings)] if ceilings else []
        drawn = dict(zip(("bar", "ceiling"), limits, strict=False))
        details = drawn | {"spectrum": found.shares}
        return finding_on(self.kind, status, text, found.first, design, levels, details)
