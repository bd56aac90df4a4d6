"""A set of edges between single heads and MLPs, as a target."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import PlainValidator, PositiveInt, model_validator

from pytest_ei.errors import NoSuchPartError
from pytest_ei.files.paths import Paths
from pytest_ei.frozen import Frozen, Text, listed
from pytest_ei.spec.claims.checks import PredictionSpec
from pytest_ei.spec.claims.graph import Listing, Node, link_named, node_named, read_graph
from pytest_ei.spec.claims.targets import TARGETS, TargetSpec
from pytest_ei.spec.site import Hook, Site
from pytest_ei.targets.base import Target
from pytest_ei.verdict import Finding, missing

if TYPE_CHECKING:
    from pytest_ei.runtime.discovery.anatomy import Anatomy
    from pytest_ei.runtime.interventions.graphs import FoundGraph
    from pytest_ei.runtime.parts import Part
    from pytest_ei.runtime.setup import Setup

_CLASSES = ("heads", "mlps")


class EdgeRule(Frozen):
    """Scores every edge on the discovery split, at `steps` points from counterfactual to prompt."""

    fit: Literal["integrated_gradients"]
    steps: PositiveInt = 5


def _graph(value: Any) -> Path | EdgeRule | tuple[str, ...]:
    if isinstance(value, EdgeRule | Mapping):
        return EdgeRule.parse(value)
    if isinstance(value, Path) or (isinstance(value, str) and "->" not in value):
        if not Path(value).suffix:
            raise ValueError("give a .json file, a list of edges, or {fit: integrated_gradients}")
        return Path(value)
    if not (links := sorted(set(map(link_named, listed(value))))):
        raise ValueError("the list is empty; name at least one edge")
    return tuple(map(str, links))


@TARGETS.add
class Graph(Target):
    """Edges from a file, a list or a rule; with `top`, the best by score.

    `faithful`, `complete` and `minimal` run its edges. All other checks see its heads and MLPs.
    """

    kind = positional = "graph"
    level = "edges"

    graph: Annotated[Path | EdgeRule | tuple[str, ...], PlainValidator(_graph)]
    top: PositiveInt | None = None
    at: Text = "all"

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.at != "all":
            raise ValueError("a graph's edges act at every token; give `at` on a check instead")
        if self.is_fitted and self.top is None:
            raise ValueError("add `top`: how many edges the rule is to take")
        if self.top and isinstance(self.graph, tuple):
            raise ValueError("a list of edges has no scores; remove `top`")
        return self

    @property
    def is_fitted(self) -> bool:
        return isinstance(self.graph, EdgeRule)

    @property
    def label(self) -> str:
        if isinstance(self.graph, tuple):
            return f"a graph of {len(self.graph):,} listed edge{'s' * (len(self.graph) > 1)}"
        edges = f"the top {self.top:,} edges" if self.top else "the edges"
        if isinstance(self.graph, EdgeRule):
            return f"a graph of {edges} by integrated gradients"
        return f"a graph of {edges} in {self.graph.name}"

    @property
    def reports_what_it_found(self) -> bool:
        return self.is_fitted

    def node(self, name: str) -> TargetSpec:
        if name.casefold() in _CLASSES:
            return _Nodes(of=self, name=name.casefold())
        return _Nodes(of=self, name=str(node_named(name)))

    def require_readable(self, paths: Paths) -> None:
        if not self.is_fitted:
            self._listing(paths).taken(self.top)

    def left_untested(self, changes: Sequence[PredictionSpec]) -> Iterator[Finding]:
        if not any(getattr(check, "runs_edges", False) for check in changes):
            advice = "predict `faithful: {with: resample, keeps: ...}`"
            yield missing("edge", "no prediction runs the graph's edges", advice)

    def graph_in(self, setup: Setup) -> FoundGraph:
        from pytest_ei.runtime.discovery import graphs

        study, seed = setup.study, setup.fitting_seed if self.is_fitted else None
        if not isinstance(self.graph, EdgeRule):
            read = partial(
                graphs.listed, setup.language_model, self._listing(study.paths), self.top
            )
            return study.once(("graph", self), read)
        assert self.top is not None
        # As with any rule, other items and BOS test the same graph, and a seed finds it afresh.
        stated = setup.of(study.pinned).using(target=self, fitting_seed=seed)
        find = partial(graphs.found, stated, self.graph.steps, self.top)
        return study.pinned.once(("graph", self, seed), find)

    def nodes_in(self, anatomy: Anatomy) -> list[Node]:
        """Its heads and MLPs; before a rule has been applied, those that it could find."""
        from pytest_ei.runtime.discovery import graphs
        from pytest_ei.runtime.engine.wiring import Wiring

        subject = anatomy.subject.as_language_model()
        if anatomy.setup:
            found = self.graph_in(anatomy.setup)
        elif self.is_fitted:
            return Wiring.of(subject).senders[1:]
        else:
            found = graphs.listed(subject, self._listing(anatomy.paths), self.top)
        return [found.wiring.senders[row] for row in found.wiring.used(found.mask)]

    def parts(self, anatomy: Anatomy) -> list[Part]:
        parts = _parts(anatomy, self.nodes_in(anatomy))
        return parts or [anatomy.whole(Site.at(0, Hook.RESID_PRE))]

    def _listing(self, paths: Paths) -> Listing:
        if isinstance(self.graph, Path):
            return read_graph(paths.find(self.graph))
        assert isinstance(self.graph, tuple)
        return Listing("the graph", tuple(map(link_named, self.graph)))


class _Nodes(Target):
    """One node of a graph, or all its heads, or all its MLPs."""

    kind = "nodes"

    of: Graph
    name: str
    at: Text = "all"

    @property
    def is_fitted(self) -> bool:
        return self.of.is_fitted

    @property
    def label(self) -> str:
        names = {"heads": "the graph's heads", "mlps": "the graph's MLPs"}
        return names.get(self.name, f"the node {self.name}")

    def parts(self, anatomy: Anatomy) -> list[Part]:
        nodes = self.of.nodes_in(anatomy)
        if own := [x for x in nodes if self.name in (str(x), "heads" if x.is_head else "mlps")]:
            return _parts(anatomy, own)
        raise NoSuchPartError(
            f"`{self.name}` names none of the graph's heads and MLPs; choose from: "
            f"{', '.join(map(str, nodes)):.200}"
        )


def _parts(anatomy: Anatomy, nodes: Sequence[Node]) -> list[Part]:
    return [
        anatomy.heads(layer, [node.head for node in own])
        if is_head
        else anatomy.whole(Site.at(layer, Hook.MLP_OUT))
        for (layer, is_head), own in groupby(nodes, lambda node: (node.layer, node.is_head))
    ]
