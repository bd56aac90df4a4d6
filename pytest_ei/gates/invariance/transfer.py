"""For gate 6: the evidence holds again on other items, with all that was fitted left as it is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from pytest_ei.checks.evidence.base import alarms_of
from pytest_ei.errors import Unknown
from pytest_ei.gates.invariance.other_items import (
    OtherData,
    has_own_items,
    stand_in_for_its_data,
    standing_in,
)
from pytest_ei.gates.invariance.repeats import repeats
from pytest_ei.gates.measured import run_check
from pytest_ei.gates.requirements import obstacles_to, unmet
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.checks import EvidenceSpec
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.data.declared import Data
from pytest_ei.stats import Levels
from pytest_ei.verdict import Finding, Status


@dataclass(frozen=True)
class Transfer:
    """One entry of `evidence` on one entry of `across.data`."""

    index: int  # its place in `evidence`
    check: EvidenceSpec
    data: Data
    setting: str
    is_required: bool  # if not, items that cannot tell are passed over

    @property
    def title(self) -> str:
        return f"{self.setting}, {self.check.full_title}"

    def require_possible(self, study: Study) -> None:
        OtherData().require_new(study, self.check, self.data)

    def setup(self, study: Study, levels: Levels) -> Setup:
        self.require_possible(study)
        claimed = Setup.of(study)
        varied = claimed.using(data=self.data, levels=levels, is_repeat=True)
        if fault := OtherData().why_unchanged(*map(self.check.applied_to, (claimed, varied))):
            raise Unknown(fault, "under `across`, give another")
        return varied


def planned(claim: Claim) -> list[Transfer]:
    if not stand_in_for_its_data(claim):
        return []
    alarms, setting = alarms_of(claim), OtherData().setting
    return [
        Transfer(index, check, claim.with_own_span(data), setting(data, number), check in alarms)
        for index, check in enumerate(claim.evidence)
        if not has_own_items(check) and check.cases == "typical"
        for number, data in enumerate(claim.across.data, 1)
    ]


def transfers(study: Study) -> list[Finding]:
    return [found for each, found in _tried(study) if _counts(each, found)]


def passed_over(study: Study) -> list[str]:
    """For the record's `not_tried`."""
    return [
        f"{each.check.full_title} on {each.setting}, where those items cannot tell ({found.reason})"
        for each, found in ([] if study.options.fast else _tried(study))
        if not _counts(each, found)
    ]


def obstacles(study: Study) -> Iterator[Finding]:
    for each in planned(study.claim):
        if each.is_required:
            load = partial(standing_in, study, each.check, each.data)
            yield from unmet(partial(each.require_possible, study), title=each.title) or (
                obstacles_to(study, each.check, each.data, load)
            )


def _tried(study: Study) -> list[tuple[Transfer, Finding]]:
    def run() -> list[tuple[Transfer, Finding]]:
        every = planned(study.claim)
        levels = Levels(study.claim.alpha, len(every) + len(list(repeats(study.claim))))
        return [(each, _run(study, each, levels)) for each in every]

    return study.once(Transfer, run)


def _run(study: Study, transfer: Transfer, levels: Levels) -> Finding:
    check = transfer.check
    # Gate 4 has made the comparisons with untrained copies and with baselines.
    how = check.alone if check.supports else check.run
    found = run_check(study, check, partial(transfer.setup, study, levels), transfer.title, how)
    place = {"setting": transfer.setting, "evidence": transfer.index}
    return replace(found, kind="transfer", details={**found.details, **place})


def _counts(transfer: Transfer, found: Finding) -> bool:
    """The items were chosen for the predictions, and may be too few or lack a column for this.

    That says nothing against the claim. An estimate that misses its bar does, decided or not.
    """
    if transfer.is_required or found.status is not Status.UNKNOWN or "traceback" in found.details:
        return True
    if found.estimate is None:
        return False
    floor, ceiling = transfer.check.floor, transfer.check.at_most
    # A NaN is within no bar.
    is_within = (floor is None or found.estimate > floor) and (
        ceiling is None or found.estimate < ceiling
    )
    return not is_within
