"""The repeats that a claim's `across` asks for: each prediction, with one thing changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.gates.invariance.regrouping import regrouped, regroupings
from pytest_ei.gates.invariance.stability import has_own_latents, in_dictionary
from pytest_ei.registration.fingerprint import weights_digest
from pytest_ei.runtime.inputs import splits
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.checks import PredictionSpec
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.claims.targets import Target
from pytest_ei.spec.data.declared import Data
from pytest_ei.spec.data.items import Items, load_items
from pytest_ei.spec.data.overlap import MOST_SHARED, why_not_other
from pytest_ei.spec.models.model import Model, checkpoint_of, model_name

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup

_ITEM_AXES = ("data", "kept_back", "changed_object")

Vary = Callable[[Study], "Setup"]


@dataclass(frozen=True)
class Repeat:
    axis: str
    setting: str
    prediction: int
    check: PredictionSpec
    vary: Vary
    data: Data | None = None  # on an axis that varies the items

    def setup(self, study: Study) -> Setup:
        """The varied set-up, once it is clear that it does vary what its axis names."""
        self.require_possible(study)
        varied, claimed = self.vary(study), study.claim.predicts[self.prediction]
        old, new = claimed.applied_to(study.setup), self.check.applied_to(varied)
        if self.axis in _FAULTS and (fault := _FAULTS[self.axis](old, new)):
            raise Unknown(fault, "under `across`, give another")
        return varied

    def items(self, study: Study) -> Items:
        """All rows that it runs on, before any are set aside for discovery."""
        claimed = study.claim.predicts[self.prediction].data
        if self.data is None:
            return study.items(claimed)
        if claimed and claimed.has_source:
            return _in_place_of(claimed, self.data, study)
        return study.items(claimed.over(self.data) if claimed else self.data)

    def require_possible(self, study: Study) -> None:
        """Raise on what stands in its way and shows without a model."""
        if self.lacks_counterfactuals(study):
            raise Unknown(
                f"`resample` needs counterfactuals, and {self.items(study).name} has none",
                "add a `counterfactual` column, or under `across` name another `ablation`",
            )
        if self.data is None:
            return
        claimed = study.claim.predicts[self.prediction]
        if _has_own_items(claimed) and len(_sources_of_changes(study.claim)) > 1:
            raise Unknown(
                "each predicted change has a `data` file of its own, so it is not clear which of "
                "them these items stand in for",
                "make the file that they stand in for the claim's `data`, and take it off its "
                "prediction",
            )
        own, other = study.items(claimed.data), self.items(study)
        ask = partial(_why_not_new, self.axis, study, own, other)
        if fault := study.once(("other items", self.axis, claimed.data, self.data), ask):
            raise Unknown(fault, "under `across`, give other items")

    def lacks_counterfactuals(self, study: Study) -> bool:
        if self.axis != "ablation" or "counterfactual" not in self.check.needed_columns:
            return False
        return not self.items(study).has("counterfactual")


def repeats(claim: Claim) -> Iterator[Repeat]:
    for index, check in enumerate(claim.predicts):
        for kind in claim.across.ablation:
            if getattr(check, "with_", kind) != kind and (
                check.kind != "scrub" or claim.target.kind == "circuit"
            ):
                yield Repeat("ablation", f"with {kind}", index, check.but(with_=kind), _using())
        yield from _on_other_items(claim, index, check)
        for axis, setting, vary in _settings(claim, check):
            yield Repeat(axis, setting, index, check, vary)


def applicable_repeats(study: Study) -> Iterator[Repeat]:
    """Plain text cannot be resampled, so what is predicted to stay on it is not repeated so."""
    for repeat in repeats(study.claim):
        # Items that cannot be read are a finding of the repeat itself.
        with suppress(ClaimError, Unknown):
            if not repeat.check.predicts_change and repeat.lacks_counterfactuals(study):
                continue
        yield repeat


def _has_own_items(check: PredictionSpec) -> bool:
    return check.data is not None and check.data.has_source


def _source(data: Data | None) -> object:
    return data and (data.path or data.rows)


def _sources_of_changes(claim: Claim) -> set[object]:
    changes = (check for check in claim.predicts if check.predicts_change)
    return {_source(check.data) or _source(claim.data) for check in changes}


def _takes_other_items(claim: Claim, check: PredictionSpec) -> bool:
    """Other items stand in for the claim's data, or else for what its changes are tested on."""
    if not _has_own_items(check):
        return True
    if _source(claim.data) in (sources := _sources_of_changes(claim)):
        return _source(check.data) == _source(claim.data)
    return _source(check.data) in sources


def _on_other_items(claim: Claim, index: int, check: PredictionSpec) -> Iterator[Repeat]:
    for axis in _ITEM_AXES if _takes_other_items(claim, check) else ():
        for number, data in enumerate(getattr(claim.across, axis), 1):
            name = data.path.name if data.path else f"rows {number}"
            setting = name if axis == "data" else f"{axis.replace('_', ' ')}: {name}"
            if check.data is not None and check.data.has_source:
                vary = partial(_tested_in_place_of, check.data, data)
                yield Repeat(axis, setting, index, check.but(data=None), vary, data)
            else:
                data = other_items(claim, data)
                yield Repeat(axis, setting, index, check, _using(data=data), data)


def _in_place_of(own: Data, other: Data, study: Study) -> Items:
    """Read as the prediction's own file is, where it has the same columns."""
    like = own
    if claimed := study.claim.data:
        columns = claimed.columns.named() | own.columns.named()
        like = own.but(columns=columns, unit=own.unit or claimed.unit)
    load = partial(load_items, other.but(span=other.span or own.span), study.paths, like)
    return study.once(("items in place of", own, other), load)


def _tested_in_place_of(own: Data, other: Data, study: Study) -> Setup:
    items = _in_place_of(own, other, study)
    if study.claim.target.is_fitted:
        items = splits.held_out(study, items, study.setup.ties)
    return study.setup.using(given_items=items)


def _why_not_new(axis: str, study: Study, own: Items, other: Items) -> str | None:
    if axis == "kept_back" and any(other.ties_to(own)):
        return "it shares a text or a group with the claim's own data"
    if axis == "changed_object":
        units, theirs = own.units(), other.units()
        if units is None or theirs is None or not set(theirs) <= set(units):
            return "its `unit` must name the same templates as the claim's own data"
    most_shared = 0 if axis == "kept_back" else MOST_SHARED
    return why_not_other(_all_seen(study, own), other, most_shared=most_shared)


def _all_seen(study: Study, tested: Items) -> Items:
    """The items that a prediction was tested on, and those on which its target was found."""
    claim, rows = study.claim, tested.rows
    if claim.discovery is not None:
        rows += study.items(claim.discovery).rows
    elif claim.target.is_fitted and study.items().name != tested.name:
        rows += study.items().rows
    return replace(tested, rows=rows)


def other_items(claim: Claim, data: Data | None) -> Data | None:
    return data and data.but(span=data.span or (claim.data.span if claim.data else None))


def _using(**changes: Any) -> Vary:
    return lambda study: study.setup.using(**changes)


def _settings(claim: Claim, check: PredictionSpec) -> Iterator[tuple[str, str, Vary]]:
    across = claim.across
    if not _has_own_items(check):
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


def _as_run(setup: Setup) -> set[object]:
    """Each prompt's tokens, or for an activation source its activations."""
    from pytest_ei.runtime.source_setup import SourceSetup

    if isinstance(setup, SourceSetup):
        return {setup.subject.identity(tokens[0], setup.site) for tokens in _tokens(setup)}
    return set(_tokens(setup))


def _same_once_run(old: Setup, new: Setup) -> str | None:
    """Only the model can tell that a text and a list of ids are one prompt."""
    own, other = _as_run(old), _as_run(new)
    if len(own & other) > MOST_SHARED * len(other):
        return "as the model reads them, it shares prompts with the claim's own data"
    return None


def _same(what: str, read: Callable[[Setup], Any]) -> Callable[[Setup, Setup], str | None]:
    return lambda old, new: f"this is the claim's own {what}" if read(old) == read(new) else None


_FAULTS: dict[str, Callable[[Setup, Setup], str | None]] = {
    **dict.fromkeys(_ITEM_AXES, _same_once_run),
    "counterfactual": _same("counterfactual", lambda s: s.items.identities(["counterfactual"])),
    "boundary": _same("set-up", lambda s: (_tokens(s), [s.places(p).own for p in s.parts])),
    "basis": lambda _, new: "this turns nothing" if new.basis and new.basis.turns_nothing else None,
    "decompositions": _same("target", lambda s: s.target),
    **dict.fromkeys(
        ("checkpoints", "models"), _same("model", lambda s: weights_digest(s.study.model))
    ),
}
