"""A gate's findings, from the cache where nothing that decides them has changed."""

from __future__ import annotations

from typing import Any

from pytest_ei.gates.judge import facts, judge
from pytest_ei.runtime.study import Study
from pytest_ei.verdict import Finding, Step


def judged(study: Study, step: Step) -> tuple[list[Finding], dict[str, Any]]:
    return judge(study, step), facts(study, step)
