"""Whether a label tracks the text that its feature fires on, and whether the feature matters."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytest_ei import stats
from pytest_ei.errors import ClaimError
from pytest_ei.labels.entries import Json
from pytest_ei.stats import Design, Estimate, classify
from pytest_ei.stats.design import MIN_ITEMS, Floats
from pytest_ei.verdict import Status

EXAMPLES = 48
_SHUFFLES = 19
_ALPHA = 0.05

Judge = Callable[[str, Sequence[str]], Any]


@dataclass(frozen=True)
class Examples:
    firing: list[str]
    silent: list[str]  # near misses, then random ones

    @property
    def are_enough(self) -> bool:
        return min(len(self.firing), len(self.silent)) >= MIN_ITEMS


@dataclass(frozen=True)
class Test:
    """An estimate against its bar. `p` is the largest over all that it must beat."""

    estimate: Estimate
    bar: float
    p: float
    text: str


def tracks_the_text(
    descriptions: Sequence[str],
    examples: Sequence[Examples],
    untrained: Sequence[Examples],
    judge: Judge,
    bar: float,
) -> list[Json]:
    tests: list[Test | str] = []
    distinct = sorted(set(descriptions))
    for number, (description, own, null) in enumerate(
        zip(descriptions, examples, untrained, strict=True)
    ):
        others = [each for each in distinct if each != description]
        drawn = np.random.default_rng(number).permutation(len(others))[:_SHUFFLES]
        tests.append(_detection(description, [others[i] for i in drawn], own, null, judge, bar))
    return _verdicts(tests)


def matters_to_the_output(divergences: Sequence[Floats], bar: float) -> list[Json]:
    def test(values: Floats) -> Test | str:
        if len(values) < MIN_ITEMS or not np.isfinite(values).all():
            return (
                f"it fires in {len(values)} held-out passages; "
                f"{MIN_ITEMS} finite results are needed"
            )
        estimate = stats.mean(values)
        return Test(
            estimate,
            bar,
            _p_above(estimate, bar),
            f"removing it moves the next token by {estimate.value:.2g} nats",
        )

    return _verdicts(list(map(test, divergences)))


def _detection(
    description: str,
    others: list[str],
    own: Examples,
    untrained: Examples,
    judge: Judge,
    bar: float,
) -> Test | str:
    if not own.are_enough:
        return (
            f"{len(own.firing)} firing and {len(own.silent)} silent held-out passages; "
            f"{MIN_ITEMS} of each are needed"
        )
    values = _auroc_values(judge, description, own)
    shuffled = [_auroc_values(judge, other, own) for other in others]
    # Where the feature is silent in an untrained model, there is only chance to beat.
    null = _auroc_values(judge, description, untrained) if untrained.are_enough else None
    if np.isnan(values.sum() + np.sum(shuffled) + (0 if null is None else null.sum())):
        return "the judge gave scores that are not finite"
    estimate = _auroc(values, own)
    ps, text = [_p_above(estimate, bar) if others else 1.0], f"AUROC {estimate.value:.2f}"
    if shuffled:
        typical = np.mean(shuffled, axis=0)
        ps.append(_p_above(classify.difference_of_shares(values - typical, _each_alone(values)), 0))
        text += f", against {typical.mean():.2f} for other labels"
    else:
        text += ", with no other label to set it against"
    if null is not None:
        ps.append(_p_above(estimate.minus(_auroc(null, untrained)), 0))
        text += f" and {null.mean():.2f} in an untrained model"
    return Test(estimate, bar, max(ps), text)


def _auroc_values(judge: Judge, description: str, examples: Examples) -> Floats:
    texts = [*examples.firing, *examples.silent]
    scores = np.asarray(judge(description, texts), dtype=np.float64)
    if scores.shape != (len(texts),):
        raise ClaimError(f"the judge must return one score for each of {len(texts)} texts")
    if not np.isfinite(scores).all():
        return np.full(len(texts), np.nan)
    return classify.auroc_values(
        scores, np.arange(len(texts)) < len(examples.firing), _each_alone(scores)
    )


def _each_alone(values: Floats) -> Design:
    # As groups of one, which gives t's interval without a bootstrap for each of many labels.
    return Design(range(len(values)), range(len(values)))


def _auroc(values: Floats, examples: Examples) -> Estimate:
    return classify.share(
        values, _each_alone(values), items=min(len(examples.firing), len(examples.silent))
    )


def _p_above(estimate: Estimate, bar: float) -> float:
    """The least one-sided level at which the interval clears the bar."""
    levels = np.geomspace(1e-8, 0.5, 256)
    first = bisect_left(levels, True, key=lambda alpha: estimate.interval(alpha)[0] > bar)
    return float(levels[first]) if first < len(levels) else 1.0


def _verdicts(tests: Sequence[Test | str]) -> list[Json]:
    """Passes, and failures too, are declared at a false-discovery rate of alpha over the suite."""
    pairs = [
        (1, 1) if isinstance(t, str) else (t.p, _p_above(t.estimate.times(-1), -t.bar))
        for t in tests
    ]
    passing, failing = map(stats.false_discovery, zip(*pairs, strict=True))
    found = list[Json]()
    for test, q, q_below in zip(tests, passing, failing, strict=True):
        if isinstance(test, str):
            found.append({"status": Status.UNKNOWN, "reason": test})
            continue
        status = (
            Status.PASS if q <= _ALPHA else Status.FAIL if q_below <= _ALPHA else Status.UNKNOWN
        )
        reason = f"{test.text}; the bar is {test.bar:g}"
        found.append(
            {
                "status": status,
                "reason": reason,
                "estimate": test.estimate.value,
                "interval": test.estimate.interval(_ALPHA),
                "q": q,
            }
        )
    return found
