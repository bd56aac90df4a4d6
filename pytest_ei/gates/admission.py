"""Whether a model may stand on the rung of the ladder that it is listed for."""

from __future__ import annotations

from pytest_ei import stats
from pytest_ei.checks._format import with_interval
from pytest_ei.errors import Unknown
from pytest_ei.runtime.discovery import held_out
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claim import Claim
from pytest_ei.spec.fingerprint import weights_digest
from pytest_ei.spec.items import Items
from pytest_ei.spec.ladder import Mimic, Rung
from pytest_ei.stats.design import MIN_ITEMS_TO_STAY
from pytest_ei.verdict import Status


def admit(own: Study, other: Study, kind: str, rung: Rung) -> list[str]:
    """Notes on why it may. If it may not, the rung is unknown."""
    is_a_copy = kind == "untrained" and not own.claim.ladder.given_untrained
    if not is_a_copy and weights_digest(own.model) == weights_digest(other.model):
        raise Unknown("this is the claim's own model", "list another")
    if isinstance(rung, Mimic):
        return [_behaves_alike(own, other, rung)]
    ours, theirs = _architecture(own), _architecture(other)
    if kind == "architecture" and ours == theirs:
        raise Unknown(f"it has the claim's own architecture, {ours}", "list another")
    if kind != "architecture" and ours != theirs:
        raise Unknown(f"it is a {theirs}, and the claim's model is a {ours}", "list another")
    return []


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


def compared_on(study: Study) -> Items:
    return held_out(study, study.items()) if study.claim.target.is_fitted else study.items()


def _architecture(study: Study) -> str:
    if study.model.is_source:
        return study.model.source.architecture
    return study.subject.network.config.model_type


def _behaves_alike(own: Study, other: Study, mimic: Mimic) -> str:
    from pytest_ei.runtime.metrics import engine_for

    if mimic.data is not None:
        raise Unknown("a mimic is compared on the claim's own items", "remove its `data`")
    margin = margin_of(own.claim, mimic)
    setups = [each.setup.using(given_items=compared_on(own)) for each in (own, other)]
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
