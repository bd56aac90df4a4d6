"""The repeats that a claim's `across` asks for: each prediction, with one thing changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from pytest_ei.errors import Unknown
from pytest_ei.gates.regrouping import regrouped, regroupings
from pytest_ei.gates.stability import has_own_latents, in_dictionary
from pytest_ei.runtime.study import Study
from pytest_ei.spec.checks import PredictionSpec
from pytest_ei.spec.claim import Claim
from pytest_ei.spec.data import Data
from pytest_ei.spec.fingerprint import weights_digest
from pytest_ei.spec.model import Model, checkpoint_of, model_name
from pytest_ei.spec.targets import Target

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup

# The share of another item set's prompts that may also be in the first.
_MOST_SHARED = 0.1

Vary = Callable[[Study], "Setup"]


@dataclass(frozen=True)
class Repeat:
    axis: str
    setting: str
    prediction: int
    check: PredictionSpec
    vary: Vary

    def setup(self, study: Study) -> Setup:
        """The varied set-up, once it is clear that it does vary what its axis names."""
        varied = self.vary(study)
        old, new = (self.check.applied_to(each) for each in (study.setup, varied))
        if self.axis in _FAULTS and (fault := _FAULTS[self.axis](old, new)):
            raise Unknown(fault, "under `across`, give another")
        return varied


def repeats(claim: Claim) -> Iterator[Repeat]:
    for index, check in enumerate(claim.predicts):
        for kind in claim.across.ablation:
            if getattr(check, "with_", kind) != kind and (
                check.kind != "scrub" or claim.target.kind == "circuit"
            ):
                yield Repeat("ablation", f"with {kind}", index, check.but(with_=kind), _using())
        for axis, setting, vary in _settings(claim, check):
            yield Repeat(axis, setting, index, check, vary)


def other_items(claim: Claim, data: Data | None) -> Data | None:
    return data and data.but(span=data.span or (claim.data.span if claim.data else None))


def _using(**changes: Any) -> Vary:
    return lambda study: study.setup.using(**changes)


def _settings(claim: Claim, check: PredictionSpec) -> Iterator[tuple[str, str, Vary]]:
    across = claim.across
    if check.data is None or not check.data.has_source:
        for axis in ("data", "kept_back", "changed_object"):
            for number, data in enumerate(getattr(across, axis), 1):
                name = data.path.name if data.path else f"rows {number}"
                said = "" if axis == "data" else f"{axis.replace('_', ' ')}: "
                yield axis, said + name, _using(data=other_items(claim, data))
        for column in across.counterfactual if check.uses_counterfactual else ():
            data = Data(columns={"counterfactual": column})
            yield "counterfactual", f"counterfactual {column}", _using(data=data)
    for bos in across.bos:
        yield "boundary", f"BOS {'on' if bos else 'off'}", _using(bos=bos)
    for at in across.at if check.at is None else ():
        yield "boundary", f"at {at}", _using(at=at)
    changes = list(regroupings(claim))
    for change in changes if check.predicts_change else ():
        yield change.axis, change.setting, partial(regrouped, change)
    for seed in () if any(change.axis == "seeds" for change in changes) else across.seeds:
        yield "seeds", f"seed {seed}", _using(fitting_seed=seed)
    for basis in across.basis:
        yield "basis", str(basis), _using(basis=basis)
    for axis in ("decompositions", "blind"):
        for number, target in enumerate(getattr(across, axis), 1):
            yield axis, f"{axis.removesuffix('s')} {number}: {target.label}", _using(target=target)
    for other in across.dictionaries if has_own_latents(claim.target) else ():
        yield "dictionaries", f"dictionary {other}", partial(in_dictionary, other)
    for name in across.checkpoints:
        yield "checkpoints", f"checkpoint {name}", partial(_checkpoint, name)
    for number, model in enumerate(across.models, 1):
        yield "models", f"model {model_name(model) or number}", partial(_other_model, model)


def _checkpoint(name: str, study: Study) -> Setup:
    return _other_model(checkpoint_of(study.claim.model, name, study.paths), study)


def _other_model(model: str | Model, study: Study) -> Setup:
    return study.variant(model=model, target=finding_rule(study.claim)).setup


def finding_rule(claim: Claim) -> Target:
    """What finds the target in another model."""
    if not (rule := claim.across.find or claim.target).carries_over:
        raise Unknown(
            "the same indices mean nothing in another model",
            "add `find` under `across`: a `sweep`, a `mode`, or a direction with `fit`",
        )
    return rule


def _tokens(setup: Setup) -> list[tuple[int, ...]]:
    return [prompt.tokens for prompt in setup.prompts]


def share_too_much(own: set[Any], other: set[Any]) -> bool:
    return len(own & other) > _MOST_SHARED * len(other)


def _shares_prompts(old: Setup, new: Setup) -> str | None:
    too_many = share_too_much(set(_tokens(old)), set(_tokens(new)))
    return "it shares prompts with the claim's own data" if too_many else None


def _was_seen(old: Setup, new: Setup) -> str | None:
    shared = any(new.items.ties_to(old.all_items))
    return "it shares a text or a group with the claim's own data" if shared else None


def _other_wording(old: Setup, new: Setup) -> str | None:
    own, theirs = old.all_items.units(), new.items.units()
    if own is None or theirs is None or not set(theirs) <= set(own):
        return "its `unit` must name the same templates as the claim's own data"
    return _shares_prompts(old, new)


def _same(what: str, read: Callable[[Setup], Any]) -> Callable[[Setup, Setup], str | None]:
    return lambda old, new: f"this is the claim's own {what}" if read(old) == read(new) else None


_FAULTS: dict[str, Callable[[Setup, Setup], str | None]] = {
    "data": _shares_prompts,
    "kept_back": _was_seen,
    "changed_object": _other_wording,
    "counterfactual": _same("counterfactual", lambda s: s.items.identities(["counterfactual"])),
    "boundary": _same("set-up", lambda s: (_tokens(s), [s.places(p).own for p in s.parts])),
    "basis": lambda _, new: "this turns nothing" if new.basis and new.basis.turns_nothing else None,
    "decompositions": _same("target", lambda s: s.target),
    **dict.fromkeys(
        ("checkpoints", "models"), _same("model", lambda s: weights_digest(s.study.model))
    ),
}
