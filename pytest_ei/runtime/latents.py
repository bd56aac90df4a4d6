"""Latents as a part of a site. An edit adds to the stream, so the dictionary's error term stays."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from pytest_ei.errors import NoSuchPartError, Unknown
from pytest_ei.runtime.compute.devices import sent
from pytest_ei.runtime.compute.tables import Table, mapped, present, tokens_of
from pytest_ei.runtime.dictionaries.coder import Coder
from pytest_ei.runtime.parts import Part, Span, Units, written_by
from pytest_ei.runtime.subjects.language_model import Subject
from pytest_ei.stats.pools import AMPLE_SETS, Pool

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup

# Latents are compared with those that fire within this factor as often.
_RATE_FACTOR = 2
_STRATUM_SIZES = 8, 2 * AMPLE_SETS
_TOKENS_AT_ONCE = 512


@dataclass(frozen=True, eq=False, kw_only=True)
class LatentUnits(Units):
    """Its view of the site is the latents in `columns`: the target's own, then its controls'."""

    is_sparse = True

    coder: Coder
    columns: tuple[int, ...]
    # Latents that fire about equally often, by their places in `columns`. Own ones are among them.
    strata: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def of(cls, subject: Subject, coder: Coder, latents: Sequence[int]) -> LatentUnits:
        if max(latents) >= coder.size:
            raise NoSuchPartError(
                f"dictionary `{coder.name}` has latents 0 to {coder.size - 1}, "
                f"and no {max(latents)}"
            )
        if not coder.is_pointwise:
            raise Unknown(
                f"a {coder.sae.cfg.architecture()} dictionary reads more than the site it writes",
                "guard its labels in a suite; claims cannot edit it",
            )
        own = tuple(range(len(latents)))
        return cls(subject, coder.site, own, 1, coder=coder, columns=tuple(latents))

    @cached_property
    def _columns(self) -> Tensor:
        return sent(np.array(self.columns), self.subject.device)

    @cached_property
    def rows(self) -> Tensor:
        return self.coder.rows(self._columns[self.index])

    @property
    def latents(self) -> list[int]:
        return [self.columns[unit] for unit in self.units]

    @property
    def names(self) -> list[str]:
        return [f"latent {each}" for each in self.latents]

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def subspace(self) -> Part | None:
        count, width = self.rows.shape
        return Span(self.subject, self.site, self.rows) if 2 * count < width else None

    def view(self, x: Tensor) -> Tensor:
        parts = x.split(max(1, _TOKENS_AT_ONCE // x.shape[1:-1].numel()))
        return torch.cat([self.coder.weights(rows)[..., self._columns] for rows in parts])

    def viewed(self, table: Table) -> Table:
        return mapped(table, lambda x, _: self.view(x))

    def embed(self, coordinates: Tensor) -> Tensor:
        return coordinates @ self.rows

    def written(self, coordinates: Tensor) -> Tensor:
        return written_by(self.subject, self.site, self.embed(coordinates))

    def overlaps(self, other: Part) -> bool:
        same = isinstance(other, LatentUnits) and other.coder.digest == self.coder.digest
        return same and bool(set(self.latents) & set(other.latents))  # type: ignore[attr-defined]

    def bound(self, setup: Setup) -> LatentUnits:
        """Checks reconstruction on these items, and finds latents that fire as often on them."""
        reconstruction(setup, self.coder)
        sides = [False, True][: 1 + setup.items.has("counterfactual")]
        firing = torch.zeros(self.coder.size, device=self.subject.device)
        for counterfactual in sides:
            (seen,) = setup.sites_of([self], counterfactual=counterfactual)
            at = setup.places(self).side(counterfactual)
            for _, x in tokens_of(seen.table, present(seen.table, at)):
                firing += (self.coder.weights(x) != 0).sum(0)
        strata = _by_firing_rate(firing.cpu().numpy(), self.latents)
        columns = dict.fromkeys([*self.latents, *(each for stratum in strata for each in stratum)])
        place = {latent: index for index, latent in enumerate(columns)}
        placed = tuple(tuple(place[each] for each in stratum) for stratum in strata)
        return replace(self, columns=tuple(columns), strata=placed)


def all_tokens(setup: Setup, site: str, every: int = 1) -> Iterator[Tensor]:
    """[tokens, width], some at a time, without each prompt's first or any of huge norm."""
    at = [tuple(range(1, len(prompt.tokens))) for prompt in setup.prompts]
    (seen,) = setup.samples(setup.prompts, [(site, at)])
    return (x for _, x in tokens_of(seen.table, seen.ordinary, every))


def reconstruction(setup: Setup, coder: Coder) -> float:
    def measure() -> float:
        count = sum(len(prompt.tokens) - 1 for prompt in setup.prompts)
        x = torch.cat(list(all_tokens(setup, coder.site, every=max(1, count // 4096))))
        return coder.check_reconstruction([(x, x, torch.ones_like(x[:, 0], dtype=torch.bool))])

    return setup.study.once((coder, tuple(prompt.tokens for prompt in setup.prompts)), measure)


def _by_firing_rate(firing: np.ndarray, own: Sequence[int]) -> list[list[int]]:
    """The strata that hold the target's latents. Active ones are joined if they give few sets.

    Their edges do not depend on which latents the target has, or the test would not be exact.
    """
    active = [int(each) for each in np.argsort(firing, kind="stable") if firing[each] > 0]
    members, (fewest, most) = {each for each in own if firing[each] > 0}, _STRATUM_SIZES
    if len(members) <= 2:
        fewest = next(n for n in range(most) if math.comb(n, len(members) or 1) >= AMPLE_SETS)
    strata: list[list[int]] = []
    for index, latent in enumerate(active):
        last = strata[-1] if strata else []
        is_full = len(last) >= most or (
            len(last) >= fewest and firing[latent] > _RATE_FACTOR * firing[last[0]]
        )
        if not strata or (is_full and len(active) - index >= fewest):
            strata.append([])
        strata[-1].append(latent)
    if members and Pool(sorted(members), strata).size < AMPLE_SETS:
        strata = [active]
    # A silent latent can still be steered, and its peers are then other silent ones.
    silent = np.flatnonzero(firing == 0)
    strata += [each.tolist() for each in np.array_split(silent, max(1, len(silent) // most))]
    return [stratum for stratum in strata if not set(own).isdisjoint(stratum)]
