"""What is measured in each row: a built-in metric, or the user's own function."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import PlainValidator

from pytest_ei.files.functions import UserFunction, function_or_name
from pytest_ei.frozen import suggest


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


def metric_of(metric: str | UserFunction) -> MetricSpec:
    """Nothing is assumed of the user's function, even if it bears a built-in metric's name."""
    if isinstance(metric, str):
        return METRICS.get(metric) or MetricSpec(metric)
    return MetricSpec(getattr(metric, "__name__", "a function"))


def _metric(value: Any) -> str | UserFunction:
    if isinstance(value, str) and value.casefold() in METRICS:
        return value.casefold()
    try:
        return function_or_name(value)
    except ValueError:
        raise ValueError(f"unknown metric; {suggest(value, [*METRICS, 'FILE.py:NAME'])}") from None


Metric = Annotated[str | UserFunction, PlainValidator(_metric)]
