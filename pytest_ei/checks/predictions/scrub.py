"""Whether rows that the hypothesis calls equivalent can exchange the target's activations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BeforeValidator

from pytest_ei.checks.predictions.base import Change
from pytest_ei.checks.predictions.on_circuits import OnCircuit
from pytest_ei.checks.predictions.recovery import Recovery
from pytest_ei.errors import ClaimError
from pytest_ei.frozen import Share, Text
from pytest_ei.spec.claims.checks import PREDICTIONS
from pytest_ei.spec.claims.targets import TargetSpec
from pytest_ei.stats import Design

if TYPE_CHECKING:
    from pytest_ei.runtime.engine.passes import Condition
    from pytest_ei.runtime.interventions.effects import Trial
    from pytest_ei.runtime.setup import Setup

_EVERY_NODE = "*"
_DRAWS_AT_ONCE = 20


def _by_node(value: Any) -> Any:
    if isinstance(value, str):
        return [(_EVERY_NODE, value)]
    return list(value.items()) if isinstance(value, Mapping) else value


@PREDICTIONS.add
class Scrub(OnCircuit, Recovery):
    """The floor, and each control, is the same exchange without regard to class."""

    kind = "scrub"
    floor = "an exchange across classes"

    classes: Annotated[tuple[tuple[Text, Text], ...], BeforeValidator(_by_node)]
    keeps: Share

    @property
    def title(self) -> str:
        return f"scrub within {', '.join(dict.fromkeys(column for _, column in self.classes))}"

    def with_other_ablation(self, ablation: str, target: TargetSpec) -> Self | None:
        """Only a circuit has an outside to ablate."""
        return super().with_other_ablation(ablation, target) if target.has_nodes else None

    def intervene(self, setup: Setup) -> Trial:
        from pytest_ei.runtime import metrics
        from pytest_ei.runtime.interventions import controls, effects, isolation, scrubbing

        classes = dict(self.classes)
        outside: Condition = ()
        if shared := classes.get(_EVERY_NODE):
            classes = dict.fromkeys(setup.target.nodes, shared)
        if (circuit := setup.target).has_nodes:
            if set(classes) != set(circuit.nodes):
                raise ClaimError(
                    f"`classes` must name a column for each of: {', '.join(circuit.nodes)}"
                )
            alone = isolation.Isolation(setup, self.with_)
            outside = alone.only(alone.pieces)
        elif [node for node, _ in self.classes] != [_EVERY_NODE]:
            raise ClaimError("the target has no nodes, so give `classes` as one column")
        scrubber = scrubbing.Scrubber(setup, classes, outside)

        def draws() -> Iterator[Condition]:
            for first in range(0, self.controls, _DRAWS_AT_ONCE):
                seeds = range(2 + first, 2 + min(self.controls, first + _DRAWS_AT_ONCE))
                yield from scrubber.conditions(seeds, within_classes=False)

        def across_classes() -> controls.Controls:
            pool = "exchanges without regard to class"
            return controls.Controls(pool, map(controls.Control, draws()))

        (scrubbed,) = scrubber.conditions([0], within_classes=True)
        (floor,) = scrubber.conditions([1], within_classes=False)
        engine = metrics.engine_for(setup, setup.prompts)
        return effects.Comparison(setup, engine, (floor, scrubbed), across_classes)

    def expected(self, setup: Setup, trial: Trial, design: Design) -> Change:
        return self.recovered(setup, trial, design, self.keeps, capped=True)
