"""What the checks that run a circuit alone have in common."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, Protocol

from pydantic import Field

from pytest_ei import stats
from pytest_ei.checks.predictions.controls import first_look, ranked
from pytest_ei.checks.predictions.graph_profile import with_edges
from pytest_ei.errors import Unknown
from pytest_ei.spec.claims.checks import Ablation, PredictionSpec, WithoutMargin
from pytest_ei.stats.design import Floats, finite
from pytest_ei.stats.phrases import counts, more_data
from pytest_ei.targets.base import as_target
from pytest_ei.verdict import Finding, Status

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup
    from pytest_ei.runtime.study import Study

MOST_SHOWN = 12  # of a circuit's nodes or edges


class Piece(Protocol):
    """A head, an MLP or an edge. Those with the same `node` are taken out together."""

    @property
    def node(self) -> str: ...

    @property
    def has_peers(self) -> bool: ...


class Alone(Protocol):
    """Makes the conditions under which a circuit of nodes, or a graph, is run."""

    @property
    def pieces(self) -> Sequence[Piece]: ...

    def only(self, kept: Collection[Any]) -> Any: ...

    def without(self, removed: Collection[Any]) -> Any: ...

    def random_like(self, like: Sequence[Any]) -> tuple[str, Iterator[Sequence[Piece]]]: ...


class OnCircuit(WithoutMargin):
    """`with` is what replaces all that lies outside the circuit."""

    with_: Annotated[Ablation, Field(alias="with")] = "mean"

    @property
    def title(self) -> str:
        return f"{self.kind} ({self.with_})"

    @property
    def uses_counterfactual(self) -> bool:
        return self.with_ != "zero"


class RunAlone(OnCircuit):
    """A check that runs exactly the edges of a graph, where the target is one."""

    @property
    def runs_edges(self) -> bool:
        return self.node is None

    def require_runnable(self, study: Study) -> None:
        as_target(study.claim.target).require_readable(study.paths)
        super().require_runnable(study)


class NodeStudy:
    """A circuit run alone, for the checks that judge its nodes as shares of the behaviour.

    In a graph, a node stands for the edges that it sends; with `by_edge`, each edge for itself.
    """

    def __init__(self, setup: Setup, ablation: str, *, by_edge: bool = False) -> None:
        from pytest_ei.runtime import metrics
        from pytest_ei.runtime.interventions import graphs, isolation

        self.setup, self.design = setup, setup.design
        self.graph = as_target(setup.target).graph_in(setup)
        self.engine = metrics.engine_for(setup, setup.prompts)
        self.alone: Alone
        self._run: Callable[[Sequence[Any]], Floats]
        if self.graph:
            edges = graphs.GraphIsolation(setup, self.graph, self.engine, ablation, by_edge=by_edge)
            self.alone, self._run = edges, edges.engine.values
        else:
            self.alone, self._run = isolation.Isolation(setup, ablation), self.engine.values
        self.design.require_enough()
        self.nodes = list(dict.fromkeys(piece.node for piece in self.alone.pieces))
        clean, empty = self.values([self.alone.without([]), self.alone.only([])])
        direction = 1 if self.mean(clean - empty) > 0 else -1
        self.whole = direction * (clean - empty)
        self.noise = self.engine.noise() / max(self.mean(self.whole), 1e-300)
        if stats.mean(self.whole, self.design).interval(setup.levels.alpha)[0] <= 0:
            raise Unknown(
                "the metric does not clearly differ between the model and an empty circuit",
                "use items on which the behaviour is then lost",
            )

    def values(self, conditions: Sequence[Any]) -> Floats:
        return finite(self._run(conditions))

    def mean(self, values: Floats) -> float:
        return float(self.design.unit_means(values).mean())

    def share(self, values: Floats) -> stats.Estimate:
        return stats.ratio(values, self.whole, self.design)

    def rank(
        self,
        check: PredictionSpec,
        like: Sequence[Piece],
        strength: Callable[[Sequence[Piece]], float],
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
        notes = []
        if self.graph and len(values) > MOST_SHOWN:
            nearest = sorted(values, key=lambda name: abs(values[name] - estimate.value))
            notes.append(f"of {len(values):,} removals, the {MOST_SHOWN} worst are shown")
            values = {name: values[name] for name in nearest[:MOST_SHOWN]}
        finding = Finding(
            "",
            status,
            reason,
            next_step=f"{more_data(self.design)}, or controls" if status is Status.UNKNOWN else "",
            notes=[*notes, ", ".join(f"{name} {share:.0%}" for name, share in values.items())],
            estimate=estimate.value,
            interval=estimate.interval(self.setup.levels.alpha),
            details=counts(self.design) | {"by_node": values, "bar": bar},
        )
        return (
            with_edges(finding, self.graph) if self.graph and not self.setup.is_repeat else finding
        )


def split(pieces: Iterable[Piece], node: str | None) -> tuple[list[Piece], list[Piece]]:
    """The node's pieces, and the rest."""
    return [p for p in pieces if p.node == node], [p for p in pieces if p.node != node]
