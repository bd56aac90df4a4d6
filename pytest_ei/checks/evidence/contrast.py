"""Whether the target is more active where the construct is present."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from pydantic import Field

from pytest_ei.checks.evidence import classes
from pytest_ei.checks.evidence.base import Evidence, Measurement
from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.frozen import Text
from pytest_ei.spec.claims.checks import EVIDENCE
from pytest_ei.spec.data.items import Items
from pytest_ei.stats import classify

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup

_AboveChance = Annotated[float, Field(gt=0.5, lt=1)]


@EVIDENCE.add
class Contrast(Evidence):
    """`against` is `counterfactual`, or a column in which `present` marks the construct."""

    kind = "contrast"
    family = "activation"
    quantity = "AUROC"
    is_share = True
    positional = "against"

    against: Text = "counterfactual"
    present: Text | None = None  # by default 1, in a column of 0 and 1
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

    def check_items(self, items: Items) -> None:
        if self.against != "counterfactual":
            self.marks(items)

    def marks(self, items: Items) -> list[bool]:
        return classes.marks(items, self.against, self.present)

    def sides(self, items: Items) -> list[tuple[Hashable, Hashable]]:
        if self.against == "counterfactual":
            prompts = items.identities(["prompt"])
            return list(zip(prompts, items.identities(["counterfactual"]), strict=True))
        return classes.sides(items, self.against, self.present)

    def measure(self, setup: Setup) -> Measurement:
        if not _is_a_direction(setup):
            return self._signed(setup, 1)
        if self.at_most is not None:
            return self._either_way(setup)
        return self._signed(setup, self._fitted_sign(setup) if setup.target.is_fitted else 1)

    def measure_as_rival(self, setup: Setup, claimed: Self) -> Measurement:
        names_another_class = self.against == claimed.against and self.present != claimed.present
        if _is_a_direction(setup) and not names_another_class:
            return self._either_way(setup)
        return self.measure(setup)

    def _either_way(self, setup: Setup) -> Measurement:
        """Along a direction, an AUROC of 0 tells the classes apart as well as one of 1."""
        measured = self._signed(setup, 1)
        return measured if measured.estimate.value >= 0.5 else self._signed(setup, -1)

    def _fitted_sign(self, setup: Setup) -> int:
        """No author chose which way a fitted direction points, so the discovery items do."""
        from pytest_ei.runtime.discovery.pinned import on_pinned

        discovery = on_pinned(setup).on_discovery()
        with suppress(ClaimError, Unknown):  # they need not hold this contrast
            return 1 if self._signed(discovery, 1).estimate.value >= 0.5 else -1
        return 1

    def _signed(self, setup: Setup, sign: int) -> Measurement:
        from pytest_ei.runtime import features

        design, scores = setup.design, sign * setup.activity()
        weights = design.row_weights()
        if self.against == "counterfactual":
            if [p.tokens for p in setup.counterfactuals] == [p.tokens for p in setup.prompts]:
                raise Unknown("the counterfactuals are the prompts", "name another column")
            others = sign * setup.activity(counterfactual=True)
            above = classify.placements(scores, others, weights)
            below = classify.placements(-others, -scores, weights)
            values = above + below - above @ weights
            readings = scores - others
            distinct = len(set(setup.items.identities(["counterfactual"])))
            items = float(min(design.n_items, distinct))
        else:
            features.labels(setup, self.against)  # unknown without two classes
            labels = np.array(self.marks(setup.items))
            values = classify.auroc_values(scores, labels, design)
            readings = np.where(labels, 1, -1) * (scores - scores.mean())
            items = classify.effective_items(labels, design) / 2
        estimate = classify.share(values, design, items=items, seed=setup.claim.seed)
        return replace(Measurement.of(setup, values, design, estimate), readings=readings)


def _is_a_direction(setup: Setup) -> bool:

    return all(part.span and part.push is not None for part in setup.parts)
