"""A graph's edges in one model: as they are listed, or as integrated gradients find them."""

from __future__ import annotations

from itertools import chain, islice

import numpy as np

from pytest_ei.errors import NoSuchPartError, Unknown
from pytest_ei.runtime.engine.backgrounds import EMBEDDING
from pytest_ei.runtime.engine.edge_scores import edge_scores
from pytest_ei.runtime.engine.wiring import Wiring
from pytest_ei.runtime.interventions.graphs import FoundGraph, backgrounds_of
from pytest_ei.runtime.metrics import engine_for
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.subjects.language_model import LanguageModel
from pytest_ei.spec.claims.graph import LARGEST_MULTIPLE, LOGITS, Link, Listing, Node
from pytest_ei.spec.claims.metric import metric_of
from pytest_ei.stats.design import Floats, finite


def listed(subject: LanguageModel, listing: Listing, top: int | None) -> FoundGraph:
    """After the circuit's own edges, the ranking goes on with the best of the rest."""
    wiring, taken = Wiring.of(subject), listing.taken(top)
    sizes = subject.n_layers, subject.n_heads, subject.width(EMBEDDING)
    for key, own in zip(("n_layers", "n_heads", "d_model"), sizes, strict=True):
        if listing.sizes.get(key, own) != own:
            raise NoSuchPartError(
                f"{listing.name} is of a model with {key} {listing.sizes[key]!r:.20}, and "
                f"{subject.name} has {own}; name the model that the graph was made for"
            )
    for link in taken:
        if not wiring.places(link):
            raise NoSuchPartError(f"{listing.name}: {_why_absent(subject, wiring, link)}")
    rest = listing.by_score(listing.scores.keys() - set(taken))
    links = list(islice(filter(wiring.places, chain(taken, rest)), LARGEST_MULTIPLE * len(taken)))
    ranking, scores = list(map(wiring.places, links)), np.zeros(wiring.everything.shape)
    for link, places in zip(links, ranking, strict=True):
        scores[*np.array(places).T] = listing.scores.get(link, 0)
    return FoundGraph(wiring, ranking, len(taken), scores if listing.scores else None)


def _why_absent(subject: LanguageModel, wiring: Wiring, link: Link) -> str:
    for node in (link.sender, link.receiver):
        if node != LOGITS and node not in wiring.row:
            return (
                f"{subject.name} has no node `{node}`; name the model that the graph was made for"
            )
    return (
        f"{subject.name} has no edge `{link}`, as `{Node(link.sender.layer)}` runs beside the "
        "heads of its layer; remove it"
    )


def scored(setup: Setup, steps: int) -> Floats:
    """Every edge's score on the set-up's items: [senders, receivers]."""
    backgrounds = backgrounds_of(setup, engine_for(setup, setup.prompts), "resample")
    wiring, limit = Wiring.of(setup.language_model), setup.study.options.batch_size
    return finite(edge_scores(wiring, backgrounds, steps, limit, setup.progress))


def found(setup: Setup, steps: int, top: int) -> FoundGraph:
    wiring = Wiring.of(setup.language_model)
    if top > (count := int(wiring.everything.sum())):
        raise NoSuchPartError(f"{setup.subject.name} has {count:,} edges; lower `top` from {top:,}")
    if steps == 1 and metric_of(setup.measure).is_divergence:
        raise Unknown("at the prompt itself, `kl` has no gradient", "give the rule `steps: 5`")
    scores = scored(setup.on_resampled_discovery(), steps)
    if not scores.any():
        raise Unknown(
            "every edge scores 0 on the discovery items",
            "use counterfactuals that change the metric",
        )
    ranking = [[place] for place in islice(wiring.greedily(scores), LARGEST_MULTIPLE * top)]
    graph = FoundGraph(wiring, ranking, top, scores, is_pruned=True)
    if not graph.mask.any():
        raise Unknown(f"no path from the input lies among the top {top} edges", "raise `top`")
    return graph
