"""Finds a target's parts in a model, or says why they are not there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from pytest_ei.errors import ClaimError, NoSuchPartError
from pytest_ei.files.paths import Paths
from pytest_ei.runtime.dictionaries.coder import Coder
from pytest_ei.runtime.dictionaries.loading import load_coder
from pytest_ei.runtime.discovery.fitting import fit_vectors
from pytest_ei.runtime.discovery.vector_files import Array, by_layer, read_vectors
from pytest_ei.runtime.latents import LatentUnits
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.parts import Layering, Span, Units, Whole
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.subjects.protocol import Subject
from pytest_ei.runtime.subjects.symmetry import Frame, rotation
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
        return self._span(Site(site), self.vectors(site, vectors))

    def vectors(self, site: str, vectors: Path | Vectors) -> torch.Tensor:
        name, found = self._read(vectors, Site(site))
        if isinstance(found, dict):
            raise ClaimError(f"{name} has a direction for each layer; save the one that is meant")
        return self._checked(site, name, found)

    def sites_in(self, site: str, layers: Literal["all"] | Sequence[int] | None) -> list[Site]:
        """The same hook in each of these layers; with none, the site alone."""
        self.subject.width(site := Site(site))
        if layers is None:
            return [site]
        model = self.subject.as_language_model()
        chosen = model.layers_with(site.hook) if isinstance(layers, str) else layers
        return [self.whole(site.in_layer(layer)).site for layer in chosen]

    def given(
        self, site: Site, sites: Sequence[Site], vectors: Path | Vectors, per_layer: bool | None
    ) -> list[Span]:
        """A span for each of the sites, or for those that the file has a direction for."""
        name, found = self._read(vectors, Site(site))
        if per_layer is None and not isinstance(found, dict):
            self._require_one_reading(name, found, is_layered=list(sites) != [site])
        if not (per_layer or isinstance(found, dict)):
            spans = [self._span(each, self._checked(each, name, found)) for each in sites]
            return self.layered(site, spans, is_shared=True)
        read = by_layer(found, name, sites, self.subject.as_language_model().n_layers)
        if not read.vectors:
            raise NoSuchPartError(
                f"there is no direction for `{sites[0]}`, since {read.convention}; name another "
                "`site`, or give `layers: all`"
            )
        spans = [self._span(at, self._checked(at, name, x)) for at, x in read.vectors.items()]
        used = ", ".join(str(span.site.layer) for span in spans)
        origin = f"{read.convention}; it is used at {site.hook} of layers {used}"
        return self.layered(site, [replace(x, origin=origin) for x in spans], is_shared=False)

    @staticmethod
    def layered(site: Site, spans: Sequence[Span], *, is_shared: bool) -> list[Span]:
        if [span.site for span in spans] == [site]:
            return list(spans)
        layering = Layering(site, is_shared)
        return [replace(span, layering=layering) for span in spans]

    def _require_one_reading(self, name: str, found: Array, *, is_layered: bool) -> None:
        """The rows of an array span a subspace, unless they could well be one for each layer."""
        if found.ndim != 2 or len(found) == 1:
            return
        is_torchs = Path(name).suffix.casefold() in (".pt", ".safetensors")
        layers = getattr(self.subject, "n_layers", 0)
        if is_layered or (is_torchs and len(found) - layers in (0, 1)):
            raise ClaimError(
                f"{name} has {len(found)} rows; give the target `per_layer: true` if they are one "
                "for each layer, and `per_layer: false` if they span a subspace"
            )

    def _read(self, vectors: Path | Vectors, site: Site) -> tuple[str, Array | dict[int, Array]]:
        if isinstance(vectors, Path):
            name = vectors.as_posix()
            return name, read_vectors(self.paths.find(vectors), name, site.hook)
        try:
            return "the direction", np.asarray(vectors, dtype=np.float32)
        except ValueError:
            raise ClaimError(
                "the rows of the direction differ in length; make them alike"
            ) from None

    def _checked(self, site: str, name: str, found: Array) -> torch.Tensor:
        array, width = np.atleast_2d(found), self.subject.width(site)
        if array.ndim != 2 or array.shape[1] != width:
            raise NoSuchPartError(
                f"{name} has shape {list(array.shape)}; `{site}` needs [{width}] or [k, {width}]"
            )
        if not (len(array) and np.isfinite(array).all() and array.any(axis=1).all()):
            raise ClaimError(f"{name}: its rows must be finite and non-zero")
        return torch.tensor(array, device=self.subject.device)

    def _span(self, site: Site, rows: Tensor) -> Span:
        if torch.linalg.matrix_rank(rows) < len(rows):
            raise ClaimError(
                f"the rows of the subspace at `{site}` are not linearly independent; remove "
                "each row that is a combination of the others"
            )
        return Span(self.subject, site, rows)

    def coder(self, dictionary: str | Dictionary) -> Coder:
        return load_coder(dictionary, self.paths, self.subject, self.options)

    def latents(self, coder: Coder, latents: Sequence[int]) -> LatentUnits:
        return LatentUnits.of(self.subject, coder, latents)

    def fitted(self, site: str, rule: Fit) -> Span | Whole:
        return self.found(site, lambda setup, site, frame: fit_vectors(setup, site, rule, frame))

    def fitted_across(
        self, site: Site, sites: Sequence[Site], rule: Fit, per_layer: bool
    ) -> Sequence[Span | Whole]:
        fits = [self.fitted(each, rule) for each in (sites if per_layer else [site])]
        if not (spans := [each for each in fits if isinstance(each, Span)]):
            return list(map(self.whole, sites))
        spans = spans if per_layer else [replace(spans[0], site=each) for each in sites]
        return self.layered(site, spans, is_shared=not per_layer)

    def found(self, site: str, find: Callable[[Setup, Site, Frame], Tensor]) -> Span | Whole:
        """The subspace that `find` gives, which sees the site along the axes of a frame."""
        whole = self.whole(site)
        if self.setup is None:
            return whole
        return Span(self.subject, whole.site, find(self.setup, whole.site, self._frame(whole.site)))

    def coordinates(self, site: str, indices: Sequence[int]) -> Span:
        site = self._units(Site(site), indices, 1, "coordinate").site
        return Span(self.subject, site, self._frame(site).axes(indices))

    def for_node(self, node: TargetSpec) -> Anatomy:
        return replace(self, setup=self.setup and self.setup.using(target=node))

    def _frame(self, site: Site) -> Frame:
        """The basis in which the target is named or fitted."""
        own = Frame(self.subject.width(site), self.subject.device)
        if self.setup is None or self.setup.basis is None or self.subject.why_fixed(site):
            return own
        return replace(own, turn=rotation(self.subject, site, self.setup.basis))

    def _units(self, site: Site, units: Sequence[int], size: int, noun: str) -> Units:
        count = self.subject.width(site) // size
        if max(units) >= count:
            raise NoSuchPartError(
                f"{self.subject.name} has {noun}s 0 to {count - 1} at `{site}`, "
                f"and no {noun} {max(units)}"
            )
        return Units(self.subject, site, tuple(units), size)
