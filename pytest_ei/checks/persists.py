"""Whether the target holds a structure that lasts across tokens, and more so than untrained."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from pytest_ei import stats
from pytest_ei.checks._evidence import Evidence, Measurement
from pytest_ei.checks._format import counts, more_data, with_interval
from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.spec.checks import EVIDENCE
from pytest_ei.spec.mode import Rank
from pytest_ei.spec.model import Model
from pytest_ei.stats.design import Floats
from pytest_ei.verdict import Finding, Status, combine, opposite

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup
    from pytest_ei.runtime.untrained import Untrained

# Noise with mixed rates shows a gap of up to this.
_MARGIN = 0.05
_LEAST_OVERLAP = 0.8
_MODES_SHOWN = 12


@EVIDENCE.add
class Persists(Evidence):
    """Fitted on the discovery split. `rank` and `statistic` are by default the target's own."""

    kind = "persists"
    family = "dynamics"
    quantity = "persistence"

    at_least: Annotated[float, Field(ge=_MARGIN)] | None = None
    rank: Rank | None = None
    statistic: Literal["gap", "rotation"] | None = None
    over_untrained: PositiveFloat = _MARGIN
    untrained_copies: PositiveInt = 3
    # The mode that is planted to show power, before absence is reported.
    size: PositiveFloat = 1.0
    half_life: PositiveFloat = 16.0
    frequency: Annotated[float, Field(gt=0, lt=0.5)] = 0.125

    @property
    def floor(self) -> float | None:
        return None if self.at_most else self.at_least or _MARGIN

    @property
    def has_a_bar(self) -> bool:
        return bool(self.at_least or self.at_most)

    @property
    def holds_out(self) -> bool:
        return True

    def untrained_needed(self, model: Model) -> bool:
        return self.at_most is None and not model.is_stored

    def measure(self, setup: Setup) -> Measurement:
        return self._measured(setup, None)

    def alone(self, setup: Setup) -> Finding:
        return self._held_out(setup)[0]

    def run(self, setup: Setup) -> Finding:
        from pytest_ei import analysis
        from pytest_ei.runtime.untrained import untrained_copies

        finding, result = self._held_out(setup)
        if self.at_most is not None:
            return replace(finding, status=opposite(finding.status))
        details = {**finding.details, "surrogate_p": result.surrogate_p}
        modes = analysis.modes(self._splits(setup, None)[0], seed=setup.seed)[:_MODES_SHOWN]
        details["modes"] = [
            {key: getattr(mode, key) for key in ("half_life", "frequency", "energy", "modulus")}
            | {"dimensions": len(mode.basis)}
            for mode in modes
        ]
        finding = replace(finding, details=details)
        if finding.status is Status.FAIL or finding.estimate is None:
            return finding
        copies = [self._measured(setup, c) for c in untrained_copies(setup, self.untrained_copies)]
        if copies:
            return self._against(copies, finding, result.values, setup)
        if setup.study.model.is_stored:
            return replace(finding, notes=["of these arrays only: not shown to be learned"])
        return replace(
            finding,
            status=Status.UNKNOWN,
            reason=f"{finding.reason}; there is no untrained copy to compare with",
            next_step="list some under `ladder: {untrained: ...}`",
        )

    def _against(
        self, copies: list[Measurement], finding: Finding, values: Floats, setup: Setup
    ) -> Finding:
        design, untrained = copies[0].design, [copy.estimate.value for copy in copies]
        typical = np.mean([copy.values for copy in copies], axis=0)
        lead = stats.mean(values - typical, design, seed=setup.seed)
        status = combine([finding.status, stats.exceeds(lead, self.over_untrained, setup.levels)])
        text = (
            f"{finding.reason}; untrained copies reach {np.mean(untrained):.2f}, a lead of "
            f"{with_interval(lead, setup.levels, signed=True)} "
            f"where {self.over_untrained:g} is needed"
        )
        return replace(
            finding,
            status=status,
            reason=text,
            next_step=(finding.next_step or more_data(design)) if status is Status.UNKNOWN else "",
            details={**finding.details, "untrained": untrained},
        )

    def _held_out(self, setup: Setup) -> tuple[Finding, Any]:
        from pytest_ei.analysis.held_out import judge_persistence

        (train, test, design), (rank, statistic) = self._splits(setup, None), self._form(setup)
        bar = self.at_most or self.at_least or _MARGIN
        result = judge_persistence(
            train,
            test,
            design,
            rank=rank,
            statistic=statistic,
            margin=bar,
            levels=setup.levels,
            size=self.size,
            half_life=self.half_life,
            frequency=self.frequency,
            seed=setup.seed,
        )
        finding = Finding(
            self.kind,
            result.status,
            result.reason,
            next_step=result.next_step,
            estimate=result.estimate,
            interval=result.interval,
            details=counts(design) | {"family": self.family, "bar": bar},
        )
        if result.status is Status.PASS:
            assert result.basis is not None
            _require_the_target(setup, result.basis)
        return finding, result

    def _measured(self, setup: Setup, copy: Untrained | None) -> Measurement:
        from pytest_ei.analysis.held_out import fit_directions

        train, test, design = self._splits(setup, copy)
        values = fit_directions(train, *self._form(setup)).score(test)
        return Measurement.of(setup.on_held_out(), values, design)

    def _splits(
        self, setup: Setup, copy: Untrained | None
    ) -> tuple[list[Floats], list[Floats], stats.Design]:
        from pytest_ei.runtime import discovery, dynamics, features

        setup = dynamics.along_tokens(setup)
        sides = discovery.resampled_discovery(setup), setup.on_held_out()
        train, test = (dynamics.trajectories(s, dynamics.surroundings(setup), copy) for s in sides)
        return train, test, features.prompt_design(sides[1])

    def _form(self, setup: Setup) -> tuple[int, Any]:
        from pytest_ei.analysis.directions import check_statistic

        own = sum(len(getattr(part, "basis", ())) for part in setup.parts)
        rank = self.rank or own or 2
        statistic = self.statistic or getattr(setup.target, "statistic", "gap")
        try:
            check_statistic(rank, statistic)
        except ValueError as error:
            raise ClaimError(f"`persists`: {error}") from None
        return rank, statistic


def _require_the_target(setup: Setup, found: Floats) -> None:
    """A site may well hold a slow mode that is not the subspace which the claim names."""
    from pytest_ei.runtime.parts import Span

    if not (spans := [part for part in setup.parts if isinstance(part, Span)]):
        return
    if len(setup.parts) > 1:
        raise Unknown("a subspace is tested alone", "name one `node`")
    basis = spans[0].basis.double().cpu().numpy()
    if (overlap := np.square(basis @ found.T).sum() / len(basis)) < _LEAST_OVERLAP:
        raise Unknown(
            f"the site holds a persistent structure, and only {overlap:.0%} of the target is in it",
            "claim that one, as `{mode: slow, site: ...}`",
        )
