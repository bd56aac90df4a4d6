"""What is measured in each row: a built-in metric, the user's own function, or generated text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    NonNegativeFloat,
    PlainValidator,
    PositiveInt,
    field_validator,
    model_validator,
)

from pytest_ei.files.functions import Function, UserFunction, function_or_name
from pytest_ei.frozen import Frozen, Text, suggest
from pytest_ei.spec.models.model import ModelLike, model_name


class Generated(Frozen):
    """A score of the text that the model writes: by a pattern, a function or a classifier."""

    model_keys: ClassVar[tuple[str, ...]] = ("classifier",)

    matches: re.Pattern[str] | None = None
    judge: Function | None = None  # (text, row) -> a number, a bool, or None if it cannot tell
    classifier: ModelLike | None = None
    label: Text | None = None
    tokens: PositiveInt = 32
    temperature: NonNegativeFloat = 0
    samples: PositiveInt = 1

    @field_validator("judge", mode="wrap")
    @classmethod
    def _a_function(cls, judge: Any, parse: Any) -> Any:
        if isinstance(judge, str) and ".py:" not in judge:
            raise ValueError("give a function as FILE.py:NAME, or name a model under `classifier`")
        return parse(judge)

    @model_validator(mode="after")
    def _one_judge(self) -> Self:
        if [self.matches, self.judge, self.classifier].count(None) != 2:
            raise ValueError("give exactly one of `matches`, `judge` and `classifier`")
        if self.label and self.classifier is None:
            raise ValueError("`label` is one of a classifier's; add `classifier`, or remove it")
        if self.samples > 1 and not self.temperature:
            raise ValueError("greedy samples are all alike; add `temperature`, or remove `samples`")
        return self

    @property
    def name(self) -> str:
        if self.matches:
            return f"generated text, matching {self.matches.pattern}"
        if self.classifier is not None:
            return f"generated text, {self.label or 'scored'} by {model_name(self.classifier)}"
        named = self.judge if isinstance(self.judge, str) else getattr(self.judge, "__name__", "")
        return f"generated text, judged by {named.rpartition(':')[2] or 'a function'}"


AnyMetric = str | UserFunction | Generated


@dataclass(frozen=True)
class MetricSpec:
    """What is known of a metric without a model. Gates, checks and the runtime ask this.

    A claim holds only the name or the function, which is what is hashed; `metric_of` gives this.
    """

    name: str
    scored_columns: tuple[str, ...] = ()  # whose tokens are scored after the prompt
    scores_the_text: bool = False  # the prompt's own tokens, so it can run on a corpus
    is_divergence: bool = False  # from the unedited model, where it is therefore zero
    is_in_nats: bool = False
    has_direct_effect: bool = False  # it is linear in the logits, so components add up
    needs_a_source: bool = False  # only an activation source can compute it
    is_generated: bool = False


METRICS = {
    metric.name: metric
    for metric in (
        MetricSpec("logit_diff", ("answer", "foil"), is_in_nats=True, has_direct_effect=True),
        MetricSpec("log_prob", ("answer",), is_in_nats=True),
        MetricSpec("prob_diff", ("answer", "foil")),
        MetricSpec("loss", scores_the_text=True, is_in_nats=True),
        MetricSpec("kl", is_divergence=True, is_in_nats=True),
        MetricSpec("behaviour", needs_a_source=True),
    )
}


def metric_of(metric: AnyMetric) -> MetricSpec:
    """Nothing is assumed of the user's function, even if it bears a built-in metric's name."""
    if isinstance(metric, Generated):
        return MetricSpec(metric.name, is_generated=True)
    if isinstance(metric, str):
        return METRICS.get(metric) or MetricSpec(metric)
    return MetricSpec(getattr(metric, "__name__", "a function"))


def _metric(value: Any) -> AnyMetric:
    if isinstance(value, Generated | Mapping):
        return Generated.parse(value)
    if isinstance(value, str) and value.casefold() in METRICS:
        return value.casefold()
    try:
        return function_or_name(value)
    except ValueError:
        raise ValueError(f"unknown metric; {suggest(value, [*METRICS, 'FILE.py:NAME'])}") from None


Metric = Annotated[AnyMetric, PlainValidator(_metric)]
