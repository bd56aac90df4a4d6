"""A site's activations as a target: all of them, a direction or subspace, or some coordinates."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt, PlainValidator, field_validator

from pytest_ei.files.paths import Paths
from pytest_ei.frozen import OneOrMore, Text
from pytest_ei.spec.claims.targets import TARGETS, Distinct, Fit, Vectors
from pytest_ei.spec.site import Hook, Site
from pytest_ei.stats.design import Floats
from pytest_ei.targets.base import Target

if TYPE_CHECKING:
    from pytest_ei.runtime.discovery.anatomy import Anatomy
    from pytest_ei.runtime.parts import Part


@TARGETS.add
class Layer(Target):
    """The whole of one site."""

    kind = positional = "layer"
    level = "all activations at a site"

    layer: Text

    @property
    def site(self) -> Site:
        if self.layer.isdecimal():
            return Site.at(int(self.layer), Hook.RESID_POST)
        return Site(self.layer)

    @field_validator("layer", mode="before")
    @classmethod
    def _by_number(cls, layer: Any) -> Any:
        return str(layer) if isinstance(layer, int) else layer

    @property
    def carries_over(self) -> bool:
        return True

    @property
    def label(self) -> str:
        return f"all of {self.site}"

    def moved_to(self, site: Site) -> Target:
        return self.but(layer=str(site))

    def parts(self, anatomy: Anatomy) -> list[Part]:
        return [anatomy.whole(self.site)]


def _direction(value: Any) -> Path | Fit | Vectors:
    if isinstance(value, Fit | Mapping):
        return Fit.parse(value)
    if isinstance(value, str | Path):
        if Path(value).suffix != ".npy":
            raise ValueError("give a .npy file, or a rule such as {fit: mean_difference}")
        return Path(value)
    numbers = value.tolist() if hasattr(value, "tolist") else value
    try:
        rows = numbers if isinstance(numbers[0], list | tuple) else [numbers]
        return tuple(tuple(map(float, row)) for row in rows)
    except (TypeError, IndexError):
        raise ValueError("give a .npy file, a fitting rule, or an array [d] or [k, d]") from None


@TARGETS.add
class Direction(Target):
    """A direction or subspace at a site."""

    kind, positional = "direction", "site"
    level = "a linear subspace of activations"

    site: Text
    direction: Annotated[Path | Fit | Vectors, PlainValidator(_direction), Field(repr=False)]

    @property
    def is_fitted(self) -> bool:
        return isinstance(self.direction, Fit)

    @property
    def fit_to_labels(self) -> Fit | None:
        rule = self.direction
        return rule if isinstance(rule, Fit) and rule.uses_labels else None

    @property
    def has_placebos(self) -> bool:
        return not self.is_fitted or self.fit_to_labels is not None

    @property
    def is_label_free(self) -> bool:
        return isinstance(self.direction, Fit) and self.direction.fit == "principal"

    @property
    def depends_on_basis(self) -> bool:
        return self.is_fitted

    @property
    def is_a_given_direction(self) -> bool:
        return not self.is_fitted

    def given_vectors(self, paths: Paths) -> Floats | None:
        if isinstance(self.direction, Path):
            # A file that holds no array is a finding of the check that uses it.
            with suppress(ValueError, TypeError, EOFError):
                return np.asarray(np.load(paths.find(self.direction)), dtype=np.float64).ravel()
        return np.ravel(self.direction) if isinstance(self.direction, tuple) else None

    @property
    def label(self) -> str:
        how = self.direction.fit if isinstance(self.direction, Fit) else "given"
        return f"a direction ({how}) at {self.site}"

    def parts(self, anatomy: Anatomy) -> list[Part]:
        if isinstance(self.direction, Fit):
            return [anatomy.fitted(self.site, self.direction)]
        return [anatomy.span(self.site, self.direction)]


@TARGETS.add
class Coordinates(Target):
    """Coordinates of a site, by index. In another basis the same indices are other directions."""

    kind, positional = "coordinates", "site"
    level = "coordinates of activations"

    site: Text
    coordinates: Annotated[tuple[NonNegativeInt, ...], OneOrMore, Distinct]

    @property
    def depends_on_basis(self) -> bool:
        return True

    @property
    def label(self) -> str:
        return f"{super().label} of {self.site}"

    def parts(self, anatomy: Anatomy) -> list[Part]:
        return [anatomy.coordinates(self.site, self.coordinates)]
