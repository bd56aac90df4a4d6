"""Removes a feature at single tokens where it fires, and recomputes those tokens alone."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pytest_ei.runtime.compute.devices import sent
from pytest_ei.runtime.engine.passes import Edit, PartialPass, positions_on_host
from pytest_ei.runtime.engine.shortcuts import shortcut_for
from pytest_ei.runtime.engine.trace import Shortcut, Traces
from pytest_ei.runtime.inputs.batches import Chunk, chunks
from pytest_ei.runtime.inputs.corpus import Corpus, CorpusToken
from pytest_ei.runtime.inputs.tokens import Tokens
from pytest_ei.runtime.labelling.labelled import Labelled
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.subjects.language_model import LanguageModel
from pytest_ei.stats import sketches
from pytest_ei.stats.design import Floats

_PASSAGES_AT_ONCE = 256
_REMOVALS_AT_ONCE = 512
_RAISED_SHOWN = 3

Removal = tuple[int, CorpusToken]  # a feature, and where


@dataclass(frozen=True)
class Removed:
    """The final states at some of the removals, which are at `order` among them all."""

    order: list[int]
    before: Tensor
    after: Tensor
    fired: Tensor  # whether there was anything to remove


@torch.no_grad()
def removals(
    corpus: Corpus, features: Labelled, wanted: Sequence[Removal], options: Options
) -> Iterator[Removed]:
    """In float32 whatever the model's dtype, as many effects are below half precision's noise."""
    subject, by_passage = corpus.subject, defaultdict(list)
    for number, (_, site) in enumerate(wanted):
        by_passage[site.passage].append(number)
    places = [site.place for _, site in wanted]
    passages = sorted(by_passage)
    for first in range(0, len(passages), _PASSAGES_AT_ONCE):
        options.progress(f"removals in passage {first + 1} of {len(passages)}")
        sequences, spots = [], []
        for passage, window, own_places in corpus.windows(passages[first:][:_PASSAGES_AT_ONCE]):
            here = [n for n in by_passage[passage] if places[n] <= own_places[-1]]
            by_passage[passage] = [n for n in by_passage[passage] if places[n] > own_places[-1]]
            if here:
                tokens = window.first + np.searchsorted(own_places, [places[n] for n in here])
                spots.append([(n, wanted[n][0], int(t)) for n, t in zip(here, tokens, strict=True)])
                sequences.append(window.tokens[: tokens.max() + 1])
        work = partial(_in_sequences, subject, features, sequences, spots, options.batch_size)
        yield from subject.budget.fitting(work)


def _in_sequences(
    subject: LanguageModel,
    features: Labelled,
    sequences: Sequence[Tokens],
    spots: Sequence[Sequence[tuple[int, int, int]]],
    batch_size: int | None,
) -> list[Removed]:
    found: list[Removed] = []
    for chunk in chunks(subject, sequences, batch_size):
        own = [(row, *spot) for row, i in enumerate(chunk.rows) for spot in spots[i]]
        shortcut = shortcut_for(subject, chunk.ids.shape[1])
        with subject.in_float32():
            found += _in_chunk(subject, features, chunk, own, shortcut)
    return found


def _in_chunk(
    subject: LanguageModel,
    features: Labelled,
    chunk: Chunk,
    spots: Sequence[tuple[int, ...]],
    shortcut: Shortcut,
) -> Iterator[Removed]:
    traces, seen = Traces(subject), list[Tensor]()
    traces.run(chunk, shortcut, [(features.site, lambda x: seen.append(x.clone()))])
    x = seen[-1].reshape(*chunk.ids.shape, -1)
    in_context = None if features.is_pointwise else features.values(x)
    at_once = subject.budget.rows(x.shape[1], _REMOVALS_AT_ONCE if shortcut.skips_tokens else None)
    for first in range(0, len(spots), at_once):
        members, order, _, places = some = np.array(spots[first : first + at_once]).T
        rows, _, indices, tokens = sent(some, subject.device)
        values = (
            features.values(x[rows, tokens]) if in_context is None else in_context[rows, tokens]
        )
        amounts = values.gather(1, indices[:, None])
        change = -(amounts * features.rows(indices))[:, None]
        edit = Edit(features.output_site, tokens[:, None], lambda _, which, c=change: c[which])  # type: ignore[misc]
        both, own, reads = [(), [edit]], np.arange(len(order)), places[:, None]
        at, sites = positions_on_host(both), [subject.final]
        partial_pass = PartialPass(traces, shortcut, chunk, own, reads, both, sites, at, members)
        (states,) = partial_pass.states()
        yield Removed(order.tolist(), states[0, :, 0], states[1, :, 0], amounts[:, 0] != 0)


@torch.no_grad()
def output_sketches(
    corpus: Corpus,
    features: Labelled,
    wanted: Sequence[tuple[int, Sequence[CorpusToken]]],
    options: Options,
) -> tuple[Floats, Tensor, list[bool]]:
    """For each feature: a sketch of what it adds at its sites to the logits, what it adds to the
    final state, and whether it fires at them all.
    """
    subject = corpus.subject
    flat = [(index, site) for index, sites in wanted for site in sites]
    owners = torch.tensor(
        [n for n, (_, sites) in enumerate(wanted) for _ in sites], dtype=torch.long
    )
    added = torch.zeros((len(wanted), subject.unembedding.weight.shape[1]))
    fired = torch.zeros(len(flat), dtype=torch.bool)
    for each in removals(corpus, features, flat, options):
        fired[each.order] = each.fired.cpu()
        added.index_add_(0, owners[each.order], (each.before - each.after).cpu())
    added = added.to(subject.device)
    fires = (owners[~fired].bincount(minlength=len(wanted)) == 0).tolist()
    return (added @ _sketched_unembedding(subject).T).double().cpu().numpy(), added, fires


def most_raised(subject: LanguageModel, added: Tensor) -> list[str]:
    if subject.tokenizer is None:
        return [""] * len(added)
    known = len(subject.tokenizer)
    raised = [
        subject.logits(some)[:, :known].topk(_RAISED_SHOWN).indices for some in added.split(256)
    ]
    words = (
        [subject.tokenizer.decode([t]).strip() for t in top] for top in torch.cat(raised).tolist()
    )
    return [" ".join(each) if row.any() else "" for each, row in zip(words, added, strict=True)]


@torch.no_grad()
def divergences(
    corpus: Corpus, features: Labelled, wanted: Sequence[Removal], options: Options
) -> Floats:
    """The KL of the next token's distribution, from with the feature to without."""
    found = np.full(len(wanted), np.nan)
    for each in removals(corpus, features, wanted, options):
        before, after = (
            corpus.subject.logits(x).log_softmax(-1) for x in (each.before, each.after)
        )
        found[each.order] = (before.exp() * (before - after)).sum(-1).cpu().numpy()
    return found


def _sketched_unembedding(subject: LanguageModel) -> Tensor:
    """Each token's signs follow its spelling, so that a renumbered vocabulary gives the same."""
    weight = subject.unembedding.weight
    names = (
        subject.tokenizer.get_vocab()
        if subject.tokenizer
        else {str(i): i for i in range(len(weight))}
    )
    names = {name: index for name, index in names.items() if index < len(weight)}
    keys = np.array([zlib.crc32(name.encode()) for name in names], dtype=np.uint64)
    signs = torch.zeros((len(weight), sketches.SIZE))
    drawn = sketches.signs(keys)
    signs[list(names.values())] = torch.from_numpy(drawn - drawn.mean(axis=0))
    blocks = zip(signs.to(weight.device).split(8192), weight.split(8192), strict=True)
    return torch.stack([some.T @ rows.float() for some, rows in blocks]).sum(0) / len(names) ** 0.5
