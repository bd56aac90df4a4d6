"""The name of a metric, or the user's own function."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import PlainValidator

from pytest_ei.files.functions import UserFunction, function_or_name
from pytest_ei.frozen import suggest

METRICS = ("logit_diff", "log_prob", "prob_diff", "loss", "kl", "behaviour")
SCORED_COLUMNS = {
    "logit_diff": ("answer", "foil"),
    "log_prob": ("answer",),
    "prob_diff": ("answer", "foil"),
}


def _metric(value: Any) -> str | UserFunction:
    if isinstance(value, str) and value.casefold() in METRICS:
        return value.casefold()
    try:
        return function_or_name(value)
    except ValueError:
        raise ValueError(f"unknown metric; {suggest(value, [*METRICS, 'FILE.py:NAME'])}") from None


Metric = Annotated[str | UserFunction, PlainValidator(_metric)]


def metric_name(metric: str | UserFunction) -> str:
    return metric if isinstance(metric, str) else getattr(metric, "__name__", "a function")
