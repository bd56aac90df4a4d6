"""Whether the target and a part of another model, or another layer, arrange the items alike."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from pytest_ei.checks.evidence.base import Evidence, Measurement
from pytest_ei.errors import Unknown
from pytest_ei.registration.weights import weights_digest
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.claims.checks import EVIDENCE
from pytest_ei.spec.claims.targets import TargetLike
from pytest_ei.spec.models.model import ModelLike, beside, model_name
from pytest_ei.stats.phrases import counts
from pytest_ei.verdict import Finding

_PAIRINGS = 1000  # with the true one
_ANY_LEAD = 0.05  # for a rival, which has no bar


@EVIDENCE.add
class Aligns(Evidence):
    """The bar is on CKA's lead over broken pairings. A key left out is the claim's own."""

    kind = "aligns"
    family = "alignment"
    quantity = "CKA over its null"
    positional = "model"
    model_keys: ClassVar[tuple[str, ...]] = ("model",)

    model: ModelLike | None = None
    target: TargetLike | None = None

    @property
    def title(self) -> str:
        names = [self.target.label if self.target else "", model_name(self.model or "")]
        return f"aligns with {' in '.join(filter(None, names)) or 'another model'}"

    def measure(self, setup: Setup) -> Measurement:
        here, result = self._aligned(setup)
        if result.estimate is None or result.is_cramped:
            raise Unknown(result.reason, result.next_step)
        # CKA is of the whole set, so no row has a value that could be paired with a rival's.
        return replace(Measurement.of(here, np.empty(0), here.design, result.lead), prompts=())

    def run(self, setup: Setup) -> Finding:
        if self.at_most is not None:
            return super().run(setup)
        here, result = self._aligned(setup)
        finding = Finding(self.kind, result.status, result.reason, next_step=result.next_step)
        if result.estimate is None:
            return finding
        measures = {
            name: {key: getattr(each, key) for key in ("score", "null", "p", "status")}
            for name, each in result.measures.items()
        }
        return replace(
            finding,
            estimate=result.lead.value,
            interval=result.lead.interval(setup.levels.alpha),
            details=counts(here.design)
            | {"family": self.family, "bar": self.floor, "measures": measures},
        )

    def _aligned(self, setup: Setup) -> tuple[Setup, Any]:
        from pytest_ei import analysis

        other = self._other(setup)
        # Neither side is tested on items that found it.
        here = setup.on_held_out() if other.target.is_fitted else setup
        here.design.require_enough()
        _require_the_same_text(here, other)
        x, y = map(_activations, (here, other.using(given_items=here.items)))
        if other.study is here.study and x.shape == y.shape and np.allclose(x, y):
            raise Unknown("both sides are the same", "name another `model` or `target`")
        rows = [prompt.index for prompt in here.prompts]
        result = analysis.alignment(
            x,
            y,
            groups=here.items.units(),
            lengths=np.bincount(rows, [len(prompt.tokens) for prompt in here.prompts]),
            at_least=self.floor or self.at_most or _ANY_LEAD,
            draws=_PAIRINGS * math.ceil(1 / (_PAIRINGS * setup.levels.alpha)) - 1,
            alpha=setup.levels.alpha,
            checks=setup.levels.checks,
            seed=setup.seed,
        )
        return here, result

    def _other(self, setup: Setup) -> Setup:
        study, target = setup.study, self.target or setup.target
        if not self.model:
            return setup.using(target=target)
        model = beside(study.claim.model, self.model, study.paths)
        if weights_digest(model) == weights_digest(study.model):
            return setup.using(target=target)
        if not (self.target or target.carries_over):
            raise Unknown(
                "the same indices mean nothing in another model", "give `aligns` a `target` there"
            )
        claim = study.claim.but(model=model, target=target)
        return Setup.of(study.once((self.kind, model, target), lambda: study.of(claim))).using(
            at=setup.at
        )


def _require_the_same_text(here: Setup, other: Setup) -> None:
    if any(each.study.model.is_source for each in (here, other)):
        return
    ids = sorted({token for p in here.prompts if p.text is None for token in p.tokens[p.first :]})
    ours, theirs = here.language_model.tokenizer, other.language_model.tokenizer
    if ours and theirs and ours.convert_ids_to_tokens(ids) != theirs.convert_ids_to_tokens(ids):
        raise Unknown("these token ids are other text to the other model", "give prompts as text")


def _activations(setup: Setup) -> Any:
    """One vector for each row. The first token is left out: its size outweighs the rest."""
    from pytest_ei.runtime.discovery import dynamics

    by_row: dict[int, list[Any]] = {}
    seen = dynamics.trajectories(setup, setup.parts)
    for prompt, at, x in zip(setup.prompts, setup.places(setup.parts[0]).own, seen, strict=True):
        by_row.setdefault(prompt.index, []).append(x[1:] if at[0] == 0 and len(x) > 1 else x)
    return np.stack([np.vstack(each).mean(axis=0) for each in by_row.values()])
