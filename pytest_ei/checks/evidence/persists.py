"""Whether the target holds a structure that lasts across tokens, and more so than untrained."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from pytest_ei import stats
from pytest_ei.checks.evidence.base import Evidence, Measurement
from pytest_ei.checks.evidence.untrained import with_lead
from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.spec.claims.checks import EVIDENCE
from pytest_ei.spec.claims.targets import Rank
from pytest_ei.spec.models.model import Model
from pytest_ei.stats.design import Floats
from pytest_ei.stats.phrases import counts
from pytest_ei.verdict import Finding, Status, opposite

if TYPE_CHECKING:
    from pytest_ei.runtime.discovery.untrained import Untrained
    from pytest_ei.runtime.parts import Units
    from pytest_ei.runtime.setup import Setup

# Noise with mixed rates shows a gap of up to this.
_MARGIN = 0.05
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

        finding, result = self._held_out(setup)
        if self.at_most is not None:
            return self._of_absence(finding, setup)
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
        return self._of_learning(finding, result.values, setup)

    def _of_absence(self, finding: Finding, setup: Setup) -> Finding:
        if finding.status is Status.PASS and setup.levels.checks > 1:
            # Presence refutes here, so it must be shown at the level that refutations share.
            strict = self.alone(setup.using(levels=stats.Levels(setup.levels.to_fail)))
            finding = finding if strict.status is Status.PASS else strict
        return replace(finding, status=opposite(finding.status))

    def _of_learning(self, finding: Finding, values: Floats, setup: Setup) -> Finding:
        from pytest_ei.runtime.discovery.dynamics import along_tokens
        from pytest_ei.runtime.discovery.untrained import untrained_copies

        choose = partial(_furthest_apart, self._form(setup)[0])
        made = untrained_copies(along_tokens(setup), self.untrained_copies, choose)
        copies = [self._measured(setup, copy) for copy in made]
        if not copies and setup.study.model.is_stored:
            return replace(finding, notes=["of these arrays only: not shown to be learned"])
        led = with_lead(finding, values, copies, setup, needed=self.over_untrained, is_share=False)
        is_seen = finding.status is Status.PASS or any(c.estimate.value > _MARGIN for c in copies)
        if is_seen:
            return led
        # A test that is not shown to have power finds nothing on either side, and so no lead.
        return replace(led, status=Status.UNKNOWN, next_step=finding.next_step or led.next_step)

    def _held_out(self, setup: Setup) -> tuple[Finding, Any]:
        from pytest_ei.analysis.held_out import judge_persistence

        (train, test, design), (rank, statistic) = self._splits(setup, None), self._form(setup)
        bar = self.at_most or self.at_least or _MARGIN
        subspace = _subspace(setup)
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
            subspace=subspace,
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
        return finding, result

    def _measured(self, setup: Setup, copy: Untrained | None) -> Measurement:
        from pytest_ei.analysis.held_out import fit_directions

        train, test, design = self._splits(setup, copy)
        values = fit_directions(train, *self._form(setup)).score(test)
        return Measurement.of(setup.on_held_out(), values, design)

    def _splits(
        self, setup: Setup, copy: Untrained | None
    ) -> tuple[list[Floats], list[Floats], stats.Design]:
        from pytest_ei.runtime import features
        from pytest_ei.runtime.discovery import dynamics
        from pytest_ei.runtime.discovery.pinned import on_pinned

        setup = dynamics.along_tokens(setup)
        fitted_on = on_pinned(setup) if copy is None else setup
        sides = fitted_on.on_resampled_discovery(), setup.on_held_out()
        parts = map(dynamics.surroundings, (fitted_on, setup))
        train, test = (dynamics.trajectories(s, p, copy) for s, p in zip(sides, parts, strict=True))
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


def _subspace(setup: Setup) -> Floats | None:

    if not (spans := [part.span for part in setup.parts if part.span]):
        return None
    if len(setup.parts) > 1:
        raise Unknown("a subspace is tested alone", "name one `node`")
    return spans[0].basis.double().cpu().numpy()


def _furthest_apart(rank: int, site: Setup, copy: Untrained, part: Units) -> Sequence[int]:
    """The slowest neurons and the fastest, which give the widest gap. A head's gap is its own."""
    from pytest_ei.analysis.directions import rates
    from pytest_ei.runtime.discovery import dynamics

    if part.size > 1:
        return part.units
    order = np.argsort(-rates(dynamics.trajectories(site, site.parts, copy))).tolist()
    slow = min(rank, len(part.units))
    return order[:slow] + order[::-1][: len(part.units) - slow]
