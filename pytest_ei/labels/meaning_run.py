"""Gathers from held-out text what the tests of a label's meaning need, and runs them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise

from pytest_ei.files.functions import loaded
from pytest_ei.files.paths import Paths
from pytest_ei.labels import meaning
from pytest_ei.labels.decoys import DECOYS
from pytest_ei.record.entries import MeaningResult, MeaningTest
from pytest_ei.runtime.inputs.corpus import Corpus, CorpusToken
from pytest_ei.runtime.labelling import removal
from pytest_ei.runtime.labelling.embedding import EmbeddingJudge
from pytest_ei.runtime.labelling.labelled import Labelled
from pytest_ei.runtime.labelling.survey import Survey, survey
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.subjects.language_model import LanguageModel
from pytest_ei.runtime.subjects.loading import untrained_copy
from pytest_ei.spec.labels.listing import Label
from pytest_ei.spec.labels.suite import Meaning
from pytest_ei.spec.models.model import resolve_model

_DECOYS_FOR_OWN_JUDGE = 99  # each of its calls may cost money


def meanings_of(
    labels: Sequence[Label],
    asked: Meaning,
    corpus: Corpus,
    features: Labelled,
    paths: Paths,
    options: Options,
) -> dict[Label, dict[MeaningTest, MeaningResult]]:
    indices = sorted({each.index for each in labels})
    column_of = {index: column for column, index in enumerate(indices)}
    columns = [column_of[each.index] for each in labels]
    # With its sign, a neuron or direction is never silent, leaving no passages to contrast.
    features = features if features.coder else features.positive_part()
    own, null = (
        survey(
            corpus,
            features,
            indices,
            options,
            examples=meaning.EXAMPLES,
            negatives=meaning.EXAMPLES,
            untrained=copy,
        )
        for copy in (None, untrained_copy(corpus.subject, 0))
    )
    trained = [_examples(corpus, own, column) for column in columns]
    untrained = [_examples(corpus, null, column) for column in columns]
    descriptions = [each.description for each in labels]
    judge = _judge(asked, corpus.subject, paths)
    decoys = DECOYS if asked.judge is None else DECOYS[:_DECOYS_FOR_OWN_JUDGE]
    tracks = meaning.tracks_the_text(descriptions, trained, untrained, judge, asked.auroc, decoys)

    sites = [_distinct(corpus, own.strongest[column]).values() for column in columns]
    wanted = [(each.index, site) for each, at in zip(labels, sites, strict=True) for site in at]
    found = removal.divergences(corpus, features, wanted, options)
    ends = accumulate(map(len, sites), initial=0)
    matters = meaning.matters_to_the_output([found[a:b] for a, b in pairwise(ends)], asked.matters)
    rows = zip(labels, tracks, matters, strict=True)
    return {label: {"tracks_the_text": a, "matters_to_the_output": b} for label, a, b in rows}


def _judge(asked: Meaning, subject: LanguageModel, paths: Paths) -> meaning.Judge:
    if asked.judge is not None:
        return loaded(asked.judge, paths)
    return EmbeddingJudge(resolve_model(asked.embedder, paths), subject.device)


def _examples(corpus: Corpus, seen: Survey, column: int) -> meaning.Examples:
    """As many silent passages as firing ones: half near misses, half at random."""
    firing = _distinct(corpus, seen.strongest[column])
    fires_in, near = {site.passage for site in seen.strongest[column]}, seen.near_misses[column]
    candidates = [*near[: len(firing) // 2], *seen.silent[column], *near]
    silent = {site[0]: site for site in reversed(candidates) if site[0] not in fires_in}
    ordered = [site for site in candidates if silent.get(site[0]) == site]
    return meaning.Examples(list(firing), list(_distinct(corpus, ordered))[: len(firing)])


def _distinct(corpus: Corpus, sites: Sequence[CorpusToken]) -> dict[str, CorpusToken]:
    """By their contexts: boilerplate that many passages share is one example."""
    return {corpus.show(site): site for site in sites}
