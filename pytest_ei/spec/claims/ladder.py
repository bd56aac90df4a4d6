"""The other models on which the null ladder looks for a claim's structure."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import PlainValidator, PositiveFloat, PositiveInt, field_validator, model_validator

from pytest_ei.frozen import Frozen, OneOrMore, listed
from pytest_ei.spec.claims.targets import TargetLike
from pytest_ei.spec.data.declared import DataLike
from pytest_ei.spec.models.model import ModelLike


class Rung(Frozen):
    """A model, with the rule and the items to use there if the claim's own do not fit it."""

    positional = "model"
    model_keys: ClassVar[tuple[str, ...]] = ("model",)

    model: ModelLike
    target: TargetLike | None = None
    data: DataLike | None = None
    discovery: DataLike | None = None

    @classmethod
    def parse(cls, value: Any) -> Self:
        is_a_model = isinstance(value, Mapping) and "source" in value
        return cls(model=value) if is_a_model else super().parse(value)

    @field_validator("target")
    @classmethod
    def _a_rule(cls, target: Any) -> Any:
        if target is not None and not target.carries_over:
            raise ValueError("must be a rule, such as a `sweep`, a `mode` or a `fit`")
        return target


class Mimic(Rung):
    """Admitted if its metric is `within` this of the model's, row by row."""

    within: PositiveFloat | None = None

    @model_validator(mode="after")
    def _same_items(self) -> Self:
        if self.data or self.discovery:
            raise ValueError("a mimic is tried on the claim's own items; remove its own")
        return self


class Student(Frozen):
    """A mimic that is trained on the spot: a small GPT-2, fitted to the model's metric."""

    layers: PositiveInt = 2
    heads: PositiveInt = 4
    steps: PositiveInt = 300
    within: PositiveFloat | None = None
    target: TargetLike | None = None

    def as_mimic(self, model: ModelLike) -> Mimic:
        return Mimic(model=model, within=self.within, target=self.target)


def _untrained(value: Any) -> int | tuple[Rung, ...]:
    if isinstance(value, int | str) and str(value).isdecimal():
        return int(value)
    rungs = tuple(map(Rung.parse, listed(value)))
    if any(rung.model_fields_set != {"model"} for rung in rungs):
        raise ValueError("an untrained copy is tried as the model is; give only the model")
    return rungs


_Rungs = Annotated[tuple[Annotated[Rung, PlainValidator(Rung.parse)], ...], OneOrMore]


class Ladder(Frozen):
    """`untrained` is a number of copies to make, or models like the others.

    A `student` is a mimic.
    """

    untrained: Annotated[int | tuple[Rung, ...], PlainValidator(_untrained)] = 0
    mimic: Annotated[tuple[Annotated[Mimic, PlainValidator(Mimic.parse)], ...], OneOrMore] = ()
    student: Student | None = None
    checkpoint: _Rungs = ()
    architecture: _Rungs = ()

    @property
    def copies(self) -> int:
        """How many untrained copies are to be made."""
        return self.untrained if isinstance(self.untrained, int) else 0

    @property
    def given_untrained(self) -> tuple[Rung, ...]:
        return () if isinstance(self.untrained, int) else self.untrained

    @property
    def rungs(self) -> tuple[Rung, ...]:
        return (*self.given_untrained, *self.mimic, *self.checkpoint, *self.architecture)
