"""Heads, neurons and MLPs as targets: by name, or found by a sweep."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from pytest_ei.errors import NoSuchPartError
from pytest_ei.frozen import OneOrMore, Text
from pytest_ei.spec.claims.targets import TARGETS, Distinct, numbers_in
from pytest_ei.spec.site import Hook, Site
from pytest_ei.targets.base import Target

if TYPE_CHECKING:
    from pytest_ei.runtime.discovery.anatomy import Anatomy
    from pytest_ei.runtime.parts import Part
    from pytest_ei.runtime.setup import Setup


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


def _by_layer(names: Sequence[str]) -> dict[int, list[int]]:
    layers: dict[int, list[int]] = {}
    for layer, index in map(numbers_in, names):
        layers.setdefault(layer, []).append(index)
    return layers


@TARGETS.add
class Heads(Target):
    kind = positional = "heads"
    level = "attention heads"

    heads: Annotated[tuple[Annotated[str, _unit_name("H")], ...], OneOrMore, Distinct]

    def parts(self, anatomy: Anatomy) -> list[Part]:
        return [anatomy.heads(*each) for each in _by_layer(self.heads).items()]


@TARGETS.add
class Neurons(Target):
    kind = positional = "neurons"
    level = "MLP neurons"

    neurons: Annotated[tuple[Annotated[str, _unit_name("N")], ...], OneOrMore, Distinct]

    def parts(self, anatomy: Anatomy) -> list[Part]:
        return [anatomy.neurons(*each) for each in _by_layer(self.neurons).items()]


@TARGETS.add
class MLPs(Target):
    kind = positional = "mlps"
    level = "whole MLPs"

    mlps: Annotated[tuple[NonNegativeInt, ...], OneOrMore, Distinct]

    def parts(self, anatomy: Anatomy) -> list[Part]:
        return [anatomy.whole(Site.at(layer, Hook.MLP_OUT)) for layer in self.mlps]


@TARGETS.add
class Sweep(Target):
    """The `top` heads or MLPs: by what each `attends` to, or else by the effect of ablating it."""

    kind = positional = "sweep"
    level = "components found by a sweep"
    must_stand_out: ClassVar[bool] = True

    sweep: Literal["heads", "mlps"]
    top: PositiveInt = 1
    layers: Annotated[tuple[NonNegativeInt, ...], OneOrMore, Distinct] | None = None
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

    def keeping_its_best(self) -> Target:
        return _KeepsItsBest(**self.model_dump(exclude_unset=True))

    def parts(self, anatomy: Anatomy) -> list[Part]:
        if anatomy.setup is None:
            return [anatomy.whole(Site.at(layer, Hook.RESID_POST)) for layer in self.layers or [0]]
        return self._chosen(anatomy, anatomy.setup).parts(anatomy)

    def _chosen(self, anatomy: Anatomy, setup: Setup) -> Heads | MLPs:
        from pytest_ei.runtime.discovery import sweeping
        from pytest_ei.runtime.inputs.splits import resampled_discovery

        here, subject, is_heads = resampled_discovery(setup), setup.model, self.sweep == "heads"
        layers = self.layers or subject.layers_with(Hook.HEADS if is_heads else Hook.MLP_OUT)
        if not layers:
            raise NoSuchPartError(f"{subject.name} has no {self.sweep} to sweep")
        candidates = [
            (layer, index)
            for layer in layers
            for index in range(subject.heads_in(layer) if is_heads else 1)
        ]

        def target_of(some: Sequence[tuple[int, int]]) -> Heads | MLPs:
            keys = some if is_heads else [layer for layer, _ in some]
            return (Heads if is_heads else MLPs).parse({self.sweep: keys, "at": self.at})

        if self.attends is not None:
            scores = sweeping.attention_paid(here.using(target=target_of(candidates)), self.attends)
        else:
            parts = [part for each in candidates for part in target_of([each]).parts(anatomy)]
            sign = -1 if self.by == "drop" else 1
            scores = sign * sweeping.ablation_effects(here, parts, self.with_)
        ranked = sweeping.ranked(here, scores, self.sweep, must_stand_out=self.must_stand_out)
        return target_of([candidates[index] for index in ranked[: self.top]])


class _KeepsItsBest(Sweep):
    must_stand_out = False
