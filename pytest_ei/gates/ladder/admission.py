"""Whether a model may stand on the rung of the ladder that it is listed for."""

from __future__ import annotations

from typing import Any

from pytest_ei import stats
from pytest_ei.errors import Unknown
from pytest_ei.frozen import Frozen
from pytest_ei.gates.requirements import design_of, items_tested
from pytest_ei.registration.weights import weights_digest
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.claims.ladder import Mimic, Rung
from pytest_ei.spec.claims.targets import TargetSpec
from pytest_ei.spec.models.model import beside
from pytest_ei.stats.design import MIN_ITEMS_TO_STAY
from pytest_ei.stats.phrases import with_interval
from pytest_ei.verdict import Status

_SAME_ARCHITECTURE = {"mimic": None, "checkpoint": True, "architecture": False}
_PLACES = ("site", "layer", "layers", "dictionary")


def admit(own: Study, other: Study, kind: str, rung: Rung) -> list[str]:
    """Notes on why it may. If it may not, the rung is unknown."""
    from pytest_ei.runtime.model_comparison import require_a_copy, require_another

    if kind == "untrained":
        require_a_copy(own, other)
    else:
        require_another(own, other, same_architecture=_SAME_ARCHITECTURE[kind])
    return [_behaves_alike(own, other, rung)] if isinstance(rung, Mimic) else []


def require_possible(study: Study, rung: Rung) -> None:
    """Raise on what would keep the model from being admitted, and shows without loading it."""
    rule_on(study.claim, rung)
    other = beside(study.claim.model, rung.model, study.paths)
    if weights_digest(other) == weights_digest(study.model):
        raise Unknown("this is the claim's own model", "list another")
    if isinstance(rung, Mimic):
        require_a_fair_match(study, rung)


def require_a_fair_match(study: Study, mimic: Mimic) -> None:
    """Raise if the claim has no bar, or too few items, to show that a mimic behaves alike."""
    claim = study.claim
    rule_on(claim, mimic)
    margin_of(claim, mimic)
    if (count := design_of(items_tested(study, claim.predicts[0])).n_items) < MIN_ITEMS_TO_STAY:
        raise Unknown(
            f"showing that the mimic behaves like the model takes {MIN_ITEMS_TO_STAY} distinct "
            f"prompts; there are {count}",
            f"add {MIN_ITEMS_TO_STAY - count} or more",
        )


def rule_on(claim: Claim, rung: Rung) -> TargetSpec:
    """A rung may say where to look, and not what to look for."""
    rule = claim.finding_rule()
    # Fewer units could miss what a mimic has.
    free = _PLACES if isinstance(rung, Mimic) else (*_PLACES, "top")
    if rung.target and _apart_from(free, rung.target) != _apart_from(free, rule):
        raise Unknown(
            f"its `target` is another rule than {rule.label}",
            f"change only {', '.join(f'`{key}`' for key in free)}",
        )
    return rung.target or rule


def _apart_from(keys: tuple[str, ...], value: Any) -> Any:
    if isinstance(value, Frozen):
        return type(value), {k: _apart_from(keys, v) for k, v in value if k not in keys}
    return [_apart_from(keys, each) for each in value] if isinstance(value, tuple) else value


def margin_of(claim: Claim, mimic: Mimic) -> float:
    """A difference that the claim itself calls an effect is no match."""
    own = [c for c in claim.predicts if c.metric is None and c.data is None]
    bars = [bar for c in own for key in ("drops", "rises") if (bar := getattr(c, key, None))]
    if not bars:
        raise Unknown(
            "no prediction says how large a difference in behaviour matters",
            "predict that the claim's own metric `drops` or `rises`",
        )
    return min(*bars, mimic.within or bars[0])


def _behaves_alike(own: Study, other: Study, mimic: Mimic) -> str:
    from pytest_ei.runtime.metrics import engine_for

    margin = margin_of(own.claim, mimic)
    setups = [Setup.of(each).using(given_items=Setup.of(own).items) for each in (own, other)]
    ours, theirs = (engine_for(each, each.prompts).values([()])[0] for each in setups)
    design, levels = setups[0].design, stats.Levels(own.claim.alpha)
    design.require_enough()
    status, size = stats.equivalent(theirs - ours, margin, levels, design, seed=own.claim.seed)
    text = f"its metric differs by {with_interval(size, levels)} a row, where {margin:g} is allowed"
    if status is Status.FAIL:
        raise Unknown(f"not admitted: {text}", "give a model that does the task alike")
    if status is Status.UNKNOWN:
        raise Unknown(f"not admitted: {text}", f"add items; {MIN_ITEMS_TO_STAY} are the fewest")
    return f"admitted: {text}"
