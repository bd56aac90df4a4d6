"""What every check has in common. The kinds themselves live in `pytest_ei.checks`."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import NonNegativeInt, PositiveFloat, model_validator

from pytest_ei.frozen import AnyCase, Frozen, Text
from pytest_ei.spec.claims.kinds import Kind, Registry
from pytest_ei.spec.claims.metric import Metric
from pytest_ei.spec.claims.targets import TargetLike
from pytest_ei.spec.data.declared import DataLike
from pytest_ei.spec.data.items import Items
from pytest_ei.spec.models.model import Model
from pytest_ei.verdict import Finding, Gate

DEFAULT_CONTROLS = 199
Ablation = Annotated[Literal["zero", "mean", "resample"], AnyCase]


class Check(Kind):
    data: DataLike | None = None
    at: Text | None = None
    node: Text | None = None

    @abstractmethod
    def run(self, setup: Any) -> Finding:
        """Judge the check on a `Setup` to which its own `data` and `at` have been applied."""

    def alone(self, setup: Any) -> Finding:
        """The check without any comparison to untrained copies, as it is run on those."""
        return self.run(setup)

    def applied_to(self, setup: Any) -> Any:
        here = setup.using(data=self.data, at=self.at)
        return here.node(self.node) if self.node else here

    @property
    def holds_out(self) -> bool:
        """Whether it learns on the discovery split, whatever the target."""
        return False

    @property
    def needed_columns(self) -> tuple[str, ...]:
        """Those that it cannot do without."""
        return ("counterfactual",) * (getattr(self, "with_", None) == "resample")

    def check_items(self, items: Items) -> None:
        """Raise on a fault in those columns that shows without a model."""

    def untrained_needed(self, model: Model) -> bool:
        return False

    @property
    def title(self) -> str:
        return self.kind

    @property
    def full_title(self) -> str:
        node = f"{self.node}, " if self.node else ""
        file = f" on {self.data.path.name}" if self.data and self.data.path else ""
        return f"{node}{self.title}{file}"


class EvidenceSpec(Check):
    """An observation, for gate 4. Checks that look at the same thing share a `family`."""

    family: ClassVar[str]

    at_least: PositiveFloat | None = None
    at_most: PositiveFloat | None = None
    cases: Literal["typical", "negative", "adversarial"] = "typical"

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.floor is not None and self.at_most is not None:
            raise ValueError("give a lower bar or `at_most`, not both")
        if self.cases != "typical" and self.data is None:
            raise ValueError(f"{self.cases} cases need their own `data`")
        if self.cases == "negative" and self.at_most is None:
            raise ValueError("negative cases need `at_most`: how quiet the target must be on them")
        return self

    @property
    def floor(self) -> float | None:
        """The value that the measurement must exceed."""
        return self.at_least

    @property
    def has_a_bar(self) -> bool:
        return bool(self.floor or self.at_most)

    @property
    def missing_key(self) -> str | None:
        """A key that a rival may leave out, and the claim's own evidence may not."""
        return "at_least" if self.floor is None and self.at_most is None else None

    @property
    def supports(self) -> bool:
        """Whether passing shows the construct to be present, and so counts as a family."""
        return self.cases == "typical" and self.at_most is None

    @property
    def has_negatives(self) -> bool:
        return self.cases == "negative"


class PredictionSpec(Check):
    """An intervention and what it will do, for gate 5."""

    metric: Metric | None = None
    within: PositiveFloat | None = None
    controls: NonNegativeInt = DEFAULT_CONTROLS

    def applied_to(self, setup: Any) -> Any:
        return super().applied_to(setup).using(metric=self.metric)

    @property
    def stops_early(self) -> bool:
        """Whether a clear pass ends its controls. A number that the author gives is drawn whole."""
        return "controls" not in self.model_fields_set

    @property
    def edits_the_target(self) -> bool:
        """Whether it changes the target and nothing else, as could be done on any text."""
        return False

    @property
    def predicts_change(self) -> bool:
        return self.within is None

    @property
    def uses_counterfactual(self) -> bool:
        return False


class WithoutMargin(PredictionSpec):
    """A kind for which a prediction of no change has no meaning."""

    @model_validator(mode="after")
    def _no_margin(self) -> Self:
        if self.within is not None:
            raise ValueError(f"`{self.kind}` takes no `within`")
        return self


EVIDENCE: Registry[EvidenceSpec] = Registry(EvidenceSpec, "kind of evidence")  # type: ignore[type-abstract]
PREDICTIONS: Registry[PredictionSpec] = Registry(PredictionSpec, "intervention")  # type: ignore[type-abstract]


class Rival(Frozen):
    """Another account of the target. The claim's own measurement must beat its one `by` this."""

    name: Text
    says: Text | None = None
    measure: EvidenceSpec | None = None
    target: TargetLike | None = None
    by: PositiveFloat = 0.05

    @model_validator(mode="after")
    def _no_bar(self) -> Self:
        if self.measure and self.measure.has_a_bar:
            raise ValueError("a rival has no bar of its own; `by` is the lead needed over it")
        return self


@dataclass(frozen=True)
class OwnCheck:
    """A test function that the author counts in one gate."""

    function: Callable[..., Any]
    gate: Gate
    family: str
    rival: str | None
    negative: bool

    @property
    def name(self) -> str:
        return self.function.__name__
