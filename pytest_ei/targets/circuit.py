"""A target of several named components, each at its own tokens, with edges between them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import PlainValidator, model_validator

from pytest_ei.errors import ClaimError
from pytest_ei.frozen import OneOrMore, SpecError, suggest
from pytest_ei.spec.claims.checks import PredictionSpec
from pytest_ei.spec.claims.edge import LOGITS, Edge, EdgeLike
from pytest_ei.spec.claims.targets import TARGETS, TargetSpec
from pytest_ei.spec.models.dictionary import Dictionary
from pytest_ei.targets.axes import Axis
from pytest_ei.targets.base import Target, as_target
from pytest_ei.verdict import Finding, missing

if TYPE_CHECKING:
    from pytest_ei.runtime.discovery.anatomy import Anatomy
    from pytest_ei.runtime.parts import Part


def _nodes(value: Any) -> tuple[tuple[str, TargetSpec], ...]:
    if not isinstance(value, Mapping | tuple | list) or not value:
        raise ValueError("name each node, as `name movers: {heads: [L9H9], at: last}`")
    nodes = []
    for name, keys in dict(value).items():
        try:
            nodes.append((str(name), TARGETS.parse_inline(keys)))
        except SpecError as error:
            raise error.under(name) from None
    return tuple(nodes)


@TARGETS.add
class Circuit(Target):
    """Named targets, its nodes, and the edges that the claim says run between them."""

    kind = positional = "circuit"
    level = "a circuit"
    has_nodes = True

    circuit: Annotated[tuple[tuple[str, TargetSpec], ...], PlainValidator(_nodes)]
    edges: Annotated[tuple[EdgeLike, ...], OneOrMore] = ()

    @model_validator(mode="after")
    def _connected(self) -> Self:
        if "at" in self.model_fields_set:
            raise ValueError("a circuit has no tokens of its own; give `at` on each node")
        for edge in self.edges:
            self.node(edge.sender)
            if edge.receiver != LOGITS:
                self.node(edge.receiver)
        return self

    @property
    def nodes(self) -> dict[str, TargetSpec]:
        return dict(self.circuit)

    def node(self, name: str) -> TargetSpec:
        if name not in self.nodes:
            raise ClaimError(f"the circuit has no node `{name}`; {suggest(name, self.nodes)}")
        return self.nodes[name]

    @property
    def is_fitted(self) -> bool:
        return any(node.is_fitted for node in self.nodes.values())

    @property
    def depends_on_basis(self) -> bool:
        return any(node.depends_on_basis for node in self.nodes.values())

    @property
    def required_axes(self) -> tuple[Axis, ...]:
        return tuple(axis for node in self.nodes.values() for axis in as_target(node).required_axes)

    @property
    def windows(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(at for node in self.nodes.values() for at in node.windows))

    @property
    def label(self) -> str:
        return f"a circuit of {', '.join(self.nodes)}"

    @property
    def dictionaries(self) -> list[str | Dictionary]:
        found = (each for node in self.nodes.values() for each in node.dictionaries)
        return list(dict.fromkeys(found))

    def parts(self, anatomy: Anatomy) -> list[Part]:
        return [
            replace(part, at=part.at or node.at)
            for node in self.nodes.values()
            for part in as_target(node).parts(anatomy.for_node(node))
        ]

    def keeping_its_best(self) -> Target:
        return self.but(circuit={name: as_target(x).keeping_its_best() for name, x in self.circuit})

    def best_alone(self) -> Target:
        return self.but(circuit={name: as_target(x).best_alone() for name, x in self.circuit})

    def left_untested(self, changes: Sequence[PredictionSpec]) -> Iterator[Finding]:
        tested = [edge for check in changes if (edge := _edge_of(check))]
        for edge in self.edges:
            if edge not in tested:
                advice = f"predict `path: {{edge: {edge}, drops: ...}}`"
                yield missing("edge", f"the edge {edge} is not tested", advice)
        alone = {check.node for check in changes} | {edge.sender for edge in tested}
        ends = {end for edge in (*self.edges, *tested) for end in (edge.sender, edge.receiver)}
        is_tested_whole = any(not (check.node or _edge_of(check)) for check in changes)
        for name, node in self.nodes.items():
            advice = f"predict `ablate: {{node: {name}, drops: ...}}`"
            if node.has_nodes and any(each.has_placebos for each in node.nodes.values()):
                reason = f"the node {name} holds a direction that cannot meet its placebos there"
                yield missing("node", reason, "make that direction a node of its own")
            elif name in alone:
                continue
            elif node.has_placebos:
                reason = f"the node {name} is a direction, and meets its placebos only when alone"
                yield missing("node", reason, advice)
            elif not (is_tested_whole or name in ends):
                yield missing("node", f"the node {name} is not tested", advice)


def _edge_of(check: PredictionSpec) -> Edge | None:
    edge = getattr(check, "edge", None)
    return edge if isinstance(edge, Edge) else None
