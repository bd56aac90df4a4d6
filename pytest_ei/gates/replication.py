"""For gate 5: an effect that is gone on other items was a property of the first ones.

That it is merely smaller there, or that those items cannot tell, is for gate 6 to say.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from pytest_ei.gates.invariance.other_items import OtherData
from pytest_ei.gates.invariance.repeats import Repeat, repeats
from pytest_ei.gates.measured import run_check
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.stats.design import MIN_GROUPS, MIN_ITEMS
from pytest_ei.stats.phrases import counts_in, number
from pytest_ei.verdict import Finding, Status

# An effect that is shown to be under this share of the first is as good as gone.
_REMNANT = 0.1


def on_other_items(claim: Claim) -> list[Repeat]:
    on_data = (each for each in repeats(claim) if isinstance(each.axis, OtherData))
    return [each for each in on_data if each.check.predicts_change]


def replications(study: Study, predicted: Sequence[Finding]) -> Iterator[Finding]:
    """`predicted` starts with the finding of each prediction, in order."""
    for repeat in on_other_items(study.claim):
        first = predicted[repeat.prediction]
        if first.status is not Status.PASS or not first.estimate:
            continue
        check = repeat.check.but(controls=0)
        again = run_check(study, check, partial(_as_a_repeat, study, repeat), repeat.title)
        if found := replication(first.estimate, again, repeat.prediction):
            yield found


def _as_a_repeat(study: Study, repeat: Repeat) -> Setup:
    """Only its estimate is read, so nothing that would explain it is computed."""
    return repeat.setup(study).using(is_repeat=True)


def replication(first: float, again: Finding, prediction: int) -> Finding | None:
    """None if the second measurement shows neither that the effect is there nor that it is gone."""
    counted = counts_in(again)
    if again.estimate is None or again.interval is None:
        return None
    if (counted["items"] or 0) < MIN_ITEMS or (counted["groups"] or MIN_GROUPS) < MIN_GROUPS:
        return None
    least, most = sorted(end / first for end in again.interval)
    if most < _REMNANT or (least <= 0 and most < 1):
        status, outcome = Status.UNKNOWN, "gone"
        advice = "if the target was chosen on the claim's items, choose it on separate ones"
        advice += "; if it acts on those alone, narrow the claim and its other items"
    elif least > 0:
        status, outcome, advice = Status.PASS, "still there", ""
    else:
        return None
    value, low, high = (number(x, signed=True) for x in (again.estimate, *again.interval))
    return Finding(
        "replication",
        status,
        f"the effect of {number(first, signed=True)} is {outcome} on other items: "
        f"{value} [{low}, {high}]",
        again.title,
        advice,
        estimate=again.estimate,
        interval=again.interval,
        details=counted | {"prediction": prediction, "first": first},
    )
