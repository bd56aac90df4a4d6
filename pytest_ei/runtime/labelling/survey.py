"""One streamed pass over a corpus, stopped at the features' layer, that serves every label."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pytest_ei.errors import Unknown
from pytest_ei.runtime.compute.kernels import linear
from pytest_ei.runtime.inputs.corpus import PASSAGES_AT_ONCE, Batch, Corpus, CorpusToken
from pytest_ei.runtime.labelling.labelled import Labelled
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.subjects.language_model import LanguageModel
from pytest_ei.runtime.subjects.outliers import streams_of
from pytest_ei.stats import sketches
from pytest_ei.stats.design import Floats

_PLACE_BITS = 36


class Best:
    """For each label, the sites with the highest scores so far, one to a window."""

    def __init__(self, count: int, labels: int, device: torch.device) -> None:
        self.scores = torch.full((count, labels), -torch.inf, device=device)
        self.places = torch.zeros((count, labels), dtype=torch.long, device=device)

    def offer(self, batch: Batch, scores: Tensor, tokens: Tensor) -> None:
        """`scores` and `tokens` are [rows, labels]."""
        places = (batch.passages[:, None] << _PLACE_BITS) + batch.places.gather(1, tokens)
        self.scores, order = torch.cat([self.scores, scores]).topk(len(self.scores), dim=0)
        self.places = torch.cat([self.places, places]).gather(0, order)

    def sites(self) -> list[list[CorpusToken]]:
        places = self.places.where(self.scores > -torch.inf, -1).T.tolist()
        found = (
            [CorpusToken.at(*divmod(place, 1 << _PLACE_BITS)) for place in each if place >= 0]
            for each in places
        )
        # A long passage may have several windows among the best; it counts once.
        return [
            list({site.passage: site for site in reversed(each)}.values())[::-1] for each in found
        ]


class Passages:
    """For each label, in how many passages it fires, whichever batches their windows fall in."""

    def __init__(self, labels: int, device: torch.device) -> None:
        self.counts = torch.zeros(labels, dtype=torch.long, device=device)
        self.fired = torch.zeros((PASSAGES_AT_ONCE, labels), dtype=torch.bool, device=device)
        self.group = 0

    def offer(self, batch: Batch, fires: Tensor) -> None:
        """`fires` is [rows, labels]."""
        if (group := int(batch.passages[0]) // PASSAGES_AT_ONCE) != self.group:
            self.group = group
            self.fired.zero_()
        rows, owners = (batch.passages % PASSAGES_AT_ONCE).unique(return_inverse=True)
        windows = torch.zeros((len(rows), fires.shape[1]), device=fires.device)
        now = windows.index_add_(0, owners, fires.float()) > 0
        self.counts += (now & ~self.fired[rows]).sum(0)
        self.fired[rows] |= now


@dataclass(frozen=True)
class Survey:
    sketches: Floats  # [all features, size]: of their centred activations, in the stream's units
    passages: NDArray[np.int64]  # for each label, in how many it fires
    strongest: list[list[CorpusToken]]
    near_misses: list[list[CorpusToken]]  # silent, although the activation points the feature's way
    silent: list[list[CorpusToken]]  # silent, and chosen at random


def survey(
    corpus: Corpus,
    features: Labelled,
    indices: Sequence[int],
    options: Options,
    *,
    examples: int,
    negatives: int = 0,
    untrained: LanguageModel | None = None,
) -> Survey:
    """Starts again with smaller chunks if memory runs out, as its sums are then partial."""
    work = partial(_survey, corpus, features, indices, options, examples, negatives, untrained)
    return corpus.subject.budget.fitting(work)


@torch.no_grad()
def _survey(
    corpus: Corpus,
    features: Labelled,
    indices: Sequence[int],
    options: Options,
    examples: int,
    negatives: int,
    untrained: LanguageModel | None,
) -> Survey:
    subject, device = untrained or corpus.subject, corpus.subject.device
    chosen = torch.tensor(indices, device=device)
    strongest, near, silent = (
        Best(n, len(chosen), device) for n in (examples, negatives, negatives)
    )
    # The last row of sums is the plain total, by which the sketches are centred.
    sums = torch.zeros((sketches.SIZE + 1, features.size), dtype=torch.float64, device=device)
    sign_sums, fired = torch.zeros_like(sums[:, 0]), Passages(len(chosen), device)
    sample: list[tuple[Tensor, Tensor, Tensor]] = []
    for batch in corpus.batches(options):
        wants_sample = features.coder and not untrained and batch.sampled.any()
        streams = [*streams_of(features.site), *streams_of(features.output_site)]
        for_sample = [features.output_site, *streams] if wants_sample else []
        seen = subject.observe(batch.chunk.ids, {features.site, *for_sample})
        if wants_sample:
            x, output, rows = seen[features.site], seen[features.output_site], batch.sampled
            counted = batch.ordinary([seen[each] for each in streams])
            sample.append((x[rows], output[rows], counted[rows]))
        values = features.values(seen[features.site]).masked_fill_(~batch.counted[..., None], 0)
        keys = corpus.site_keys(batch)
        signs = values.new_zeros((*batch.counted.shape, sketches.SIZE + 1))
        signs[batch.counted] = torch.from_numpy(
            np.c_[sketches.signs(keys), np.ones(len(keys), "f4")]
        ).to(device)
        sums += signs.flatten(0, 1).T @ values.flatten(0, 1)
        sign_sums += signs.sum((0, 1))
        peaks, tokens = values.index_select(-1, chosen).abs_().max(dim=1)
        fired.offer(batch, peaks > 0)
        strongest.offer(batch, peaks.where(peaks > 0, -torch.inf), tokens)
        if negatives:
            quiet = (peaks <= 0) & batch.counted.any(1, keepdim=True)
            _offer_negatives(
                batch, quiet, _leaning(features, chosen, seen[features.site]), keys, near, silent
            )
    if not sign_sums[-1]:
        raise Unknown(
            "no token of the corpus is counted, as the first of each passage is left out",
            "give longer passages, or set `bos: true`",
        )
    if not sums.isfinite().all():
        raise Unknown("some activations on the corpus are not finite", "check the model's dtype")
    if features.coder and sample:
        features.coder.check_reconstruction(sample)
    centred = sums[:-1] - sign_sums[:-1, None] * sums[-1] / sign_sums[-1]
    every = torch.arange(features.size, device=device)
    lengths = torch.cat([features.rows(some).norm(dim=-1) for some in every.split(4096)])
    found = (each.sites() for each in (strongest, near, silent))
    return Survey((centred * lengths).T.cpu().numpy(), fired.counts.cpu().numpy(), *found)


def _leaning(features: Labelled, chosen: Tensor, x: Tensor) -> Tensor:
    """How far each token points along each label's direction, whether or not it fires."""
    if features.coder and features.site != features.output_site:
        return linear(x.float(), features.coder.sae.W_enc.T[chosen])
    return linear(x.float(), features.rows(chosen))


def _offer_negatives(
    batch: Batch, quiet: Tensor, leaning: Tensor, keys: NDArray[np.uint64], near: Best, silent: Best
) -> None:
    peaks, tokens = leaning.masked_fill(~batch.counted[..., None], -torch.inf).max(dim=1)
    near.offer(batch, peaks.where(quiet, -torch.inf), tokens)
    luck = torch.full(batch.counted.shape, -1.0, device=quiet.device)
    luck[batch.counted] = torch.from_numpy(
        (sketches.scrambled(keys) >> np.uint64(40)).astype("f4")
    ).to(luck.device)
    best, token = luck.max(dim=1, keepdim=True)
    silent.offer(batch, best.remainder(4096).where(quiet, -torch.inf), token.expand_as(quiet))
