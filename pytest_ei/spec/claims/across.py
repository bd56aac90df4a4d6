"""The other set-ups in which gate 6 repeats a claim's predictions."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PlainValidator, field_validator

from pytest_ei.frozen import Frozen, OneOrMore, Text
from pytest_ei.spec.claims.checks import Ablation
from pytest_ei.spec.claims.targets import TargetLike
from pytest_ei.spec.data.declared import DataLike
from pytest_ei.spec.models.dictionary import DictionaryLike
from pytest_ei.spec.models.model import ModelLike


class Basis(Frozen):
    """A rotation of the target's site: at random, or by `degrees` in one `plane` of coordinates."""

    positional = "seed"

    seed: NonNegativeInt = 0
    degrees: float | None = None
    plane: tuple[NonNegativeInt, NonNegativeInt] = (0, 1)

    @property
    def turns_nothing(self) -> bool:
        return self.degrees is not None and self.degrees % 360 == 0

    def __str__(self) -> str:
        return f"random basis {self.seed}" if self.degrees is None else f"{self.degrees:g} degrees"


GroupCount = Annotated[int, Field(ge=2)]
_Data = Annotated[tuple[DataLike, ...], OneOrMore]
_Texts = Annotated[tuple[Text, ...], OneOrMore]
_Targets = Annotated[tuple[TargetLike, ...], OneOrMore]


class Across(Frozen):
    """What gate 6 varies. Each prediction is repeated once for each value that is listed.

    On `data`, the evidence is repeated too.
    """

    data: _Data = ()
    kept_back: _Data = ()
    changed_object: _Data = ()
    counterfactual: _Texts = ()
    ablation: Annotated[tuple[Ablation, ...], OneOrMore] = ()
    bos: Annotated[tuple[bool, ...], OneOrMore] = ()
    at: _Texts = ()
    seeds: Annotated[tuple[NonNegativeInt, ...], OneOrMore] = ()
    basis: Annotated[tuple[Annotated[Basis, PlainValidator(Basis.parse)], ...], OneOrMore] = ()
    decompositions: _Targets = ()
    blind: _Targets = ()
    checkpoints: _Texts = ()
    models: Annotated[tuple[ModelLike, ...], OneOrMore] = ()
    dictionaries: Annotated[tuple[DictionaryLike, ...], OneOrMore] = ()
    clusters: Annotated[tuple[GroupCount, ...], OneOrMore] = ()
    corpora: _Data = ()  # on which a coalition is found again
    find: TargetLike | None = None  # the rule that finds the target in another model
    promote_to: TargetLike | None = None  # what holds the target, tried if it does not survive
    controls: NonNegativeInt | None = None

    @field_validator("blind")
    @classmethod
    def _label_free(cls, targets: Any) -> Any:
        if not all(target.is_label_free for target in targets):
            raise ValueError("must be found without labels or outputs, as by `{fit: principal}`")
        return targets

    @field_validator("find")
    @classmethod
    def _a_rule(cls, target: Any) -> Any:
        if target is not None and not target.is_fitted:
            raise ValueError("must be a rule: a `sweep`, or a direction with `fit`")
        return target
