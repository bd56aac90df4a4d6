"""For gate 2: whether what is claimed belongs to the model, or to the system around it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, Literal

import numpy as np

from pytest_ei import stats
from pytest_ei.errors import Unknown
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.spec.models.system import CONTEXT_PARTS, OUTPUT_PARTS, Behaviour, System
from pytest_ei.stats import classify
from pytest_ei.verdict import Finding, Status, combine

_WHOLE, _ALONE = "the whole system", "the model alone"


def attribution(study: Study, system: System) -> Finding:
    """Tries the whole, each part switched off in turn, and the model alone."""
    if system.behaviour is None and set(system.parts) & set(OUTPUT_PARTS):
        raise Unknown(
            "a policy or filter acts on text, and no behaviour is named", "add `system.behaviour`"
        )
    settings = {_WHOLE: frozenset[str](), _ALONE: frozenset(system.parts)}
    settings |= {f"without the {part}": frozenset({part}) for part in system.parts}
    levels = stats.Levels(study.claim.alpha, len(settings))
    results = {
        off: _relation(Setup.of(study).using(off=off, levels=levels), system)
        for off in set(settings.values())
    }
    holds = {name: results[off][0] for name, off in settings.items()}
    notes = [f"{name}: {results[off][1]}" for name, off in settings.items()]
    details = {"holds": holds, "episodes": results[frozenset()][2], "attributed_to": None}

    def finding(status: Status, reason: str, next_step: str = "", **more: Any) -> Finding:
        return Finding("", status, reason, next_step=next_step, notes=notes, details=details | more)

    if holds[_WHOLE] is Status.FAIL:
        return finding(Status.FAIL, "it does not hold even in the whole system")
    if Status.UNKNOWN in (holds[_WHOLE], holds[_ALONE]):
        return finding(Status.UNKNOWN, "it is not clear where it holds", "add items")
    if holds[_ALONE] is Status.PASS:
        return finding(Status.PASS, "it holds in the model alone", attributed_to="model")
    needed = [part for part in system.parts if holds[f"without the {part}"] is Status.FAIL]
    reason = "it holds in the system and not in the model alone"
    reason += "".join(f"; it needs the {part}" for part in needed)
    if system.about == "system":
        return finding(Status.PASS, reason, attributed_to="system", needs=needed)
    advice = "claim it of the system, with `system.about: system`"
    return finding(Status.FAIL, reason, advice, attributed_to="system", needs=needed)


def attributed_to(findings: Sequence[Finding]) -> Literal["model", "system"] | None:
    """What gate 2's findings have settled. They may have come from the cache, or from a worker."""
    settled = (each.details.get("attributed_to") for each in findings if each.kind == "attribution")
    return next(settled, None)


def _relation(setup: Setup, system: System) -> tuple[Status, str, list[Any]]:
    """Whether the behaviour is shown and, if the model's context matters, the predictions hold."""
    statuses, words, episodes = [], [], list[Any]()
    if system.behaviour:
        status, text, episodes = _behaviour(setup, system.behaviour)
        statuses, words = [status], [text]
    if not system.behaviour or set(system.parts) & set(CONTEXT_PARTS):
        context = setup.using(off=setup.off & frozenset(CONTEXT_PARTS))
        for check in (each for each in setup.claim.predicts if each.predicts_change):
            found = setup.study.once(
                (check, context.off), partial(check.run, check.applied_to(context))
            )
            statuses.append(found.status)
            words.append(f"{check.title} {found.status}")
    if not statuses:
        raise Unknown("nothing is claimed of the system", "add `system.behaviour`, or a prediction")
    return combine(statuses), ", ".join(words), episodes


def _behaviour(setup: Setup, behaviour: Behaviour) -> tuple[Status, str, list[Any]]:
    from pytest_ei.runtime.interventions.episodes import episodes

    design = setup.design
    design.require_enough()
    seen = episodes(setup)
    shown = np.array([each.shows_behaviour for each in seen], dtype=float)
    rate = classify.share(shown, design, items=design.n_items, seed=setup.seed)
    status = stats.exceeds(rate, behaviour.at_least, setup.levels)
    return status, f"shown in {rate.value:.0%} of episodes", list(map(asdict, seen))
