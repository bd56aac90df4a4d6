"""A gate's findings, from the cache where nothing that decides them has changed."""

from __future__ import annotations

from functools import partial
from typing import Any

from pytest_ei.cache.isolation import interference, model_generation, models_exposed
from pytest_ei.cache.key import KeyBuilder
from pytest_ei.cache.namespace import ACTIVATIONS, CacheNamespace
from pytest_ei.gates.intervention import registration_finding
from pytest_ei.gates.judge import facts, judge, registration_facts
from pytest_ei.record.checks import as_finding_keys
from pytest_ei.registration.earlier_runs import note_run
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.located import Located
from pytest_ei.verdict import (
    MEASURED_GATES,
    Beyond,
    Finding,
    Gate,
    Status,
    Step,
    strict_json,
)

_NEED_NO_MODEL = (Gate.SOURCE, Gate.OPERATIONALISATION, Gate.FIREWALL)


def judged(study: Study, step: Step) -> tuple[list[Finding], dict[str, Any]]:
    findings, known = _fresh_or_cached(study, step)
    if _saw_the_items(study, step, findings):
        repeats = step is Gate.INVARIANCE and not study.options.fast
        study.once((note_run, repeats), partial(note_run, study.located, with_repeats=repeats))
    return findings, known


def _saw_the_items(study: Study, step: Step, findings: list[Finding]) -> bool:
    if step not in (*MEASURED_GATES, *Beyond):
        return False
    return any(own.gate is step for own in study.claim.own_checks) or any(
        found.estimate is not None or found.status is not Status.UNKNOWN
        for found in findings
        if found.kind != "registration"
    )


def _fresh_or_cached(study: Study, step: Step) -> tuple[list[Finding], dict[str, Any]]:
    if step in _NEED_NO_MODEL:
        return judge(study, step), facts(study, step)
    describe = partial(describe_claim, study.located, study.options)
    namespace = None
    if study.options.cache:
        namespace = study.once(CacheNamespace, partial(CacheNamespace.open, describe))
    if namespace is None or interference():
        with models_exposed():  # to the claim's own code, if it has any
            return judge(study, step), facts(study, step)
    checks, known = namespace.get_or_compute(step, partial(_measured, study, step), _has_no_crash)
    # Registering, or changing `expect`, alters no measurement, so that part is always fresh.
    findings = [
        registration_finding(study)
        if check["kind"] == "registration"
        else Finding(**as_finding_keys(check))
        for check in checks
    ]
    return findings, known | registration_facts(study, step)


def describe_claim(located: Located, options: Options, key: KeyBuilder) -> list[Any]:
    claim, paths = located.claim, located.paths
    return [
        key.spec(claim, paths),
        [[own.name, own.gate, own.family, own.rival, own.negative] for own in claim.own_checks],
        [located.id, located.is_collected],
        key.code_around(located.file, paths),
        key.options(options),
        key.override(located.override, paths),
    ]


def _measured(given: Study, step: Step) -> Any:
    # The given study is also handed to the author's checks, which may change what it holds.
    study = given.once((Study, model_generation()), partial(_private, given))
    findings = judge(study, step)
    known = {key: fact for key, fact in facts(study, step).items() if key != "registration"}
    return strict_json([[found.to_record() for found in findings], known])


def _private(given: Study) -> Study:
    study = Study(given.located, given.options)
    for each in (study, study.pinned):
        each.once(ACTIVATIONS, partial(CacheNamespace.open, partial(_describe_model, each)))
    return study


def _describe_model(study: Study, key: KeyBuilder) -> list[Any]:
    located, paths = study.located, study.paths
    model = [key.model(study.claim.model, paths), key.override(located.override, paths)]
    return [model, key.code_around(located.file, paths), key.options(study.options)]


def _has_no_crash(result: Any) -> bool:
    return not any(check["crashed"] for check in result[0])
