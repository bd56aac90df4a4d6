"""Heads, neurons and MLPs that a claim names, as targets."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, NonNegativeInt

from pytest_ei.frozen import OneOrMore
from pytest_ei.spec.claims.targets import TARGETS, Distinct, numbers_in
from pytest_ei.spec.site import Hook, Site
from pytest_ei.targets.base import Target

if TYPE_CHECKING:
    from pytest_ei.runtime.discovery.anatomy import Anatomy
    from pytest_ei.runtime.parts import Part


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
