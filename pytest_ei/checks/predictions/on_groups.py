"""What the checks on a group of latents have in common."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from pytest_ei.errors import Unknown
from pytest_ei.spec.claims.checks import WithoutMargin
from pytest_ei.stats import Estimate
from pytest_ei.stats.phrases import counts, more_data
from pytest_ei.targets.base import Grouping, as_target
from pytest_ei.verdict import Finding, Status

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


class OnGroup(WithoutMargin):
    """Describes a group's effect. That there is one, beyond controls, is for `ablate` to show."""

    @property
    def predicts_change(self) -> bool:
        return False

    def finding(
        self,
        setup: Setup,
        status: Status,
        reason: str,
        estimate: Estimate,
        notes: list[str],
        **details: Any,
    ) -> Finding:
        advice = more_data(setup.design) if status is Status.UNKNOWN else ""
        if status is Status.PASS and not self.controls:
            status, advice = Status.UNKNOWN, "remove `controls: 0`, under which no check passes"
        return Finding(
            self.kind,
            status,
            reason,
            next_step=advice,
            notes=notes,
            estimate=estimate.value,
            interval=estimate.interval(setup.levels.alpha),
            details=counts(setup.design) | details,
        )


def best_of(statuses: Collection[Status]) -> Status:
    """Where one pass is enough, all must fail for a fail."""
    return next(each for each in (Status.PASS, Status.UNKNOWN, Status.FAIL) if each in statuses)


def grouping_of(setup: Setup) -> Grouping:
    if (grouping := as_target(setup.claim.target).as_grouping) is None:
        raise Unknown("this needs a `coalition` as the target", "use `ablate` for other targets")
    return grouping
