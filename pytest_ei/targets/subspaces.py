"""A site's activations as a target: all of them, a direction or subspace, or some coordinates."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PlainValidator, TypeAdapter, field_validator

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


_VECTOR_FILES = (".npy", ".safetensors", ".pt", ".gguf")
_LAYERS: TypeAdapter[tuple[int, ...]] = TypeAdapter(
    Annotated[tuple[NonNegativeInt, ...], OneOrMore, Distinct], config={"defer_build": True}
)


def _layers(value: Any) -> Literal["all"] | tuple[int, ...] | None:
    if value is None or str(value).casefold() == "all":
        return None if value is None else "all"
    try:
        return _LAYERS.validate_python(value)
    except ValueError:
        raise ValueError("write `all`, or a list of distinct layers such as [10, 11]") from None


def _direction(value: Any) -> Path | Fit | Vectors:
    if isinstance(value, Fit | Mapping):
        return Fit.parse(value)
    if isinstance(value, str | Path):
        if Path(value).suffix.casefold() not in _VECTOR_FILES:
            files = ", ".join(_VECTOR_FILES)
            raise ValueError(f"give a file ({files}), or a rule such as {{fit: mean_difference}}")
        return Path(value)
    numbers = value.tolist() if hasattr(value, "tolist") else value
    try:
        rows = numbers if isinstance(numbers[0], list | tuple) else [numbers]
        return tuple(tuple(map(float, row)) for row in rows)
    except (TypeError, IndexError):
        raise ValueError("give a file, a fitting rule, or an array [d] or [k, d]") from None


@TARGETS.add
class Direction(Target):
    """A direction or subspace at a site, and perhaps at the same hook of other `layers`."""

    kind, positional = "direction", "site"
    level = "a linear subspace of activations"

    site: Text
    direction: Annotated[Path | Fit | Vectors, PlainValidator(_direction), Field(repr=False)]
    layers: Annotated[Literal["all"] | tuple[int, ...] | None, PlainValidator(_layers)] = None
    per_layer: bool | None = None

    @property
    def observed(self) -> Target:
        """The stream carries one value through many layers, and a sum would count it in each."""
        return self if self.layers is None else self.but(layers=None)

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
        if isinstance(self.direction, Path) and self.direction.suffix == ".npy":
            # A file that holds no array is a finding of the check that uses it.
            with suppress(ValueError, TypeError, EOFError):
                return np.asarray(np.load(paths.find(self.direction)), dtype=np.float64).ravel()
        return np.ravel(self.direction) if isinstance(self.direction, tuple) else None

    @property
    def label(self) -> str:
        how = self.direction.fit if isinstance(self.direction, Fit) else "given"
        label = f"a direction ({how}) at {self.site}"
        if self.layers is None:
            return label
        named = "every layer" if self.layers == "all" else f"layers {list(self.layers)}"
        may_have_gaps = isinstance(self.direction, Path) and (
            self.per_layer or self.direction.suffix != ".npy"
        )
        return f"{label}, used in {named}{' where its file has one' if may_have_gaps else ''}"

    def parts(self, anatomy: Anatomy) -> list[Part]:
        site, sites = Site(self.site), anatomy.sites_in(self.site, self.layers)
        if isinstance(self.direction, Fit):
            return [*anatomy.fitted_across(site, sites, self.direction, bool(self.per_layer))]
        return [*anatomy.given(site, sites, self.direction, self.per_layer)]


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
