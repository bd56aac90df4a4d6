"""A gate's findings, from the cache where nothing that decides them has changed."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from typing import Any

from pytest_ei.cache.inputs import Inputs
from pytest_ei.cache.shelf import Shelf
from pytest_ei.cache.tampering import LOANS, lent_out
from pytest_ei.gates.judge import facts, judge
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.reuse import ACTIVATIONS, deciding, is_untampered, reused
from pytest_ei.runtime.study import Study
from pytest_ei.spec.located import Located
from pytest_ei.spec.lock import LOCK_NAME, registration
from pytest_ei.verdict import Finding, Gate, Step, strict_json

_NEED_NO_MODEL = (Gate.SOURCE, Gate.OPERATIONALISATION, Gate.FIREWALL)


def judged(study: Study, step: Step) -> tuple[list[Finding], dict[str, Any]]:
    if step in _NEED_NO_MODEL:
        return judge(study, step), facts(study, step)
    describe = partial(describe_claim, study.located, study.options)
    shelf = study.once(Shelf, partial(Shelf.open, describe)) if study.options.cache else None
    if shelf is None or not is_untampered():
        with lent_out():
            return judge(study, step), facts(study, step)
    checks, known = reused(shelf, step, partial(_measured, study, step), _has_no_crash)
    return [Finding(**check) for check in checks], known


def describe_claim(located: Located, options: Options, inputs: Inputs) -> list[Any]:
    claim, paths = located.claim, located.paths
    inputs.watch(paths.folder / LOCK_NAME)
    return [
        inputs.describe(claim, paths),
        [[own.name, own.gate, own.family, own.rival, own.negative] for own in claim.own_checks],
        [located.id, located.is_collected, asdict(registration(located))],
        inputs.code_around(located.file, paths),
        deciding(options),
    ]


def _measured(given: Study, step: Step) -> Any:
    # The given study is also handed to the author's checks, which may change what it holds.
    study = given.once((Study, LOANS.ended), partial(_private, given))
    findings = judge(study, step)
    return strict_json([[found.to_record() for found in findings], facts(study, step)])


def _private(given: Study) -> Study:
    def describe_model(inputs: Inputs) -> list[Any]:
        paths = given.paths
        code = inputs.code_around(given.located.file, paths)
        return [inputs.model(given.claim.model, paths), code, deciding(given.options)]

    study = Study(given.located, given.options)
    study.once(ACTIVATIONS, partial(Shelf.open, describe_model))
    return study


def _has_no_crash(result: Any) -> bool:
    return not any(check["crashed"] for check in result[0])
