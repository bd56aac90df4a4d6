"""Turns each claim into a collector with a test for each gate, and one for its ladder."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pytest

import pytest_ei.checks  # noqa: F401  (defines the built-in kinds)
from pytest_ei.errors import ClaimError
from pytest_ei.plugin.judging import LINKS, Judging, Link
from pytest_ei.plugin.overriding import override_of
from pytest_ei.spec.claims.checks import EVIDENCE, PREDICTIONS
from pytest_ei.spec.claims.claim import Claim, named_claims
from pytest_ei.spec.claims.located import Located, load_claim
from pytest_ei.spec.claims.targets import TARGETS


def add_kind(kind: Any) -> None:
    registries: list[Any] = [EVIDENCE, PREDICTIONS, TARGETS]
    for registry in registries:
        if isinstance(kind, type) and issubclass(kind, registry.base):
            registry.add(kind)
            return
    raise pytest.UsageError(
        f"`pytest_ei_checks` or `pytest_ei_targets` returned {kind!r}, which is not an "
        "ei.Evidence, ei.Prediction or ei.Target class; return the classes themselves"
    )


class ClaimFile(pytest.File):
    def collect(self) -> Iterable[pytest.Item]:
        Judging.of(self.config).require_own_id(self)
        try:
            claim = load_claim(self.path)
        except ClaimError as error:
            raise self.CollectError(str(error)) from None
        _place(self, claim, None)
        return _gate_items(self, claim)


class ClaimVariable(pytest.Collector):
    def __init__(self, *, claim: Claim, **keys: Any) -> None:
        super().__init__(**keys)
        self.claim = claim
        Judging.of(self.config).require_own_id(self, claim)
        _place(self, claim, self.nodeid.partition("::")[2])

    def collect(self) -> Iterable[pytest.Item]:
        return _gate_items(self, self.claim)


class GateItem(pytest.Function):
    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, self.nodeid.replace("::", " ")


def claims_in(
    collector: pytest.Module | pytest.Class, name: str, obj: object
) -> list[pytest.Collector]:
    return [
        ClaimVariable.from_parent(collector, name=key, claim=claim)
        for key, claim in named_claims(name, obj, vars(collector.obj))
    ]


def link_own_checks(function: Any, made: Any) -> None:
    """Tie the tests that pytest made of a function to the claims that count it."""
    for claim, own in vars(function).get("ei_claims", ()):
        for item in made if isinstance(made, list) else filter(None, [made]):
            item.stash.setdefault(LINKS, []).append(Link(claim, own.gate, own))
            item.add_marker(pytest.mark.filterwarnings("error::pytest.PytestReturnNotNoneWarning"))
            item.extra_keyword_matches.update(filter(None, [str(own.gate), claim.origin[1]]))
            Judging.of(item.config).own_tests.setdefault(id(own), {})[item.nodeid] = None


def _place(node: pytest.Collector, claim: Claim, name: str | None) -> None:
    located = Located(claim, node.config.rootpath, node.path, name, is_collected=True)
    try:
        override = override_of(node.config, claim.model, located.paths)
    except ClaimError as error:
        raise node.CollectError(f"--ei-model: {error}") from None
    Judging.of(node.config).claims[node.nodeid] = replace(located, override=override)


def _gate_items(parent: pytest.Collector, claim: Claim) -> list[pytest.Item]:
    def gate_test(request: pytest.FixtureRequest) -> None:
        Judging.of(request.config).judge(request.node)

    items: list[pytest.Item] = []
    for gate in claim.steps:
        items.append(GateItem.from_parent(parent, name=str(gate), callobj=gate_test))
        items[-1].stash[LINKS] = [Link(claim, gate, None)]
    return items
