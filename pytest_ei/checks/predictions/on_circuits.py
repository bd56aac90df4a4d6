"""What the checks that run a circuit alone have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from pytest_ei import stats
from pytest_ei.checks.predictions.controls import first_look, ranked
from pytest_ei.errors import Unknown
from pytest_ei.spec.claims.checks import Ablation, PredictionSpec, WithoutMargin
from pytest_ei.stats.design import Floats, finite
from pytest_ei.stats.phrases import counts, more_data
from pytest_ei.verdict import Finding, Status

if TYPE_CHECKING:
    from pytest_ei.runtime.engine.passes import Condition
    from pytest_ei.runtime.interventions.isolation import Piece
    from pytest_ei.runtime.setup import Setup


class OnCircuit(WithoutMargin):
    """`with` is what replaces all that lies outside the circuit."""

    with_: Annotated[Ablation, Field(alias="with")] = "mean"

    @property
    def title(self) -> str:
        return f"{self.kind} ({self.with_})"

    @property
    def uses_counterfactual(self) -> bool:
        return self.with_ != "zero"


class NodeStudy:
    """A circuit run alone, for the checks that judge its nodes as shares of the behaviour."""

    def __init__(self, setup: Setup, ablation: str) -> None:
        from pytest_ei.runtime import metrics
        from pytest_ei.runtime.interventions import isolation

        self.setup, self.alone = setup, isolation.Isolation(setup, ablation)
        self.engine = metrics.engine_for(setup, setup.prompts)
        self.design = setup.design
        self.design.require_enough()
        self.nodes = list(dict.fromkeys(piece.node for piece in self.alone.pieces))
        clean, empty = self.values([(), self.alone.only([])])
        direction = 1 if self.mean(clean - empty) > 0 else -1
        self.whole = direction * (clean - empty)
        self.noise = self.engine.noise() / max(self.mean(self.whole), 1e-300)
        if stats.mean(self.whole, self.design).interval(setup.levels.alpha)[0] <= 0:
            raise Unknown(
                "the metric does not clearly differ between the model and an empty circuit",
                "use items on which the behaviour is then lost",
            )

    def values(self, conditions: Sequence[Condition]) -> Floats:
        return finite(self.engine.values(conditions))

    def mean(self, values: Floats) -> float:
        return float(self.design.unit_means(values).mean())

    def share(self, values: Floats) -> stats.Estimate:
        return stats.ratio(values, self.whole, self.design)

    def rank(
        self,
        check: PredictionSpec,
        like: list[Piece],
        strength: Callable[[list[Piece]], float],
        observed: float,
    ) -> tuple[stats.Rank, str]:
        """Among random pieces in place of these, with the name of their pool."""
        pool, draws = self.alone.random_like(like)
        levels, count = self.setup.levels, check.controls

        def null() -> Iterator[float]:
            for number, draw in enumerate(islice(draws, count), 1):
                self.setup.progress(f"random set {number} of up to {count}")
                yield strength(draw)

        look = first_look(levels.alpha) if check.stops_early else 0
        return ranked(observed, null(), count, levels, self.noise, look), pool

    def finding(
        self, status: Status, reason: str, worst: str, shares: dict[str, stats.Estimate], bar: float
    ) -> Finding:
        estimate, values = shares[worst], {name: each.value for name, each in shares.items()}
        return Finding(
            "",
            status,
            reason,
            next_step=f"{more_data(self.design)}, or controls" if status is Status.UNKNOWN else "",
            notes=[", ".join(f"{name} {share:.0%}" for name, share in values.items())],
            estimate=estimate.value,
            interval=estimate.interval(self.setup.levels.alpha),
            details=counts(self.design) | {"by_node": values, "bar": bar},
        )


def split(pieces: Iterable[Piece], node: str | None) -> tuple[list[Piece], list[Piece]]:
    """The node's pieces, and the rest."""
    return [p for p in pieces if p.node == node], [p for p in pieces if p.node != node]
