"""A plain prompt as a rival: whether the edit does more than asking the model does."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pytest_ei import stats
from pytest_ei.checks.predictions.base import SignedPrediction
from pytest_ei.errors import Unknown
from pytest_ei.spec.claims.checks import Rival
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.claims.metric import metric_of
from pytest_ei.spec.models.system import System
from pytest_ei.stats.phrases import finding_on, number, with_interval
from pytest_ei.verdict import Finding

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


def edit_to_match(claim: Claim) -> SignedPrediction:
    signed = (each for each in claim.predicted_changes if isinstance(each, SignedPrediction))
    if (check := next(signed, None)) is None:
        advice = "under `predicts`, add a `steer` or an `ablate` that `rises` or `drops`"
        raise Unknown("the claim has no edit to set against the prompt", advice)
    if (metric := check.metric or claim.metric) and metric_of(metric).is_divergence:
        raise Unknown("a prompted model's `kl` is from itself", "use another metric")
    return check


def against_prompt(rival: Rival, setup: Setup) -> Finding:
    """The prompt is given as a system's is: as the system turn, or before plain text."""
    from pytest_ei.runtime.interventions.breakdown import text_change
    from pytest_ei.runtime.metrics import engine_for

    claim, check = setup.claim, edit_to_match(setup.claim)
    here = check.applied_to(setup)
    here.design.require_enough()
    trial, system = check.intervene(here), claim.system or System()
    instructions = "\n\n".join(filter(None, [system.prompt, rival.prompt]))
    told = setup.study.variant(system=system.but(prompt=instructions))
    asking = type(setup).of(told).using(given_items=here.items, metric=check.metric)
    (prompted,) = engine_for(asking, asking.prompts).values([()])
    if change := text_change(trial):
        trial = change.without_credit_for_breakdown(trial, check.sign)
    with np.errstate(invalid="ignore"):
        lead = check.mean(check.sign * (trial.values - prompted), here, here.design)
    own, theirs = (
        number(float(here.design.row_weights() @ (each - trial.baseline)), signed=True)
        for each in (trial.values, prompted)
    )
    text = (
        f"{check.full_title} changes the metric by {own} and the prompt by {theirs}, a lead of "
        f"{with_interval(lead, here.levels, signed=True)}; predicted {rival.by:g} or more"
    )
    status = stats.exceeds(lead, rival.by, here.levels, noise=trial.noise)
    return finding_on("rival", status, text, lead, here.design, here.levels, {"bar": rival.by})
