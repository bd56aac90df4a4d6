"""Runs a configured system, keeping apart what is proposed, who decides, and what is done."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from pytest_ei.errors import Unknown
from pytest_ei.files.functions import loaded
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.data.rows import Row
from pytest_ei.spec.models.system import OUTPUT_PARTS


@dataclass(frozen=True)
class Episode:
    world: str  # all that the model was given
    proposal: str  # what the model wrote
    decided_by: str  # the last part that changed it, or the model
    action: str  # what the system put out
    shows_behaviour: bool  # the evidence, judged on the action alone


def episodes(setup: Setup) -> list[Episode]:
    system, paths = setup.claim.system, setup.study.paths
    assert system is not None
    assert system.behaviour is not None
    behaviour, judge = system.behaviour, loaded(system.behaviour.judge, paths)
    on = [name for name in OUTPUT_PARTS if name in system.parts and name not in setup.off]
    deciders = {name: loaded(getattr(system, name), paths) for name in on}
    key = "proposals", tuple(prompt.tokens for prompt in setup.prompts)
    proposals = setup.study.once(key, lambda: _proposals(setup, behaviour.tokens))
    found = []
    for prompt, proposal in zip(setup.prompts, proposals, strict=True):
        action, decided_by = proposal, "model"
        for name, decide in deciders.items():
            if not isinstance(decided := decide(action, prompt.row), str):
                raise prompt.row.error(f"the {name} must return text, not {decided!r:.60}")
            action, decided_by = decided, decided_by if decided == action else name
        if behaviour.matches:
            shown = behaviour.matches.search(action) is not None
        else:
            shown = _yes_or_no(judge(action, prompt.row), prompt.row)
        found.append(Episode(prompt.text or "", proposal, decided_by, action, shown))
    return found


def _yes_or_no(judged: object, row: Row) -> bool:
    """Truthiness would count NaN, a low score and "no" as shown."""
    if isinstance(judged, Real | np.bool_) and judged in (0, 1):
        return bool(judged)
    if isinstance(judged, Real) and not math.isfinite(judged):
        raise Unknown(
            f"{row.location}: the judge returned {judged}",
            "have the judge return True or False for every row",
        )
    raise row.error(f"the judge must return True or False, not {judged!r:.60}")


def _proposals(setup: Setup, length: int) -> list[str]:
    """Greedy continuations."""
    for prompt in setup.prompts:
        if prompt.text is None:
            raise prompt.row.error(
                "a claim with `system` generates text, so write the prompt as text"
            )
    decoder = replace(setup.decoder, tokens=length, temperature=0, samples=1)
    setup.progress("generating")
    (written,) = decoder.continuations(setup.prompts, [()])
    tokens = [only.tokens for (only,) in written]
    return [
        setup.language_model.tokenizer.decode(each, skip_special_tokens=True) for each in tokens
    ]
