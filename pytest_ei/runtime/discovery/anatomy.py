"""Finds a target's parts in a model, or says why they are not there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from pytest_ei.errors import ClaimError, NoSuchPartError
from pytest_ei.files.paths import Paths
from pytest_ei.runtime.dictionaries.coder import load_coder
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.parts import Part, Span, Units, Whole
from pytest_ei.runtime.subjects.activation_source import SourceSubject, needs_a_transformer
from pytest_ei.runtime.subjects.language_model import Subject
from pytest_ei.runtime.subjects.symmetry import rotation, why_fixed
from pytest_ei.spec.claims.targets import Fit, Target, Vectors
from pytest_ei.targets.coalition import Coalition
from pytest_ei.targets.components import Sweep
from pytest_ei.targets.latents import Latents, Selection
from pytest_ei.targets.mode import Mode

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


@dataclass(frozen=True)
class ModelAnatomy:
    subject: Subject
    paths: Paths
    # The set-up on which rules are applied. Without it, only that their sites exist is checked.
    setup: Setup | None = None
    options: Options = field(default_factory=Options)

    def heads(self, layer: int, heads: Sequence[int]) -> Units:
        site = f"blocks.{layer}.attn.hook_z"
        if isinstance(self.subject, SourceSubject):
            raise needs_a_transformer()
        size = self.subject.width(site) // self.subject.heads_in(layer)
        return self._units(site, heads, size, "head")

    def neurons(self, layer: int, neurons: Sequence[int]) -> Units:
        return self._units(f"blocks.{layer}.mlp.hook_post", neurons, 1, "neuron")

    def whole(self, site: str) -> Whole:
        self.subject.width(site)
        return Whole(self.subject, site)

    def span(self, site: str, vectors: Path | Vectors) -> Span:
        rows = self.vectors(site, vectors)
        if torch.linalg.matrix_rank(rows) < len(rows):
            raise ClaimError(f"the rows of the subspace at `{site}` must be independent")
        return Span(self.subject, site, rows)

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

    def latents(self, target: Latents) -> Part:
        from pytest_ei.runtime import latents
        from pytest_ei.runtime.discovery import matching

        coder = load_coder(target.dictionary, self.paths, self.subject, self.options)
        chosen = target.latents
        if self.setup is None:
            return latents.LatentUnits.of(
                self.subject, coder, [0] if isinstance(chosen, Selection) else chosen
            )
        if isinstance(chosen, Selection):
            chosen = tuple(latents.select(self.setup, coder, chosen))
        own = latents.LatentUnits.of(self.subject, coder, chosen)
        if not target.span_with:
            return own
        rows = [own.rows]
        for other in map(self.setup.study.coder, target.span_with):
            found = [
                i for each in chosen for i in matching.match(self.setup, coder, each, other).latents
            ]
            rows.append(
                other.rows(torch.tensor(found, dtype=torch.long, device=self.subject.device))
            )
        # Rows that nearly coincide give one direction, and not also their slight difference.
        _, lengths, axes = torch.linalg.svd(
            torch.nn.functional.normalize(torch.cat(rows)), full_matrices=False
        )
        axes = axes[lengths > 0.3]
        return Span(self.subject, coder.site, axes.where((axes @ own.rows[0] >= 0)[:, None], -axes))

    def coalition(self, target: Coalition) -> Part:
        from pytest_ei.runtime import latents
        from pytest_ei.runtime.discovery import grouping

        coder = load_coder(target.dictionary, self.paths, self.subject, self.options)
        if self.setup is None:
            return latents.LatentUnits.of(self.subject, coder, [0])
        return latents.LatentUnits.of(self.subject, coder, grouping.chosen(self.setup, target))

    def fitted(self, site: str, rule: Fit) -> Span | Whole:
        from pytest_ei.runtime.discovery.fitting import fit_vectors

        whole = self.whole(site)
        if self.setup is None:
            return whole
        return Span(self.subject, site, fit_vectors(self.setup, site, rule, self._frame(site)))

    def mode(self, target: Mode) -> Span | Whole:
        from pytest_ei.runtime.discovery.dynamics import mode_vectors

        whole = self.whole(target.site)
        if self.setup is None:
            return whole
        return Span(
            self.subject, whole.site, mode_vectors(self.setup, target, self._frame(whole.site))
        )

    def coordinates(self, site: str, indices: Sequence[int]) -> Span:
        self._units(site, indices, 1, "coordinate")
        return Span(self.subject, site, self._frame(site).T[list(indices)])

    def swept(self, rule: Sweep) -> list[Any]:
        from pytest_ei.runtime.discovery.sweeping import sweep

        if self.setup is None:
            return [self.whole(f"blocks.{layer}.hook_resid_post") for layer in rule.layers or [0]]
        return sweep(self.setup, rule).parts(self)

    def placed(self, node: Target) -> list[Any]:
        within = replace(self, setup=self.setup and self.setup.using(target=node))
        return [replace(part, at=part.at or node.at) for part in node.parts(within)]

    def _frame(self, site: str) -> torch.Tensor:
        """Its columns are the axes of the basis in which the target is named or fitted."""
        if self.setup is None or self.setup.basis is None or why_fixed(self.subject, site):
            return torch.eye(self.subject.width(site), device=self.subject.device)
        return rotation(self.subject, site, self.setup.basis)

    def _units(self, site: str, units: Sequence[int], size: int, noun: str) -> Units:
        count = self.subject.width(site) // size
        if max(units) >= count:
            raise NoSuchPartError(
                f"{self.subject.name} has {noun}s 0 to {count - 1} at `{site}`, "
                f"and no {noun} {max(units)}"
            )
        return Units(self.subject, site, tuple(units), size)
