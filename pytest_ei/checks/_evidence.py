"""How an observation is judged against its bar, and against a rival's."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

from pytest_ei import stats
from pytest_ei.checks._format import counts, more_data, with_interval
from pytest_ei.errors import Unknown
from pytest_ei.spec.checks import EvidenceSpec, Rival
from pytest_ei.stats import Design, Estimate, classify
from pytest_ei.stats.design import Floats
from pytest_ei.verdict import Finding, Status

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


@dataclass(frozen=True)
class Measurement:
    """`values` has one number per row, and its mean over `design` is the estimate."""

    values: Floats
    design: Design
    estimate: Estimate
    prompts: tuple[str, ...]
    chance: float | None = None  # where it depends on the data

    @classmethod
    def of(
        cls, setup: Setup, values: Floats, design: Design, estimate: Estimate | None = None
    ) -> Measurement:
        estimate = estimate or stats.mean(values, design, seed=setup.claim.seed)
        return cls(values, design, estimate, tuple(setup.items.identities(["prompt"])))


class Evidence(EvidenceSpec):
    """Subclasses say what they measure, in `measure`."""

    quantity: ClassVar[str] = "mean"
    # A share of items, such as an accuracy, has no variance when it is perfect.
    is_share: ClassVar[bool] = False

    @abstractmethod
    def measure(self, setup: Setup) -> Measurement: ...

    def measure_as_rival(self, setup: Setup, claimed: Self) -> Measurement:
        """Where it is set against `claimed`, and must not lose by a mere convention."""
        return self.measure(setup)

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
        return self._finding(self.kind, status, text, estimate, measured, setup, bar)

    def versus(self, rival: Rival, setup: Setup) -> Finding:
        """Whether this measurement beats the rival's, which differs only in the keys it gives."""
        assert rival.measure is not None
        given = {key: getattr(rival.measure, key) for key in rival.measure.model_fields_set}
        theirs = self.but(**given | {"data": self.data})
        base = setup.using(target=rival.target)
        if theirs == self and rival.measure.data is None and base.target == setup.target:
            raise Unknown("it measures just what the claim does", "change a key, or its `target`")
        if rival.target and "node" not in given:
            theirs = theirs.but(node=None)
        own_setup = self.applied_to(setup)
        their_setup = theirs.but(data=rival.measure.data).applied_to(base.using(data=self.data))
        own, other = self.measure(own_setup), theirs.measure_as_rival(their_setup, self)
        if own.chance != other.chance:
            raise Unknown("its classes are not as many as the claim's", "match their number")
        own.design.require_enough()
        other.design.require_enough()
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
        return self._finding("rival", status, text, lead, own, setup, rival.by)

    def _finding(
        self,
        kind: str,
        status: Status,
        text: str,
        estimate: Estimate,
        measured: Measurement,
        setup: Setup,
        bar: float,
    ) -> Finding:
        return Finding(
            kind,
            status,
            text,
            next_step=more_data(measured.design) if status is Status.UNKNOWN else "",
            estimate=estimate.value,
            interval=estimate.interval(setup.levels.alpha),
            details=counts(measured.design) | {"family": self.family, "bar": bar},
        )
