"""What a claim is about: heads, neurons, MLPs, or a direction or subspace at a site."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PlainValidator,
    PositiveInt,
    field_validator,
    model_validator,
)

from pytest_ei.errors import ClaimError
from pytest_ei.spec.base import Frozen, OneOrMore, Text
from pytest_ei.spec.kinds import Kind, Registry

Vectors = tuple[tuple[float, ...], ...]


class Fit(Frozen):
    """A rule that finds a direction or subspace on the discovery split."""

    fit: Literal["mean_difference", "probe", "das", "principal"]
    label: Text = "label"
    rank: PositiveInt | None = None
    steps: PositiveInt = 100


class Anatomy(Protocol):
    """What a target may ask of the model. Each gives one part, and the last two a list."""

    def heads(self, layer: int, heads: Sequence[int]) -> Any: ...
    def neurons(self, layer: int, neurons: Sequence[int]) -> Any: ...
    def whole(self, site: str) -> Any: ...
    def span(self, site: str, vectors: Path | Vectors) -> Any: ...
    def fitted(self, site: str, rule: Fit) -> Any: ...
    def coordinates(self, site: str, indices: Sequence[int]) -> Any: ...
    def latents(self, target: Any) -> Any: ...
    def coalition(self, target: Any) -> Any: ...
    def mode(self, target: Any) -> Any: ...
    def swept(self, rule: Sweep) -> list[Any]: ...
    def placed(self, node: Target) -> list[Any]: ...


class Target(Kind):
    level: ClassVar[str] = "component"

    at: Text = "last"

    @abstractmethod
    def parts(self, anatomy: Anatomy) -> list[Any]:
        """One part for each site that the target touches."""

    @property
    def is_fitted(self) -> bool:
        """Whether it is found by a rule, on the discovery split."""
        return False

    @property
    def carries_over(self) -> bool:
        """Whether it names the same thing in another model, as an index or a vector does not."""
        return self.is_fitted

    @property
    def is_label_free(self) -> bool:
        """Whether that rule sees neither labels nor the model's outputs."""
        return False

    @property
    def required_axes(self) -> frozenset[str]:
        """What gate 6 must vary for this target, beyond what it must for any."""
        return frozenset({"seeds"} if self.is_fitted else ())

    @property
    def windows(self) -> tuple[str, ...]:
        return (self.at,)

    @property
    def nodes(self) -> dict[str, Target]:
        return {"the target": self}

    @property
    def named_sites(self) -> tuple[str, ...]:
        return tuple(node.site for node in self.nodes.values() if hasattr(node, "site"))

    def node(self, name: str) -> Target:
        raise ClaimError(f"`{name}` names a node, and the target is not a circuit")

    @property
    def label(self) -> str:
        named = getattr(self, self.kind, ())
        names = map(str, named) if isinstance(named, tuple) else [str(named)]
        return " ".join([self.kind, *names])


TARGETS: Registry[Target] = Registry(Target, "target")  # type: ignore[type-abstract]
TargetLike = Annotated[Target, PlainValidator(TARGETS.parse_inline)]


def _unit_name(letter: str) -> BeforeValidator:
    def parse(value: Any) -> str:
        if isinstance(value, list | tuple) and len(value) == 2:
            value = f"L{value[0]}{letter}{value[1]}"
        text = str(value).strip()
        if match := re.fullmatch(rf"L(\d+)\.?{letter}(\d+)", text, re.IGNORECASE):
            return f"L{int(match[1])}{letter}{int(match[2])}"
        if match := re.fullmatch(r"(\d+)\.(\d+)", text):
            meant = f"L{match[1]}{letter}{match[2]}"
            also = f" or {meant}0" if isinstance(value, float) else ""
            raise ValueError(f"write {text} as {meant}{also}: as a number it is ambiguous")
        raise ValueError(f"write {value!r} as layer and index, such as L9{letter}10")

    return BeforeValidator(parse)


def _layer_and_index(name: str) -> tuple[int, int]:
    layer, index = map(int, re.findall(r"\d+", name))
    return layer, index


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("name at least one")
    if len(set(values)) < len(values):
        twice = next(value for value in values if values.count(value) > 1)
        raise ValueError(f"{twice} is named twice; keep one")
    return tuple(sorted(values, key=_layer_and_index if isinstance(values[0], str) else None))


def _by_layer(names: Sequence[str]) -> dict[int, list[int]]:
    layers: dict[int, list[int]] = {}
    for layer, index in map(_layer_and_index, names):
        layers.setdefault(layer, []).append(index)
    return layers


_Distinct = AfterValidator(_distinct)


@TARGETS.add
class Heads(Target):
    kind = positional = "heads"
    level = "attention heads"

    heads: Annotated[tuple[Annotated[str, _unit_name("H")], ...], OneOrMore, _Distinct]

    def parts(self, anatomy: Anatomy) -> list[Any]:
        return [anatomy.heads(*each) for each in _by_layer(self.heads).items()]


@TARGETS.add
class Neurons(Target):
    kind = positional = "neurons"
    level = "MLP neurons"

    neurons: Annotated[tuple[Annotated[str, _unit_name("N")], ...], OneOrMore, _Distinct]

    def parts(self, anatomy: Anatomy) -> list[Any]:
        return [anatomy.neurons(*each) for each in _by_layer(self.neurons).items()]


@TARGETS.add
class MLPs(Target):
    kind = positional = "mlps"
    level = "whole MLPs"

    mlps: Annotated[tuple[NonNegativeInt, ...], OneOrMore, _Distinct]

    def parts(self, anatomy: Anatomy) -> list[Any]:
        return [anatomy.whole(f"blocks.{layer}.hook_mlp_out") for layer in self.mlps]


@TARGETS.add
class Layer(Target):
    """The whole of one site."""

    kind = positional = "layer"
    level = "all activations at a site"

    layer: Text

    @property
    def site(self) -> str:
        return f"blocks.{self.layer}.hook_resid_post" if self.layer.isdecimal() else self.layer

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

    def parts(self, anatomy: Anatomy) -> list[Any]:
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
    def is_label_free(self) -> bool:
        return isinstance(self.direction, Fit) and self.direction.fit == "principal"

    @property
    def required_axes(self) -> frozenset[str]:
        return frozenset({"seeds", "basis"} if self.is_fitted else ())

    @property
    def label(self) -> str:
        how = self.direction.fit if isinstance(self.direction, Fit) else "given"
        return f"a direction ({how}) at {self.site}"

    def parts(self, anatomy: Anatomy) -> list[Any]:
        if isinstance(self.direction, Fit):
            return [anatomy.fitted(self.site, self.direction)]
        return [anatomy.span(self.site, self.direction)]


@TARGETS.add
class Coordinates(Target):
    """Coordinates of a site, by index. In another basis the same indices are other directions."""

    kind, positional = "coordinates", "site"
    level = "coordinates of activations"

    site: Text
    coordinates: Annotated[tuple[NonNegativeInt, ...], OneOrMore, _Distinct]

    @property
    def required_axes(self) -> frozenset[str]:
        return frozenset({"basis"})

    @property
    def label(self) -> str:
        return f"{super().label} of {self.site}"

    def parts(self, anatomy: Anatomy) -> list[Any]:
        return [anatomy.coordinates(self.site, self.coordinates)]


@TARGETS.add
class Sweep(Target):
    """The `top` heads or MLPs: by what each `attends` to, or else by the effect of ablating it."""

    kind = positional = "sweep"
    level = "components found by a sweep"

    sweep: Literal["heads", "mlps"]
    top: PositiveInt = 1
    layers: Annotated[tuple[NonNegativeInt, ...], OneOrMore, _Distinct] | None = None
    by: Literal["drop", "rise"] = "drop"
    with_: Annotated[Literal["zero", "mean", "resample"], Field(alias="with")] = "mean"
    attends: Text | None = None

    @model_validator(mode="after")
    def _one_score(self) -> Self:
        if self.attends and (self.sweep != "heads" or {"by", "with_"} & self.model_fields_set):
            raise ValueError("`attends` ranks heads, without `by` or `with`")
        return self

    @property
    def is_fitted(self) -> bool:
        return True

    @property
    def is_label_free(self) -> bool:
        return self.attends in ("previous", "duplicate", "induction", "first")

    @property
    def label(self) -> str:
        return f"the top {self.top} of the {self.sweep}, by {self.attends or self.by}"

    def parts(self, anatomy: Anatomy) -> list[Any]:
        return anatomy.swept(self)
