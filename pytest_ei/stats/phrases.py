"""Estimates, ranks and designs as a finding words them."""

from __future__ import annotations

import math
from typing import Any

from pytest_ei.stats import Design, Estimate, Levels, Rank
from pytest_ei.verdict import Finding, Status


def number(value: float, *, signed: bool = False) -> str:
    digits = 2 if not 0 < abs(value) < 0.1 else min(6, 1 - math.floor(math.log10(abs(value))))
    return f"{value:{'+' if signed else ''}.{digits}f}"


def with_interval(estimate: Estimate, levels: Levels, *, signed: bool = False) -> str:
    low, high = (number(end, signed=signed) for end in estimate.interval(levels.alpha))
    return f"{number(estimate.value, signed=signed)} [{low}, {high}]"


def counts(design: Design) -> dict[str, int | None]:
    return {"items": design.n_items, "groups": design.n_units if design.grouped else None}


def counts_in(finding: Finding) -> dict[str, int | None]:
    """What `counts` gave a finding, which may be of any kind of check, the user's own too."""
    return {key: finding.details.get(key) for key in ("items", "groups")}


def more_data(design: Design) -> str:
    return f"the interval is too wide to decide: add {'groups' if design.grouped else 'items'}"


def finding_on(
    kind: str,
    status: Status,
    reason: str,
    estimate: Estimate,
    design: Design,
    levels: Levels,
    details: dict[str, Any],
) -> Finding:
    """The finding on an estimate that was set against a bar."""
    return Finding(
        kind,
        status,
        reason,
        next_step=more_data(design) if status is Status.UNKNOWN else "",
        estimate=estimate.value,
        interval=estimate.interval(levels.alpha),
        details=counts(design) | details,
    )


def percent(estimate: Estimate, levels: Levels) -> str:
    low, high = (100 * end for end in estimate.interval(levels.alpha))
    return f"{estimate.value:.0%} [{low:.0f}, {high:.0f}]"


def among(rank: Rank, what: str) -> str:
    text = f"{rank.as_strong} of {len(rank.null)} {what}"
    return f"{text}, and {rank.not_finite} not finite" if rank.not_finite else text
