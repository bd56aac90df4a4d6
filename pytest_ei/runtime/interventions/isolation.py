"""Runs a circuit alone: every head outside it is ablated, and every MLP too if it names one."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pytest_ei.errors import Unknown
from pytest_ei.runtime.compute.devices import sent
from pytest_ei.runtime.compute.token_subset import Ints
from pytest_ei.runtime.engine.passes import Condition, Edit
from pytest_ei.runtime.inputs.batches import ABSENT, on_host, padded
from pytest_ei.runtime.inputs.branches import in_sequence
from pytest_ei.runtime.inputs.examples import Sample
from pytest_ei.runtime.inputs.tokens import Tokens
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.claims.metric import metric_of
from pytest_ei.spec.site import Hook, Site
from pytest_ei.stats.pools import layered_pool


@dataclass(frozen=True)
class Piece:
    """One head, or with `head` None one MLP, at some tokens."""

    node: str
    layer: int
    head: int | None
    at: str

    @property
    def has_peers(self) -> bool:
        return self.head is not None


def pieces_of(setup: Setup) -> list[Piece]:
    pieces = []
    for name, node in setup.target.nodes.items():
        here = setup.using(target=node)
        for part in here.parts:
            layer, at = part.site.layer, here.places(part).at
            if part.heads:
                pieces += [Piece(name, layer, head, at) for head in part.heads]
            elif part.is_whole:
                pieces.append(Piece(name, layer, None, at))
            else:
                raise Unknown(f"only heads and MLPs can be run alone, and `{name}` is neither")
    return pieces


def _require_nodes_for_answers(setup: Setup, pieces: Sequence[Piece]) -> None:
    """An answer's later tokens are predicted at its earlier ones, where only nodes at `all` stay.

    Any other circuit would be refuted for lack of them, however well it predicts the first.
    """
    places = {piece.at for piece in pieces}
    if "all" in places and "last" not in places:
        return
    if metric_of(setup.measure).is_generated:
        raise Unknown("a circuit alone cannot generate text", "use a metric such as `logit_diff`")
    for prompt, stems in zip(setup.prompts, setup.examples.stems_after(setup.prompts), strict=True):
        if any(stems):
            raise Unknown(
                f"{prompt.row.location}: the answer or foil has several "
                "tokens, and the circuit does not say which nodes predict the later ones",
                "put the nodes that predict `at: all`, and none at `last`; or use answers and "
                "foils of one token, and move a shared beginning into the prompt",
            )


def _require_nodes_after_the_first_token(setup: Setup, pieces: Sequence[Piece]) -> None:
    """Nothing is ablated there, so a node would seem idle when it is taken out."""
    for at, node in {piece.at: piece.node for piece in pieces}.items():
        for prompt, own in zip(setup.prompts, setup.places(at=at).own, strict=True):
            if 0 in own:
                raise Unknown(
                    f"{prompt.row.location}: `{node}` lies at the "
                    "sequence's first token, where a circuit that is run alone ablates nothing",
                    "set `bos: true`, or begin the prompt with another word",
                )


class Isolation:
    """Makes the conditions that leave only some pieces of a circuit, or all but some."""

    def __init__(self, setup: Setup, kind: str) -> None:
        _ = setup.parts  # refuses nodes that overlap
        self.setup, self.pieces, self.subject = setup, pieces_of(setup), setup.language_model
        _require_nodes_for_answers(setup, self.pieces)
        _require_nodes_after_the_first_token(setup, self.pieces)
        layers = self.subject.layers_with
        self.sites = [Site.at(layer, Hook.HEADS) for layer in layers(Hook.HEADS)]
        if any(piece.head is None for piece in self.pieces):
            self.sites += [Site.at(layer, Hook.MLP_OUT) for layer in layers(Hook.MLP_OUT)]
        self.everywhere = setup.places(at="all")
        own = self.everywhere.differing[0] if kind == "resample" else self.everywhere.edited
        self.positions = padded(own, self.subject.device)
        self.replacements = dict(zip(self.sites, self._replacements(kind), strict=True))
        self._at: dict[str, Tensor] = {}

    def only(self, kept: Collection[Piece]) -> Condition:
        return [self._edit(site, ~self._mask(site, kept)) for site in self.sites]

    def without(self, removed: Collection[Piece]) -> Condition:
        masks = {site: self._mask(site, removed) for site in self.sites}
        return [self._edit(site, mask) for site, mask in masks.items() if mask.any()]

    def random_like(self, like: Sequence[Piece]) -> tuple[str, Iterator[list[Piece]]]:
        """The name of a pool, and its other sets: other heads at the same tokens.

        MLPs stay, unless there are no heads to vary. The rest of the circuit is not drawn on.
        """
        heads = [piece for piece in like if piece.head is not None]
        varied = heads or like
        own = list(dict.fromkeys((piece.layer, piece.head or 0) for piece in varied))
        alike = (piece for piece in self.pieces if (piece.head is not None) == bool(heads))
        rest = {(piece.layer, piece.head or 0) for piece in alike} - set(own)
        held = self.subject.layers_with(Hook.HEADS if heads else Hook.MLP_OUT)
        counts = {layer: self.subject.heads_in(layer) if heads else 1 for layer in held}
        layers = [
            [(layer, index) for index in range(counts.get(layer, 0)) if (layer, index) not in rest]
            for layer in range(self.subject.n_layers)
        ]
        pool, name = layered_pool(own, layers, "head" if heads else "MLP", self.setup.claim.alpha)

        def draws() -> Iterator[list[Piece]]:
            for others in pool.others(np.random.default_rng(self.setup.seed)):
                stand_in, moved = dict(zip(own, others, strict=True)), []
                for piece in varied:
                    layer, index = stand_in[piece.layer, piece.head or 0]
                    moved.append(replace(piece, layer=layer, head=index if heads else None))
                yield moved + [piece for piece in like if piece not in varied]

        return name, draws()

    def _mask(self, site: Site, pieces: Collection[Piece]) -> Tensor:
        """[prompts, positions, heads], with one head for an MLP."""
        is_mlp, layer = site.is_of_mlp, site.layer
        size = (*self.positions.shape, 1 if is_mlp else self.subject.heads_in(layer))
        mask = torch.zeros(size, dtype=torch.bool, device=self.positions.device)
        for piece in pieces:
            if piece.layer == layer and (piece.head is None) == is_mlp:
                if piece.at not in self._at:
                    named = padded(self.setup.places(at=piece.at).edited, mask.device)
                    self._at[piece.at] = (self.positions[..., None] == named[:, None]).any(-1)
                mask[..., piece.head or 0] |= self._at[piece.at]
        return mask

    def _edit(self, site: Site, ablated: Tensor) -> Edit:
        def change(x: Tensor, prompts: Tensor) -> Tensor:
            whole = (self.replacements[site][prompts] - x).unflatten(-1, (ablated.shape[-1], -1))
            return whole.where(ablated[prompts, ..., None], 0).flatten(-2)

        return Edit(site, self.positions.where(ablated.any(-1), ABSENT), change)

    def _replacements(self, kind: str) -> list[Tensor]:
        setup = self.setup
        if kind == "zero":
            zeros = torch.zeros(len(setup.prompts), 1, 1, device=self.subject.device)
            return [zeros for _ in self.sites]
        if kind == "resample":
            wanted = [(site, self.everywhere.differing[1]) for site in self.sites]
            return [x[:] for x in setup.examples.tables(setup.counterfactuals, wanted)]
        means, group = position_means(setup, self.sites, self.everywhere.edited)
        return [each[sent(group, each.device)] for each in means]


def position_means(
    setup: Setup, sites: Sequence[Site], at: Sequence[Tokens]
) -> tuple[list[Tensor], Ints]:
    """Each site's means, as [groups, width], and the group of each position: [prompts, P]."""
    has_others = setup.items.has("counterfactual")
    if has_others:
        _ = setup.places(at="all").differing  # refuses pairs of unequal length
    prompts = setup.counterfactuals if has_others else setup.prompts
    seen = setup.examples.samples(prompts, [(site, at) for site in sites])
    # A mean for each position, among rows of one unit and length, keeps the sentence's frame.
    units = setup.items.units() or [""] * len(setup.items)
    frames = [f"{units[prompt.index]} {len(prompt.tokens)}" for prompt in prompts]
    frame = np.unique(frames, return_inverse=True)[1][:, None]
    positions = in_sequence(on_host(at))
    keys = np.where(positions >= 0, frame * (positions.max() + 1) + positions, ABSENT)
    group = np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
    return [_group_means(each, group) for each in seen], group


def _group_means(seen: Sample, group: Ints) -> Tensor:
    """Each group's mean: over its ordinary tokens, or over all if there is none."""
    x, ordinary = seen.table[:], seen.ordinary.cpu().numpy()
    counted = ordinary | ~np.isin(group, group[ordinary])
    sizes = sent(np.bincount(group[counted]), x.device)
    own, kept = sent(group, x.device), x.where(sent(counted[..., None], x.device), 0)
    totals = x.new_zeros((len(sizes), x.shape[-1])).index_add(0, own.flatten(), kept.flatten(0, 1))
    return totals / sizes[:, None]
