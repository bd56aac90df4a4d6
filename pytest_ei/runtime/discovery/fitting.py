"""Finds a direction or subspace on the discovery split."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.runtime import features, moves
from pytest_ei.runtime.inputs.responses import Responses
from pytest_ei.runtime.metrics import engine_for
from pytest_ei.runtime.parts import Span, Whole
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.subjects.symmetry import Frame
from pytest_ei.spec.claims.targets import Fit
from pytest_ei.spec.site import Site
from pytest_ei.stats.classify import Labels, fit_probe
from pytest_ei.stats.design import Floats, finite

_DAS_ROWS = 64


@dataclass(frozen=True)
class Classes:
    """What a direction is fitted to. Rows of one unit depend on each other."""

    activations: list[Floats]  # at each site
    labels: Labels
    units: NDArray[np.intp]


def fit_vectors(setup: Setup, site: Site, rule: Fit, frame: Frame) -> Tensor:
    """[rank, width]. The rule sees the site only along the axes of `frame`."""
    discovery = setup.on_resampled_discovery()
    if rule.fit == "das":
        return _distributed_alignment(discovery.using(at=rule.at), site, rule, frame)
    if rule.fit == "principal":
        discovery = at_its_tokens(discovery, rule)
        kept = features.ordinary_rows(discovery, Whole(setup.subject, site))
        x = frame.seen(_seen(discovery, site)[kept])
        vectors = principal(x - x.mean(axis=0), rule.rank or 1)
    else:
        found = classes(discovery, [site], rule)
        vectors = between_classes(frame.seen(found.activations[0]), found.labels, rule)
    return frame.in_site(vectors)


def classes(setup: Setup, sites: Sequence[Site], rule: Fit) -> Classes:
    """By the rule's column; with no labels, prompts against their counterfactuals."""
    setup = at_its_tokens(setup, rule)
    seen, items, design = [_seen(setup, site) for site in sites], setup.items, setup.design

    def ordinary_rows(labels: Labels | None = None, *, counterfactual: bool = False) -> Any:
        of_part = partial(features.ordinary_rows, classes=labels, counterfactual=counterfactual)
        return np.all([of_part(setup, Whole(setup.subject, site)) for site in sites], axis=0)

    if items.has(rule.label) or rule.label != "label" or not items.has("counterfactual"):
        kept = ordinary_rows(labels := features.labels(setup, rule.label))
        units = np.unique(design.unit_of_row[kept], return_inverse=True)[1]
        return Classes([x[kept] for x in seen], labels[kept], units)
    kept = ordinary_rows() & ordinary_rows(counterfactual=True)
    if not (count := kept.sum()):
        raise Unknown("each pair has a token of huge norm at this position", "try another")
    others = (_seen(setup, site, counterfactual=True) for site in sites)
    both = [np.vstack([x[kept], other[kept]]) for x, other in zip(seen, others, strict=True)]
    return Classes(both, np.repeat(["1", "0"], count), np.tile(np.arange(count), 2))


def at_its_tokens(setup: Setup, rule: Fit) -> Setup:
    here = setup.using(at=rule.at)
    if rule.at != "response" or not here.examples.goes_on(rule.at):
        return here
    return here.using(given_examples=Responses.to(here.text_examples, here.continued))


def _seen(setup: Setup, site: Site, *, counterfactual: bool = False) -> Floats:
    whole = [Whole(setup.subject, site)]
    return finite(features.coordinates(setup, whole, counterfactual=counterfactual))


def principal(centred: Floats, rank: int) -> Floats:
    """Each a standard deviation long, and pointing to the longer tail, which no basis decides."""
    if np.linalg.matrix_rank(centred) < rank:
        raise Unknown("the discovery items hardly vary at this site and position", "try another")
    scores = centred @ (vectors := _leading(centred, rank)).T
    return vectors * (scores.std(axis=0) * np.where((scores**3).sum(axis=0) < 0, -1, 1))[:, None]


def between_classes(x: Floats, y: Labels, rule: Fit) -> Floats:
    """A single direction points to the later label, and spans the gap between the classes."""
    means = np.stack([x[y == label].mean(axis=0) for label in np.unique(y)])
    if (rank := rule.rank or len(means) - 1) >= len(means):
        raise ClaimError(
            f"the labels have {len(means)} classes, so this fit gives a rank of "
            f"{len(means) - 1} at most; lower `rank`, or use `fit: das`"
        )
    gap = means[1] - means[0]
    if np.linalg.matrix_rank(means[1:] - means[0], tol=1e-6 * np.abs(means).max()) < rank:
        raise Unknown(
            "the classes do not differ at this site and position",
            "try another; or, if pairs are listed both ways round, give the fit a `label` column",
        )
    rows = means if rule.fit == "mean_difference" else fit_probe(x, y).weights
    vectors = _leading(rows - rows.mean(axis=0) if len(rows) > 1 else rows, rank)
    return vectors * (vectors @ gap) if len(means) == 2 else vectors


def _leading(rows: Floats, rank: int) -> Floats:
    return np.linalg.svd(rows, full_matrices=False)[2][:rank]


def _distributed_alignment(setup: Setup, site: Site, rule: Fit, frame: Frame) -> Tensor:
    """The subspace whose exchange brings the metric nearest to the counterfactual's own."""
    subject, items, seed = setup.subject, setup.items, setup.seed
    count = math.ceil(len(items) / _DAS_ROWS)
    batch_of = np.random.default_rng(seed).permutation(len(items)) % count
    batches = []
    for index in np.unique(batch_of):
        batch = setup.using(given_items=items.only(batch_of == index))
        (intervention,) = moves.interchange(batch, parts=[Whole(subject, site)])
        (goal,) = finite(engine_for(batch, batch.counterfactuals).values([()]))
        engine = batch.model_engine(batch.prompts)
        batches.append((engine, intervention, torch.tensor(goal).to(subject.device)))

    width = subject.width(site)
    start = torch.randn(rule.rank or 1, width, generator=torch.Generator().manual_seed(seed))
    vectors = (start / math.sqrt(width)).to(subject.device).requires_grad_()
    optimiser = torch.optim.Adam([vectors], lr=0.5 / math.sqrt(width))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, rule.steps)
    with torch.enable_grad():
        for step in range(rule.steps):
            setup.progress(f"fitting the subspace, step {step + 1} of {rule.steps}")
            engine, intervention, goal = batches[step % len(batches)]
            edit = replace(intervention, part=Span(subject, site, frame.in_site(vectors))).edit()
            loss = (engine.differentiable([[edit]])[0] - goal).square().mean()
            if not loss.requires_grad:
                raise ClaimError(
                    "`fit: das` needs the metric's gradient, and this metric has none; use a "
                    "built-in metric, or return a tensor without `.item()` or `.detach()`"
                )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    basis = Span(subject, site, frame.in_site(vectors.detach())).basis
    if (
        len(basis) == 1
        and items.has(rule.label)
        and len(set(y := features.labels(setup, rule.label))) == 2
    ):
        along = features.coordinates(setup, [Span(subject, site, basis)])[:, 0]
        kept = features.ordinary_rows(setup, Span(subject, site, basis), y)
        along, y = along[kept], y[kept]
        return basis * float(along[y == max(y)].mean() - along[y == min(y)].mean())
    return basis
