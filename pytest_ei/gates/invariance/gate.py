"""Gate 6: the predictions hold again when one thing about the set-up is changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import yaml

from pytest_ei.checks.evidence.base import is_only_a_monitor
from pytest_ei.frozen import as_keys
from pytest_ei.gates.guard import guarded, guarded_if_any
from pytest_ei.gates.invariance import transfer
from pytest_ei.gates.invariance.axes import axes_of, required_axes
from pytest_ei.gates.invariance.other_items import OtherData, standing_in
from pytest_ei.gates.invariance.repeats import Repeat, applicable_repeats, repeats
from pytest_ei.gates.invariance.selectivity import selectivity
from pytest_ei.gates.measured import predictions, run_check, with_controls
from pytest_ei.gates.requirements import obstacles_to, unmet
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.targets import TargetSpec
from pytest_ei.stats import Levels
from pytest_ei.targets.axes import Axis, Recurrence
from pytest_ei.targets.base import as_target
from pytest_ei.verdict import Finding, Status, combine, missing


def invariance(study: Study) -> list[Finding]:
    if is_only_a_monitor(study.claim):
        return [*(transfer.transfers(study) or _no_other_items()), *_not_for_a_monitor(study)]
    findings, across = _along_every_axis(study), study.claim.across
    holder = across.promote_to or as_target(study.claim.target).promoted(across)
    promotion = []
    if holder and combine(each.status for each in findings) is Status.FAIL:
        promotion = [guarded("promotion", "", partial(_promotion, study, holder))]
    return [*_with_transfers(study, findings), *selectivity(study), *promotion]


def obstacles(study: Study) -> Iterator[Finding]:
    yield from transfer.obstacles(study)
    if is_only_a_monitor(study.claim):
        yield from () if transfer.planned(study.claim) else _no_other_items()
        yield from _not_for_a_monitor(study)
        return
    yield from _untried(study, [axis for axis in required_axes(study) if axis.may_be_met(study)])
    for axis in axes_of(study.claim):
        for title, requirement in axis.requirements(study):
            yield from unmet(requirement, title=title)
    for repeat in applicable_repeats(study):
        if data := repeat.variation.data:
            load = partial(standing_in, study, repeat.claimed, data)
            yield from obstacles_to(study, with_controls(study.claim, repeat.check), data, load)
        yield from unmet(partial(repeat.require_possible, study), title=repeat.title)


def _with_transfers(study: Study, findings: list[Finding]) -> list[Finding]:
    """The evidence on other items follows the predictions on them."""
    ends = (n for n, each in enumerate(findings, 1) if each.details.get("axis") == OtherData.name)
    place = max(ends, default=0)
    return [*findings[:place], *transfer.transfers(study), *findings[place:]]


def _not_for_a_monitor(study: Study) -> list[Finding]:
    advice = "remove it; or list other items under `data`, or give the monitor another entry"
    return [
        missing("axis", f"`across.{key}` repeats only predictions, and was not tried", advice)
        for key, value in study.claim.across
        if value and key != "data"
    ]


def _no_other_items() -> list[Finding]:
    return [missing("axis", OtherData.untried, OtherData.advice)]


def _along_every_axis(study: Study) -> list[Finding]:
    claim = study.claim
    if not claim.predicted_changes:
        return [missing("axis", "no predicted change to repeat", "add one under `predicts`")]
    planned, axes = list(applicable_repeats(study)), axes_of(claim)
    findings, met = list[Finding](), list[Axis]()
    for axis in axes:
        exemption = axis.exemption(study)
        if exemption and (found := guarded_if_any(*exemption)):
            findings += found
            met.append(axis)
            planned = [each for each in planned if not each.axis.counts_as(axis)]
    matches = [guarded(*check) for axis in axes for check in axis.recurrences(study)]
    met += [each.axis for each in matches if isinstance(each, Recurrence)]
    levels = Levels(claim.alpha, len(planned))
    repeated = [_run(study, each, levels) for each in planned]
    return [*findings, *matches, *repeated, *_untried(study, met)]


def _untried(study: Study, met: Sequence[Axis]) -> list[Finding]:
    """The required axes that no repeat varies, and that are not `met` in another way."""
    tried = [*met, *(each.axis for each in repeats(study.claim) if each.check.predicts_change)]
    return [
        missing("axis", axis.untried, axis.advice)
        for axis in required_axes(study)
        if not any(each.counts_as(axis) for each in tried)
    ]


def _run(study: Study, repeat: Repeat, levels: Levels) -> Finding:
    found = run_check(
        study,
        with_controls(study.claim, repeat.check),
        lambda: repeat.setup(study).using(levels=levels, is_repeat=True),
        repeat.title,
    )
    place = {
        "axis": repeat.axis.name,
        "setting": repeat.variation.setting,
        "prediction": repeat.prediction,
    }
    return replace(found, kind="repeat", details={**found.details, **place})


def _promotion(study: Study, holder: TargetSpec) -> Finding:
    """The gate stays failed whatever this finds: the wider target needs a claim of its own."""
    wider = study.variant(target=holder, across=study.claim.across.but(promote_to=None))
    findings = [*predictions(wider), *_along_every_axis(wider), *selectivity(wider)]
    if (status := combine(each.status for each in findings)) is not Status.PASS:
        first = next(each for each in findings if each.status is status)
        reason = f"{holder.label} is not shown to survive either: {first.title} {first.reason}"
        return Finding(
            "", status, reason, next_step=first.next_step, crashed=any(f.crashed for f in findings)
        )
    keys = yaml.safe_dump(
        as_keys(holder), default_flow_style=True, sort_keys=False, width=10**6
    ).strip()
    return Finding(
        "",
        Status.PASS,
        f"the target is a local result, but {holder.label} survives all {len(findings)} checks",
        next_step=f"register the promoted claim, with `target: {keys}`",
        details={"promoted_target": as_keys(holder)},
    )
