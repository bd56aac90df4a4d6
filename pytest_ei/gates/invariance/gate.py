"""Gate 6: the predictions hold again when one thing about the set-up is changed."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import yaml

from pytest_ei.frozen import as_keys
from pytest_ei.gates.guard import guarded, missing
from pytest_ei.gates.intervention import predictions
from pytest_ei.gates.invariance import stability
from pytest_ei.gates.invariance.regrouping import recurrences
from pytest_ei.gates.invariance.repeats import Repeat, applicable_repeats, repeats
from pytest_ei.gates.invariance.selectivity import selectivity
from pytest_ei.gates.measured import run_check, with_controls
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.targets import Target
from pytest_ei.stats import Levels
from pytest_ei.verdict import Finding, Status, combine

_ADD_DICTIONARY = "add one to `dictionaries` under `across`; `ei train-dictionary` makes them"
_ADVICE = {
    "data": ("no other prompt set was tried", "add `data: FILE` under `across`"),
    "ablation": (
        "no other kind of edit was tried",
        "predict an `ablate`, and add another kind, as `ablation: resample`, under `across`",
    ),
    "boundary": ("no other BOS or token window was tried", "add `bos` or `at` under `across`"),
    "seeds": ("the target was found once", "add `seeds: [1, 2]` under `across`"),
    "dictionary seeds": ("no dictionary of another seed was tried", _ADD_DICTIONARY),
    "dictionary sizes": ("no dictionary of another size was tried", _ADD_DICTIONARY),
    "layers": ("no dictionary of another layer was tried", _ADD_DICTIONARY),
    "clusters": ("no other number of groups was tried", "add `clusters: [3, 8]` under `across`"),
    "corpora": ("the group was found on one corpus", "add `corpora: FILE` under `across`"),
    "basis": ("no other basis was tried", "add `basis: [1]` under `across`"),
    "checkpoints": (
        "none of the model's checkpoints was tried",
        "add `checkpoints` under `across`",
    ),
}


def invariance(study: Study) -> list[Finding]:
    findings = _grid(study)
    holder = study.claim.across.promote_to or stability.holder(study.claim)
    if holder and combine(each.status for each in findings) is Status.FAIL:
        promotion = guarded("promotion", "", partial(_promotion, study, holder))
        return [*findings, *selectivity(study), promotion]
    return [*findings, *selectivity(study)]


def _grid(study: Study) -> list[Finding]:
    claim = study.claim
    if not any(check.predicts_change for check in claim.predicts):
        return [missing("axis", "no predicted change to repeat", "add one under `predicts`")]
    planned, findings, met = list(applicable_repeats(study)), [], set[str]()
    if "basis" in claim.target.required_axes or claim.across.basis:
        symmetry = guarded("basis", "change of basis", partial(_symmetry, study))
        if not symmetry.details.get("rotates"):
            findings.append(symmetry)
            met.add("basis")
            planned = [each for each in planned if each.axis != "basis"]
    matches = [*stability.matches(study), *recurrences(study)]
    findings += matches
    levels = Levels(claim.alpha, len(planned))
    findings += [_run(study, each, levels) for each in planned]
    return findings + untried(study, met | {each.details.get("axis", "") for each in matches})


def untried(study: Study, met: set[str]) -> list[Finding]:
    """The required axes that no repeat varies, and that are not `met` in another way."""
    required = {"data", "ablation", "boundary"} | study.claim.target.required_axes
    required |= {"checkpoints"} if study.checkpoints else set()
    tried = met | {each.axis for each in repeats(study.claim) if each.check.predicts_change}
    return [missing("axis", *_ADVICE[axis]) for axis in _ADVICE if axis in required - tried]


def _run(study: Study, repeat: Repeat, levels: Levels) -> Finding:
    check = with_controls(study.claim, repeat.check)
    title = f"{repeat.setting}, {check.full_title}"
    found = run_check(
        study, check, lambda: repeat.setup(study).using(levels=levels, is_repeat=True), title
    )
    place = {"axis": repeat.axis, "setting": repeat.setting, "prediction": repeat.prediction}
    return replace(found, kind="repeat", details={**found.details, **place})


def _symmetry(study: Study) -> Finding:
    """Whether a change of basis could alter the target; if it could not, why."""
    from pytest_ei.runtime.subjects.symmetry import why_fixed

    rotatable = (n for n in study.claim.target.nodes.values() if "basis" in n.required_axes)
    sites = sorted({site for node in rotatable for site in node.named_sites})
    for site in sites:
        study.subject.width(site)
    reasons = [why_fixed(study.subject, site) for site in sites]
    if not all(reasons):
        return Finding("", Status.PASS, "the site can be rotated", details={"rotates": True})
    fixed = "; ".join(
        f"`{site}` has no such symmetry: {why}" for site, why in zip(sites, reasons, strict=True)
    )
    return Finding("", Status.PASS, fixed or "the target is the same thing in every basis")


def _promotion(study: Study, holder: Target) -> Finding:
    """The gate stays failed whatever this finds: the wider target needs a claim of its own."""
    wider = study.variant(target=holder, across=study.claim.across.but(promote_to=None))
    findings = [*predictions(wider), *_grid(wider), *selectivity(wider)]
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
