"""Sorts a dictionary's latents: into classes by what a fine-tune did, and into groups by firing."""

from __future__ import annotations

import math
from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np
import torch

from pytest_ei import analysis
from pytest_ei.errors import Unknown
from pytest_ei.runtime.dictionaries.coder import Coder
from pytest_ei.runtime.discovery.pinned import on_pinned
from pytest_ei.runtime.interventions.members import Members
from pytest_ei.runtime.latents import reconstruction
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.models.dictionary import Dictionary
from pytest_ei.spec.models.model import Model
from pytest_ei.stats.design import Floats
from pytest_ei.verdict import Status

_LEAST_FIRING = 10
_NEW_FACTOR, _REWEIGHTED_FACTOR = 5, 1.5
_ROWS_FOR_CHOOSING = 32


class GroupingRule(Hashable, Protocol):
    """How a group of latents is to be found."""

    @property
    def dictionary(self) -> str | Dictionary: ...
    @property
    def base(self) -> str | Model | None: ...
    @property
    def among(self) -> str | None: ...
    @property
    def method(self) -> Literal["kmeans", "hierarchical"]: ...
    @property
    def k(self) -> int | None: ...
    @property
    def coalition(self) -> str: ...
    @property
    def is_clustered(self) -> bool: ...


@dataclass(frozen=True)
class Activity:
    """For each row and latent."""

    means: Floats  # in the stream's units
    counts: Floats  # of the tokens on which it fires


def activity(setup: Setup, coder: Coder) -> Activity:
    @torch.no_grad()
    def measure() -> Activity:
        reconstruction(setup.examples, coder)
        (seen,) = setup.examples.samples(setup.prompts, [(coder.site, at)])
        x, counted = seen.table, seen.ordinary[..., None]
        sums = np.zeros((2, len(setup.items), coder.size))
        rows = np.array([prompt.index for prompt in setup.prompts])
        for start in range(0, len(x), 16):
            some = slice(start, start + 16)
            values = coder.weights(x[some]).where(counted[some], 0)
            for total, each in zip(sums, (values, values != 0), strict=True):
                np.add.at(total, rows[some], each.sum(1).cpu().numpy())
        lengths = coder.rows(torch.arange(coder.size, device=x.device)).norm(dim=-1).cpu().numpy()
        tokens = np.bincount(rows, seen.ordinary.sum(1).cpu().numpy()).clip(1)
        return Activity(sums[0] * lengths / tokens[:, None], sums[1])

    at = setup.places().own
    return setup.study.once(("activity", coder, *(p.tokens for p in setup.prompts), *at), measure)


def in_base(setup: Setup, base: str | Model) -> Setup:
    """The very same tokens in the model before fine-tuning, whose own BOS may differ."""
    study = setup.study.variant(model=base)
    tokeniser = copy(setup.tokeniser)
    tokeniser.subject = study.subject.as_language_model()  # whose unembedding scores the metric
    examples = replace(setup.text_examples, tokeniser=tokeniser, once=study.once, read=study.read)
    other = setup.using(study=study, given_items=setup.items, given_examples=examples)
    used = sorted({token for prompt in setup.prompts for token in prompt.tokens})
    own, theirs = (each.language_model.tokenizer for each in (setup, other))
    if own and theirs and own.convert_ids_to_tokens(used) != theirs.convert_ids_to_tokens(used):
        raise Unknown("the two models have different vocabularies", "name the model's own `base`")
    return other


def classes(setup: Setup, rule: GroupingRule) -> dict[str, list[int]]:
    """On the discovery split. A latent that hardly fires in either model has no class."""
    assert rule.base is not None
    setup = on_pinned(setup)
    here, coder = setup.on_resampled_discovery(), setup.study.coder(rule.dictionary)
    tuned, base = activity(here, coder), activity(in_base(here, rule.base), coder)
    now, before = tuned.counts.sum(axis=0), base.counts.sum(axis=0)
    weight, old_weight = np.abs(tuned.means).sum(axis=0), np.abs(base.means).sum(axis=0)
    named = np.select(
        [
            np.maximum(now, before) < _LEAST_FIRING,
            now >= _NEW_FACTOR * before,
            before >= _NEW_FACTOR * now,
            np.maximum(weight, old_weight) > _REWEIGHTED_FACTOR * np.minimum(weight, old_weight),
        ],
        ["", "new", "lost", "reweighted"],
        "shared",
    )
    return {
        name: np.flatnonzero(named == name).tolist()
        for name in ("shared", "new", "lost", "reweighted")
    }


def clustering(setup: Setup, rule: GroupingRule, *, tested: bool = False) -> analysis.Coalitions:
    """The groups on the discovery split, as latents. Only if `tested` is their null drawn."""
    if not tested:  # a test is of the weights that are judged
        setup = on_pinned(setup)

    def find() -> analysis.Coalitions:
        coder = setup.study.coder(rule.dictionary)
        among = classes(setup, rule)[rule.among] if rule.among else range(coder.size)
        if not rule.is_clustered:
            groups = [list(among)] if among else []
            return analysis.Coalitions(Status.UNKNOWN, None, f"no latent is {rule.among}", groups)
        here = setup.on_resampled_discovery()
        x = activity(here, coder).means[:, among]
        draws = max(39, math.ceil(1 / setup.claim.alpha) - 1) if tested else 0
        found = analysis.coalitions(
            x,
            k=rule.k,
            method=rule.method,
            draws=draws,
            alpha=setup.claim.alpha,
            checks=setup.levels.checks,
            seed=setup.seed,
        )
        return replace(found, groups=[[among[i] for i in group] for group in found.groups])

    found = setup.study.once(("clustering", rule, setup.fitting_seed, tested), find)
    if not found.groups:
        raise Unknown(f"no group could be formed: {found.reason}", "add discovery items")
    return found


def chosen(setup: Setup, rule: GroupingRule) -> list[int]:
    groups, coder = clustering(setup, rule).groups, setup.study.coder(rule.dictionary)
    if len(groups) == 1:
        return groups[0]
    here = setup.on_resampled_discovery()
    if rule.coalition == "loudest":
        means = np.abs(activity(here, coder).means)
        return max(groups, key=lambda group: means[:, group].sum())
    sample = sampled(here)
    changes = Members(sample, coder, [each for group in groups for each in group]).changes(groups)
    return groups[int(np.abs(changes.mean(axis=1)).argmax())]


def sampled(discovery: Setup) -> Setup:
    """Few enough rows to try many ablations on."""
    items = discovery.items
    order = np.random.default_rng(discovery.seed).permutation(len(items))
    return discovery.using(given_items=items.only(order < _ROWS_FOR_CHOOSING))


def coder_of(setup: Setup) -> Coder:
    """The dictionary in which the claim's coalition was found."""
    return setup.study.coder(setup.claim.target.dictionaries[0])
