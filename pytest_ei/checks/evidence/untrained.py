"""Whether a measurement needs what the model has learned: its lead over untrained copies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pytest_ei import stats
from pytest_ei.checks.evidence.base import Measurement
from pytest_ei.stats import classify
from pytest_ei.stats.design import Floats
from pytest_ei.stats.phrases import more_data, with_interval
from pytest_ei.verdict import Finding, Status, combine

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


def with_lead(
    finding: Finding,
    values: Floats,
    copies: Sequence[Measurement],
    setup: Setup,
    *,
    needed: float,
    is_share: bool,
) -> Finding:
    """The finding, once its `values` must also lead the mean of the copies', row by row."""
    if not copies:
        return replace(
            finding,
            status=Status.UNKNOWN,
            reason=f"{finding.reason}; there is no untrained copy to compare with",
            next_step="list some under `ladder: {untrained: ...}`",
        )
    design, untrained = copies[0].design, [copy.estimate.value for copy in copies]
    paired = classify.difference_of_shares if is_share else stats.mean
    typical = np.mean([copy.values for copy in copies], axis=0)
    lead = paired(values - typical, design, seed=setup.claim.seed)
    status = combine([finding.status, stats.exceeds(lead, needed, setup.levels)])
    text = (
        f"{finding.reason}; untrained copies reach {np.mean(untrained):.2f}, a lead of "
        f"{with_interval(lead, setup.levels, signed=True)} where {needed:g} is needed"
    )
    return replace(
        finding,
        status=status,
        reason=text,
        next_step=(finding.next_step or more_data(design)) if status is Status.UNKNOWN else "",
        details={**finding.details, "untrained": untrained},
    )
