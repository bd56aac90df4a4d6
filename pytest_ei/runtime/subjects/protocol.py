"""What every subject of a claim can do."""

from __future__ import annotations

from typing import Protocol

import torch
from torch import Tensor

from pytest_ei.runtime.subjects.language_model import LanguageModel
from pytest_ei.spec.site import Site


class Subject(Protocol):
    """A language model or an activation source, as parts, controls and statistics see it.

    Work that needs a transformer's insides asks for `as_language_model()`.
    """

    name: str
    device: torch.device

    @property
    def resolution(self) -> float:
        """The relative change of an activation below which it may be rounding."""

    def as_language_model(self) -> LanguageModel:
        """Itself, or else the check that asks is unknown."""

    def width(self, site: str) -> int:
        """The size of a site's activation at one token. The site must exist."""

    def output_weights(self, site: Site) -> Tensor | None:
        """The matrix through which a site writes to the residual stream, if it is not there yet."""

    def streams_of(self, site: Site) -> list[Site]:
        """The sites by whose norms an outlier among this site's tokens is recognised."""

    def why_fixed(self, site: Site) -> str | None:
        """Why the architecture allows no rotation of this site, or None if it allows some."""

    def rotatable_block(self, site: Site) -> tuple[int, bool]:
        """How many of the site's coordinates turn together, and whether their mean must stay."""
