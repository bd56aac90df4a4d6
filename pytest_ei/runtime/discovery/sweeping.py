"""Searches heads or MLPs on the discovery split, corrected for the search by the max statistic."""

from __future__ import annotations

import numpy as np

from pytest_ei import stats
from pytest_ei.errors import NoSuchPartError, Unknown
from pytest_ei.runtime import moves
from pytest_ei.runtime.discovery.anatomy import ModelAnatomy
from pytest_ei.runtime.inputs.splits import resampled_discovery
from pytest_ei.runtime.interventions.attention import attention_by_head
from pytest_ei.runtime.metrics import engine_for
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.claims.targets import Target
from pytest_ei.stats.corrections import sign_flip_sweep
from pytest_ei.stats.design import Floats
from pytest_ei.targets.components import Heads, MLPs, Sweep


class _KeepsItsBest(Sweep):
    """Where no candidate stands out, it takes the best all the same."""


def keeping_its_best(rule: Target) -> Target:
    """To show that a structure is absent, a sweep must give candidates that can fail the test."""
    return _KeepsItsBest(**rule.model_dump(exclude_unset=True)) if isinstance(rule, Sweep) else rule


def sweep(setup: Setup, rule: Sweep) -> Target:
    """The `top` candidates with the largest mean, among those that stand out from chance."""
    here, subject = resampled_discovery(setup), setup.subject
    is_heads = rule.sweep == "heads"
    layers = rule.layers or subject.layers_with("attn.hook_z" if is_heads else "hook_mlp_out")
    if not layers:
        raise NoSuchPartError(f"{subject.name} has no {rule.sweep} to sweep")
    candidates = [
        (layer, index)
        for layer in layers
        for index in range(subject.heads_in(layer) if is_heads else 1)
    ]
    if rule.attends is not None:
        everyone = here.using(target=Heads.parse({"heads": candidates, "at": rule.at}))
        shares = attention_by_head(everyone, rule.attends)
        scores, design = shares - shares.mean(axis=0), here.design
    else:
        scores, design = ablation_effects(here, rule, layers), here.design
    units = np.stack([design.unit_means(each) for each in stats.design.finite(scores)])
    adjusted = sign_flip_sweep(units, seed=setup.seed)
    by_mean = list(np.argsort(-units.mean(axis=1), kind="stable"))
    ranked = [i for i in by_mean if adjusted[i] <= setup.claim.alpha]
    if isinstance(rule, _KeepsItsBest):
        ranked = ranked or by_mean
    if not ranked:
        raise Unknown(
            f"none of {len(candidates)} {rule.sweep} stands out on the discovery items "
            f"(least corrected p = {adjusted.min():.2g})",
            "add discovery items or groups",
        )
    chosen = [candidates[i] for i in ranked[: rule.top]]
    if is_heads:
        return Heads(heads=tuple(chosen), at=rule.at)
    return MLPs(mlps=tuple(layer for layer, _ in chosen), at=rule.at)


def ablation_effects(setup: Setup, rule: Sweep, layers: tuple[int, ...]) -> Floats:
    """[candidates, rows]: how far ablating each moves the metric in the rule's direction."""
    anatomy, engine = (
        ModelAnatomy(setup.subject, setup.study.paths),
        engine_for(setup, setup.prompts),
    )
    by_layer = [
        [anatomy.heads(layer, [head]) for head in range(setup.subject.heads_in(layer))]
        if rule.sweep == "heads"
        else [anatomy.whole(f"blocks.{layer}.hook_mlp_out")]
        for layer in layers
    ]
    # One move for each layer serves all of its heads.
    shared = moves.ablation(setup, rule.with_, [parts[0] for parts in by_layer])
    changes = []
    for layer, parts, move in zip(layers, by_layer, shared, strict=True):
        setup.progress(f"sweeping layer {layer}")
        edits = [[moves.Intervention(part, move.positions, move.wanted).edit()] for part in parts]
        baseline, *values = engine.values([(), *edits])
        changes += [each - baseline for each in values]
    return np.stack(changes) * (-1 if rule.by == "drop" else 1)
