"""What every target is, and the registry of its kinds."""

from __future__ import annotations

import re
from abc import abstractmethod
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, PositiveInt, model_validator

from pytest_ei.errors import ClaimError
from pytest_ei.frozen import Frozen, OneOrMore, Text
from pytest_ei.spec.claims.kinds import Kind, Registry
from pytest_ei.spec.data.declared import Data
from pytest_ei.spec.models.dictionary import Dictionary

Rank = Annotated[int, Field(ge=1, le=32)]  # of a mode
Vectors = tuple[tuple[float, ...], ...]


def _contrast(value: Any) -> str | Data:
    is_column = isinstance(value, str) and not Path(value).suffix
    return value if is_column else Data.parse(value)


class Fit(Frozen):
    """A rule that finds a direction or subspace on the discovery split."""

    fit: Literal["mean_difference", "probe", "das", "principal"]
    label: Text = "label"
    at: Text | None = None  # by default the target's; `response` is the mean over the answer
    rank: PositiveInt | None = None
    steps: PositiveInt = 100
    # Unrelated contrasts that the direction must beat: other label columns, or other items.
    placebos: Annotated[
        tuple[Annotated[str | Data, PlainValidator(_contrast)], ...], OneOrMore
    ] = ()

    @model_validator(mode="after")
    def _placebos_need_labels(self) -> Self:
        if self.placebos and not self.uses_labels:
            raise ValueError("`placebos` are for `mean_difference` and `probe`; remove them")
        return self

    @property
    def uses_labels(self) -> bool:
        return self.fit in ("mean_difference", "probe")


class TargetSpec(Kind):
    """What a claim and the runtime know of a target. Every kind extends `ei.Target`, above it."""

    level: ClassVar[str] = "component"
    has_nodes: ClassVar[bool] = False  # whether it is made of named targets

    at: Text = "last"

    @abstractmethod
    def resolve(self, setup: Any) -> list[Any]:
        """Its parts in the set-up's subject, with any rule applied to the discovery items."""

    @abstractmethod
    def locate(self, study: Any) -> list[Any]:
        """Its parts as far as they are known before any rule is applied, if they exist."""

    @property
    def is_fitted(self) -> bool:
        """Whether it is found by a rule, on the discovery split."""
        return False

    @property
    def fit_to_labels(self) -> Fit | None:
        """Its rule, if it is one direction or subspace that is fitted to classes."""
        return None

    @property
    def has_placebos(self) -> bool:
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
    def depends_on_basis(self) -> bool:
        """Whether it could be another thing, or be fitted otherwise, if its site were rotated."""
        return False

    @property
    def observed(self) -> TargetSpec:
        """What evidence looks at, if that is less than all that is edited."""
        return self

    @property
    def windows(self) -> tuple[str, ...]:
        return (self.at,)

    @property
    def nodes(self) -> dict[str, TargetSpec]:
        return {"the target": self}

    @property
    def named_sites(self) -> tuple[str, ...]:
        return tuple(node.site for node in self.nodes.values() if hasattr(node, "site"))

    @property
    def dictionaries(self) -> list[str | Dictionary]:
        """The distinct dictionaries that it is named in."""
        dictionary = getattr(self, "dictionary", None)
        return [] if dictionary is None else [dictionary]

    def node(self, name: str) -> TargetSpec:
        raise ClaimError(
            f"`{name}` names a node, and the target is not a circuit; "
            "make it a `circuit`, or remove the `node` or `edge` from the check"
        )

    @property
    def label(self) -> str:
        named = getattr(self, self.kind, ())
        names = map(str, named) if isinstance(named, tuple) else [str(named)]
        return " ".join([self.kind, *names])


TARGETS: Registry[TargetSpec] = Registry(TargetSpec, "target")  # type: ignore[type-abstract]
TargetLike = Annotated[TargetSpec, PlainValidator(TARGETS.parse_inline)]


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("the list is empty; name at least one")
    if len(set(values)) < len(values):
        twice = next(value for value in values if values.count(value) > 1)
        raise ValueError(f"{twice} is named twice; keep one")
    return tuple(sorted(values, key=numbers_in))


def numbers_in(name: str | int) -> list[int]:
    """The layer and the index in a name such as L9H10, or the number itself."""
    return [int(each) for each in re.findall(r"\d+", str(name))]


Distinct = AfterValidator(_distinct)
