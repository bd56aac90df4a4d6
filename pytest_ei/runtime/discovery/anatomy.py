"""Finds a target's parts in a model, or says why they are not there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pytest_ei.errors import ClaimError, NoSuchPartError
from pytest_ei.files.paths import Paths
from pytest_ei.runtime.dictionaries.coder import Coder
from pytest_ei.runtime.dictionaries.loading import load_coder
from pytest_ei.runtime.discovery.fitting import fit_vectors
from pytest_ei.runtime.latents import LatentUnits
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.parts import Span, Units, Whole
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.subjects.protocol import Subject
from pytest_ei.runtime.subjects.symmetry import rotation
from pytest_ei.spec.claims.targets import Fit, TargetSpec, Vectors
from pytest_ei.spec.models.dictionary import Dictionary
from pytest_ei.spec.site import Hook, Site


@dataclass(frozen=True)
class Anatomy:
    """What a target may ask of the subject. `Target.parts` is given one."""

    subject: Subject
    paths: Paths
    # The set-up on which rules are applied. Without it, only that their sites exist is checked.
    setup: Setup | None = None
    options: Options = field(default_factory=Options)

    def heads(self, layer: int, heads: Sequence[int]) -> Units:
        site = Site.at(layer, Hook.HEADS)
        model = self.subject.as_language_model()
        size = model.width(site) // model.heads_in(layer)
        return self._units(site, heads, size, "head")

    def neurons(self, layer: int, neurons: Sequence[int]) -> Units:
        return self._units(Site.at(layer, Hook.NEURONS), neurons, 1, "neuron")

    def whole(self, site: str) -> Whole:
        self.subject.width(site)
        return Whole(self.subject, Site(site))

    def span(self, site: str, vectors: Path | Vectors) -> Span:
        rows = self.vectors(site, vectors)
        if torch.linalg.matrix_rank(rows) < len(rows):
            raise ClaimError(
                f"the rows of the subspace at `{site}` are not linearly independent; remove "
                "each row that is a combination of the others"
            )
        return Span(self.subject, Site(site), rows)

    def vectors(self, site: str, vectors: Path | Vectors) -> torch.Tensor:
        name = str(vectors) if isinstance(vectors, Path) else "the direction"
        file = self.paths.find(vectors) if isinstance(vectors, Path) else None
        try:
            array = np.atleast_2d(np.asarray(np.load(file) if file else vectors, dtype=np.float32))
        except (ValueError, TypeError, EOFError):
            raise ClaimError(f"{name}: not an array of numbers; save it with numpy.save") from None
        width = self.subject.width(site)
        if array.ndim != 2 or array.shape[1] != width:
            raise NoSuchPartError(
                f"{name} has shape {list(array.shape)}; `{site}` needs [{width}] or [k, {width}]"
            )
        if not (len(array) and np.isfinite(array).all() and array.any(axis=1).all()):
            raise ClaimError(f"{name}: its rows must be finite and non-zero")
        return torch.tensor(array, device=self.subject.device)

    def coder(self, dictionary: str | Dictionary) -> Coder:
        return load_coder(dictionary, self.paths, self.subject, self.options)

    def latents(self, coder: Coder, latents: Sequence[int]) -> LatentUnits:
        return LatentUnits.of(self.subject, coder, latents)

    def fitted(self, site: str, rule: Fit) -> Span | Whole:
        return self.found(site, lambda setup, site, frame: fit_vectors(setup, site, rule, frame))

    def found(self, site: str, find: Callable[[Setup, Site, Tensor], Tensor]) -> Span | Whole:
        """The subspace that `find` gives, which sees the site along the columns of a frame."""
        whole = self.whole(site)
        if self.setup is None:
            return whole
        return Span(self.subject, whole.site, find(self.setup, whole.site, self._frame(whole.site)))

    def coordinates(self, site: str, indices: Sequence[int]) -> Span:
        site = self._units(Site(site), indices, 1, "coordinate").site
        return Span(self.subject, site, self._frame(site).T[list(indices)])

    def for_node(self, node: TargetSpec) -> Anatomy:
        return replace(self, setup=self.setup and self.setup.using(target=node))

    def _frame(self, site: Site) -> torch.Tensor:
        """Its columns are the axes of the basis in which the target is named or fitted."""
        if self.setup is None or self.setup.basis is None or self.subject.why_fixed(site):
            return torch.eye(self.subject.width(site), device=self.subject.device)
        return rotation(self.subject, site, self.setup.basis)

    def _units(self, site: Site, units: Sequence[int], size: int, noun: str) -> Units:
        count = self.subject.width(site) // size
        if max(units) >= count:
            raise NoSuchPartError(
                f"{self.subject.name} has {noun}s 0 to {count - 1} at `{site}`, "
                f"and no {noun} {max(units)}"
            )
        return Units(self.subject, site, tuple(units), size)
