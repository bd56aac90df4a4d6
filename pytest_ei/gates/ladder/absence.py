"""Everywhere that a structure is looked for, before it is called absent."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from operator import methodcaller

from pytest_ei.errors import NoSuchPartError
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.targets import Target
from pytest_ei.targets.circuit import Circuit
from pytest_ei.targets.components import Sweep
from pytest_ei.targets.subspaces import Layer

_EMBEDDING = "blocks.0.hook_resid_pre"


def searches(there: Study, rule: Target, *, anywhere: bool) -> dict[Target, str]:
    """The rung's own target, and others by name. `rule` is as it is used on the claim's model."""
    given = there.claim.target
    named = [(given, ""), (_each_node(_best_alone, given), "the best alone")]
    if anywhere and not rule.dictionaries:
        moved = [] if there.model.is_source else _in_every_layer(rule, there.subject.n_layers)
        others = [(rule, "where the model has it"), *moved]
        named += [(target, name) for target, name in others if _fits(target, there)]
    found: dict[Target, str] = {}
    for target, name in named:
        found.setdefault(_each_node(methodcaller("keeping_its_best"), target), name)
    return found


def _each_node(change: Callable[[Target], Target], target: Target) -> Target:
    if not isinstance(target, Circuit):
        return change(target)
    changed = partial(_each_node, change)
    return target.but(circuit={name: changed(node) for name, node in target.nodes.items()})


def _best_alone(target: Target) -> Target:
    """In a mean over several heads, idle ones would hide the one that does the work."""
    return target.but(top=1) if isinstance(target, Sweep) else target


def _fits(rule: Target, there: Study) -> bool:
    try:
        rule.locate(there)
    except NoSuchPartError:
        return False
    return True


def _in_every_layer(rule: Target, layers: int) -> Iterator[tuple[Target, str]]:
    if isinstance(rule, Sweep):
        yield rule.but(layers=None), "in all layers"
        for layer in range(layers):
            yield rule.but(layers=(layer,), top=1), f"the best of layer {layer}"
    elif own := getattr(rule, "site", None):
        sites = (re.sub(r"^blocks\.\d+", f"blocks.{layer}", own) for layer in range(layers))
        key = "layer" if isinstance(rule, Layer) else "site"
        # The embedding has computed nothing, and is often too constant for a rule to fit.
        yield from ((rule.but(**{key: site}), f"at {site}") for site in sites if site != _EMBEDDING)
