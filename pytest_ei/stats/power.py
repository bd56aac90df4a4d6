"""The smallest effect that a design is likely to show."""

from __future__ import annotations

import math

from pytest_ei.stats.intervals import t_quantile


def detectable(units: int, alpha: float, power: float = 0.8) -> float:
    """How far beyond its bar a mean must lie, in standard deviations of the unit means."""
    from scipy.special import nctdtrinc

    if units < 2:
        return math.inf
    return float(nctdtrinc(units - 1, 1 - power, t_quantile(alpha, units - 1))) / math.sqrt(units)
