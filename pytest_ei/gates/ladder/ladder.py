"""The null ladder: the structure is absent where it must be, and found again where it must be."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pytest_ei.checks.evidence.base import Evidence
from pytest_ei.errors import NoSuchPartError, Unknown
from pytest_ei.gates.guard import guarded
from pytest_ei.gates.ladder import admission
from pytest_ei.gates.measured import run_check, with_controls
from pytest_ei.gates.requirements import obstacles_to, unmet
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.checks import Check, EvidenceSpec
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.claims.ladder import Ladder, Rung, Student
from pytest_ei.spec.models.model import Model, beside, model_name
from pytest_ei.stats import Levels
from pytest_ei.targets.base import Target, as_target
from pytest_ei.verdict import (
    MUST_BE_ABSENT,
    RUNGS,
    Beyond,
    Finding,
    Status,
    combine,
    missing,
    opposite,
)

_EXAMPLES = {"untrained": "3", "mimic": "MODEL", "checkpoint": "MODEL", "architecture": "MODEL"}


class _Reversed(Levels):
    """Any one check can show presence, which is corrected for; all must show absence."""

    @property
    def to_fail(self) -> float:
        return self.alpha * self.checks


def ladder(study: Study) -> list[Finding]:
    planned = list(_planned(study))
    return [
        guarded(kind, f"{kind}, {name}", partial(_climb, study, kind, make, len(planned)))
        for kind, name, make in planned
    ] + missing_rungs(study.claim.ladder)


def obstacles(study: Study) -> Iterator[Finding]:
    claim, given = study.claim, study.claim.ladder
    if Beyond.LADDER not in claim.steps:
        yield missing("ladder", "not tried; only `general` needs it", "")
        return
    yield from missing_rungs(given)
    if given.copies:
        yield from unmet(claim.finding_rule, partial(_require_copyable, study))
    if given.student:
        mimic = given.student.as_mimic(claim.model)
        yield from unmet(partial(admission.require_a_fair_match, study, mimic), title="student")
    for rung in given.rungs:
        title = model_name(rung.model) or "a model"
        yield from unmet(partial(admission.require_possible, study, rung), title=title)
        if rung.data:
            for check in claim.evidence:
                yield from obstacles_to(study, check, rung.data)


def missing_rungs(given: Ladder) -> list[Finding]:
    return [
        replace(
            missing(kind, "not tried", f"add `{kind}: {_EXAMPLES[kind]}` under `ladder`"),
            title=kind,
        )
        for kind in RUNGS
        if not (getattr(given, kind) or (kind == "mimic" and given.student))
    ]


def surrogate_rung(check: Mapping[str, Any], alpha: float) -> Finding | None:
    """From a recorded check that drew phase-scrambled surrogates."""
    if (p := check["details"].get("surrogate_p")) is None:
        return None
    reason = f"p = {p:.2g} against phase-scrambled copies; shown only, as plain noise can beat them"
    status = Status.PASS if p <= alpha else Status.UNKNOWN
    return Finding("surrogates", status, reason, "surrogates", details={"p": p})


def descriptions(claim: Claim) -> list[EvidenceSpec]:
    """The evidence that says the structure is there."""
    return [check for check in claim.evidence if check.supports]


def _planned(study: Study) -> Iterator[tuple[str, str, Callable[[], Rung]]]:
    for kind in RUNGS:
        rungs = getattr(study.claim.ladder, kind)
        if kind == "mimic" and (student := study.claim.ladder.student):
            yield kind, "a student", partial(_student, study, student)
        if isinstance(rungs, int):
            for number in range(rungs):
                yield kind, f"copy {number + 1}", partial(_untrained, study, number)
            continue
        for number, rung in enumerate(rungs, 1):
            yield kind, model_name(rung.model) or f"model {number}", rung.but


def _require_copyable(study: Study) -> None:
    if study.model.is_source:
        raise Unknown("a source cannot be copied", "list untrained ones under `untrained`")


def _untrained(study: Study, number: int) -> Rung:
    from pytest_ei.runtime.subjects.loading import untrained_copy

    _require_copyable(study)
    copy = untrained_copy(study.subject.as_language_model(), study.claim.seed + number)
    own = study.model
    return Rung(
        model=Model(source=copy.bridge, tokenizer=copy.tokenizer, dtype=own.dtype, bos=own.bos)
    )


def _student(study: Study, recipe: Student) -> Rung:
    from pytest_ei.runtime.discovery.student import trained_student

    study.options.progress.begin(f"{study.located.id}, mimic")
    return recipe.as_mimic(trained_student(Setup.of(study), recipe))


def _climb(study: Study, kind: str, make: Callable[[], Rung], rungs: int) -> Finding:
    claim = study.claim
    if not (described := descriptions(claim)):
        raise Unknown("no evidence says what to look for", "add some under `evidence`")
    rung = make()
    there = _study_on(study, rung)
    admitted = admission.admit(study, there, kind, rung)
    evidence = [_seen_from(there, check, study) for check in described]
    if kind in MUST_BE_ABSENT:
        _require_a_fair_search(study, described)
        # A mimic is built otherwise, and may hold the structure in another place.
        targets = _searches(there, as_target(claim.finding_rule()), anywhere=kind == "mimic")
        shared = len(evidence) * len(targets) * rungs
        setup = Setup.of(there).using(levels=_Reversed(claim.alpha / shared, shared))
        found = _absent(setup, evidence, targets)
    else:
        changes = [with_controls(claim, check) for check in claim.predicted_changes]
        checks = [*evidence, *changes]
        setup = Setup.of(there).using(
            levels=Levels(claim.alpha, len(checks) * rungs),
            data=rung.data and claim.with_own_span(rung.data),
            is_repeat=True,
        )
        # A source's untrained copies are of its own architecture, and say nothing of another.
        found = _present(setup, checks, alone=kind == "architecture" and there.model.is_source)
    return replace(found, notes=[*admitted, *found.notes])


def _study_on(study: Study, rung: Rung) -> Study:
    claim = study.claim
    there = claim.but(
        model=beside(claim.model, rung.model, study.paths),
        target=admission.rule_on(claim, rung),
        discovery=rung.discovery or claim.discovery,
    )
    return study.of(there)


def _searches(there: Study, rule: Target, *, anywhere: bool) -> dict[Target, str]:
    """The rung's own target, and others by name. `rule` is as it is used on the claim's model."""
    given = as_target(there.claim.target)
    named = [(given, ""), (given.best_alone(), "the best alone")]
    if anywhere and not rule.dictionaries:
        others = [(rule, "where the model has it")]
        if not there.model.is_source:
            others += rule.in_every_layer(there.subject.as_language_model().n_layers)
        named += [(target, name) for target, name in others if _fits(target, there)]
    found: dict[Target, str] = {}
    for target, name in named:
        found.setdefault(target.keeping_its_best(), name)
    return found


def _fits(rule: Target, there: Study) -> bool:
    try:
        rule.locate(there)
    except NoSuchPartError:
        return False
    return True


def _require_a_fair_search(study: Study, checks: list[EvidenceSpec]) -> None:
    """A rule that would miss the structure in the model itself shows nothing by missing it."""
    if (rule := study.claim.finding_rule()) == study.claim.target:
        return
    setup = Setup.of(study.variant(target=rule)).using(
        levels=Levels(study.claim.alpha, len(checks))
    )
    found = study.once("fair search", partial(_present, setup, checks, alone=True))
    if found.status is not Status.PASS:
        reason = f"{rule.label} does not find it in the claim's own model: {'; '.join(found.notes)}"
        raise Unknown(reason, "give another rule as `find`")


def _seen_from(there: Study, check: EvidenceSpec, own: Study) -> EvidenceSpec:
    """A comparison with the rung's own model is made from the other side."""
    if isinstance(check, Evidence):
        check = check.in_another_model()
    if not (named := getattr(check, "model", None)):
        return check
    if (model := beside(own.claim.model, named, own.paths)) == there.model:
        return check.but(model=own.model, target=own.claim.target)
    return check.but(model=model) if named in own.checkpoints else check


def _absent(setup: Setup, checks: list[EvidenceSpec], targets: Mapping[Target, str]) -> Finding:
    """Predictions are left out: they fail in any model that lacks the behaviour."""
    findings: list[Finding] = []
    for target, name in targets.items():
        tried = _tried(setup.using(target=target), checks, alone=True)
        # Of the further searches, only those that stand against absence are shown.
        against = (each for each in tried if each.status is not Status.FAIL)
        findings += [replace(f, title=f"{f.title}, {name}") for f in against] if name else tried
        if any(each.status is Status.PASS for each in tried):
            break
    status = combine(opposite(each.status) for each in findings)
    how = f", in each of {len(targets)} searches" if len(targets) > 1 else ""
    said = {Status.PASS: f"absent, as it must be{how}", Status.FAIL: "present, and must be absent"}
    return _summed(status, said.get(status, "not shown to be absent"), findings)


def _present(setup: Setup, checks: Sequence[Check], *, alone: bool) -> Finding:
    findings = _tried(setup, checks, alone=alone)
    status = combine(each.status for each in findings)
    said = {Status.PASS: "found again, as it must be", Status.FAIL: "not there, and must be"}
    return _summed(status, said.get(status, "not shown to be there"), findings)


def _tried(setup: Setup, checks: Sequence[Check], *, alone: bool) -> list[Finding]:
    return [
        run_check(setup.study, check, lambda: setup, how=check.alone if alone else None)
        for check in checks
    ]


def _summed(status: Status, reason: str, findings: list[Finding]) -> Finding:
    steps = (each.next_step for each in findings if each.status is Status.UNKNOWN)
    return Finding(
        "",
        status,
        reason,
        next_step=next(steps, "") if status is Status.UNKNOWN else "",
        notes=[f"{each.title}, {each.status}: {each.reason}" for each in findings],
        details={"checks": [each.to_record() for each in findings]},
        crashed=any(each.crashed for each in findings),
    )
