"""Whether the target is more active where the construct is present."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from pytest_ei.checks._evidence import Evidence, Measurement
from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.spec.base import Text
from pytest_ei.spec.checks import EVIDENCE
from pytest_ei.stats import classify

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup

_AboveChance = Annotated[float, Field(gt=0.5, lt=1)]


@EVIDENCE.add
class Contrast(Evidence):
    """`against` is `counterfactual`, or a column of 0 and 1 in which 1 marks the construct."""

    kind = "contrast"
    family = "activation"
    quantity = "AUROC"
    is_share = True
    positional = "against"

    against: Text = "counterfactual"
    auroc: _AboveChance | None = None
    at_least: _AboveChance | None = None

    @property
    def title(self) -> str:
        return f"contrast against {self.against}"

    @property
    def floor(self) -> float | None:
        return self.auroc or self.at_least

    @property
    def has_negatives(self) -> bool:
        return True

    @property
    def needed_columns(self) -> tuple[str, ...]:
        return (self.against,)

    def measure(self, setup: Setup) -> Measurement:
        from pytest_ei.runtime import features

        design, scores = (
            setup.design,
            features.activity(setup),
        )
        weights = design.row_weights()
        if self.against == "counterfactual":
            if [p.tokens for p in setup.counterfactuals] == [p.tokens for p in setup.prompts]:
                raise Unknown("the counterfactuals are the prompts", "name another column")
            others = features.activity(setup, counterfactual=True)
            above = classify.placements(scores, others, weights)
            below = classify.placements(-others, -scores, weights)
            values = above + below - above @ weights
            distinct = len(set(setup.items.identities(["counterfactual"])))
            items = float(min(design.n_items, distinct))
        else:
            labels = features.labels(setup, self.against)
            if set(labels) != {"0", "1"}:
                raise ClaimError(
                    f"`{self.against}` must hold 1 where the construct is present and 0 elsewhere, "
                    f"not `{min(set(labels) - {'0', '1'})}`; recode it, or use a `probe`"
                )
            values = classify.auroc_values(scores, labels == "1", design)
            items = classify.effective_items(labels, design) / 2
        estimate = classify.share(values, design, items=items, seed=setup.claim.seed)
        return Measurement.of(setup, values, design, estimate)
