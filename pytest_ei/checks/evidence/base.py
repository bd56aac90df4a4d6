"""How an observation is judged against its bar, and against a rival's."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from pytest_ei import stats
from pytest_ei.checks.evidence import mirrors
from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.spec.claims.checks import EvidenceSpec, Rival
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.data.items import Items
from pytest_ei.stats import Design, Estimate, classify
from pytest_ei.stats.design import Floats
from pytest_ei.stats.phrases import finding_on, with_interval
from pytest_ei.verdict import Finding

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup
    from pytest_ei.runtime.study import Study


@dataclass(frozen=True)
class Measurement:
    """What `Evidence.measure` returns: one value for each row, whose mean is the estimate."""

    values: Floats
    design: Design
    estimate: Estimate
    prompts: tuple[str, ...]
    chance: float | None = None  # where it depends on the data
    readings: Floats | None = None  # each row's signed reading, by which a rival is known again

    @classmethod
    def of(
        cls, setup: Setup, values: Floats, design: Design, estimate: Estimate | None = None
    ) -> Measurement:
        estimate = estimate or stats.mean(values, design, seed=setup.claim.seed)
        return cls(values, design, estimate, tuple(setup.items.identities(["prompt"])))


class Evidence(EvidenceSpec):
    """An observation that gate 4 sets against a bar and against rivals. Kinds give `measure`."""

    quantity: ClassVar[str] = "mean"
    # A share of items, such as an accuracy, has no variance when it is perfect.
    is_share: ClassVar[bool] = False

    @abstractmethod
    def measure(self, setup: Setup) -> Measurement: ...

    def measure_as_rival(self, setup: Setup, claimed: Self) -> Measurement:
        """Where it is set against `claimed`, and must not lose by a mere convention."""
        return self.measure(setup)

    @property
    def built_in_rivals(self) -> tuple[str, ...]:
        """The accounts that it tells apart by itself, though the claim does not list them."""
        return ()

    @property
    def is_an_alarm(self) -> bool:
        """Whether it tests a thing to be deployed. That can be a whole claim, with no cause."""
        return False

    def require_sample(self, items: Items, design: Design, alpha: float) -> None:
        """Raise if it could not pass on these items, for a reason that their number hides."""

    def what_its_sample_allows(self, items: Items, design: Design, alpha: float) -> str | None:
        """For `ei validate`, if the power to show a mean does not say."""
        return None

    def in_another_model(self) -> Self:
        """Without the keys that mean something only in the claim's own model."""
        return self

    def sides(self, items: Items) -> list[tuple[Hashable, Hashable]]:
        """For each row, what counts for the measurement and what counts against it, if anything."""
        return []

    def mirrors(self, items: Items, rival: Self, their_items: Items) -> bool:
        """Whether the rival's measurement of the same target is this one, the other way round."""
        return mirrors.are_swapped(self.sides(items), rival.sides(their_items))

    def run(self, setup: Setup) -> Finding:
        return self.judge(setup, self.measure(setup))

    def judge(self, setup: Setup, measured: Measurement) -> Finding:
        measured.design.require_enough()
        estimate, levels = measured.estimate, setup.levels
        if self.at_most is not None:
            bar, status = self.at_most, stats.stays_under(estimate, self.at_most, levels)
        else:
            assert self.floor is not None
            bar, status = self.floor, stats.exceeds(estimate, self.floor, levels)
        side = "more" if self.at_most is None else "less"
        text = f"{self.quantity} {with_interval(estimate, levels)}; predicted {bar:g} or {side}"
        details: dict[str, object] = {"family": self.family, "bar": bar}
        if len(measured.values) == len(measured.design.item_of_row):
            details["by_unit"] = measured.design.unit_means(measured.values).tolist()
        return finding_on(self.kind, status, text, estimate, measured.design, levels, details)

    def as_rival(self, rival: Rival) -> Self:
        """The rival's measurement, which differs from this one only in the keys that it gives."""
        assert rival.measure is not None
        given = {key: getattr(rival.measure, key) for key in rival.measure.model_fields_set}
        given["data"] = rival.measure.data.over(self.data) if rival.measure.data else self.data
        if rival.target:
            given.setdefault("node", None)
        return self.but(**given)

    def require_real(self, rival: Rival, study: Study) -> None:
        """Refuse a rival whose keys and items alone show it to be the claim's own measurement."""
        theirs, target = self.as_rival(rival), study.claim.target
        if not mirrors.is_same_target(target, rival.target or target, study.paths):
            return
        if theirs == self:
            raise mirrors.same_measurement()
        if (theirs.node, theirs.at or target.at) != (self.node, self.at or target.at):
            return
        items, their_items = study.items(self.data), study.items(theirs.data)
        is_negated = self.mirrors(items, theirs, their_items)
        if rival.measure and rival.measure.data and rival.measure.data.has_source:
            # Keys that negate it on the claim's items do so on any others.
            with suppress(ClaimError):  # they may name what only those others hold
                is_negated |= self.mirrors(items, theirs, items)
        if is_negated:
            raise mirrors.negated_measurement()

    def versus(self, rival: Rival, setup: Setup) -> Finding:
        """Whether this measurement beats the rival's."""
        self.require_real(rival, setup.study)
        theirs, own_setup = self.as_rival(rival), self.applied_to(setup)
        their_setup = theirs.applied_to(setup.using(target=rival.target))
        own, other = self.measure(own_setup), theirs.measure_as_rival(their_setup, self)
        if own.chance != other.chance:
            raise Unknown("its classes are not as many as the claim's", "match their number")
        own.design.require_enough()
        other.design.require_enough()
        self._require_other_values(own, other, on_another_target=rival.target is not None)
        lead = own.estimate.minus(other.estimate)
        if own.prompts and own.prompts == other.prompts:
            paired = classify.difference_of_shares if self.is_share else stats.mean
            lead = paired(own.values - other.values, own.design, seed=setup.claim.seed)
        text = (
            f"{self.quantity} {own.estimate.value:.2f} against its {other.estimate.value:.2f}, "
            f"a lead of {with_interval(lead, setup.levels, signed=True)}; "
            f"predicted {rival.by:g} or more"
        )
        status = stats.exceeds(lead, rival.by, setup.levels)
        details = {"family": self.family, "bar": rival.by}
        return finding_on("rival", status, text, lead, own.design, setup.levels, details)

    def _require_other_values(
        self, own: Measurement, other: Measurement, *, on_another_target: bool
    ) -> None:
        is_paired = own.prompts == other.prompts
        if own.readings is not None and other.readings is not None:
            ours, theirs = own.readings, other.readings
            is_level = np.isclose(own.estimate.value, other.estimate.value, rtol=1e-3)
            is_alike = mirrors.are_alike(ours, theirs, is_paired=is_paired)
            if on_another_target and is_level and is_alike:
                raise mirrors.same_measurement()
        elif not self.is_share:
            ours, theirs = own.values, other.values
        elif is_paired:
            ours, theirs = own.values - 0.5, other.values - 0.5
        else:
            return
        if mirrors.are_alike(ours, -theirs, is_paired=is_paired):
            raise mirrors.negated_measurement()


def alarms_of(claim: Claim) -> list[Evidence]:
    return [each for each in claim.evidence if isinstance(each, Evidence) and each.is_an_alarm]


def is_only_a_monitor(claim: Claim) -> bool:
    """Whether it says what the target detects, and nothing of what the model does with that."""
    return not claim.predicts and any(each.supports for each in alarms_of(claim))


def built_in_rivals(claim: Claim) -> list[str]:
    checks = (each for each in claim.evidence if isinstance(each, Evidence) and each.supports)
    return list(dict.fromkeys(name for each in checks for name in each.built_in_rivals))
