"""Searches heads or MLPs on the discovery split, corrected for the search by the max statistic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pytest_ei.errors import Unknown
from pytest_ei.runtime import moves
from pytest_ei.runtime.interventions.attention import attention_by_head
from pytest_ei.runtime.metrics import engine_for
from pytest_ei.runtime.parts import Part
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.site import Site
from pytest_ei.stats.corrections import sign_flip_sweep
from pytest_ei.stats.design import Floats, finite


def ranked(setup: Setup, scores: Floats, noun: str, *, must_stand_out: bool) -> list[int]:
    """The candidates that stand out from chance, best first. `scores` is [candidates, rows]."""
    units = np.stack([setup.design.unit_means(each) for each in finite(scores)])
    adjusted = sign_flip_sweep(units, seed=setup.seed)
    by_mean = list(np.argsort(-units.mean(axis=1), kind="stable"))
    standing_out = [index for index in by_mean if adjusted[index] <= setup.claim.alpha]
    if must_stand_out and not standing_out:
        raise Unknown(
            f"none of {len(scores)} {noun} stands out on the discovery items "
            f"(least corrected p = {adjusted.min():.2g})",
            "add discovery items or groups",
        )
    return standing_out or by_mean


def attention_paid(setup: Setup, to: str) -> Floats:
    """[heads, rows]: each of the target's heads' attention to those tokens, less their mean."""
    shares = attention_by_head(setup, to)
    return shares - shares.mean(axis=0)


def ablation_effects(setup: Setup, candidates: Sequence[Part], ablation: str) -> Floats:
    """[candidates, rows]: how far ablating each moves the metric. They come in order of layer."""
    engine, by_site = engine_for(setup, setup.prompts), dict[Site, list[Part]]()
    for part in candidates:
        by_site.setdefault(part.site, []).append(part)
    # One intervention for each layer serves all of its heads.
    shared = moves.ablation(setup, ablation, [parts[0] for parts in by_site.values()])
    changes = []
    for (site, parts), intervention in zip(by_site.items(), shared, strict=True):
        setup.progress(f"sweeping layer {site.layer}")
        edits = [[replace(intervention, part=part).edit()] for part in parts]
        baseline, *values = engine.values([(), *edits])
        changes += [each - baseline for each in values]
    return np.stack(changes)
