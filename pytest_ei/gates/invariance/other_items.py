"""The axes of gate 6 on which other items stand in for a prediction's own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from pytest_ei.errors import Unknown
from pytest_ei.runtime import splits
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.checks import Check, PredictionSpec
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.data.declared import Data
from pytest_ei.spec.data.items import Items, load_items
from pytest_ei.spec.data.overlap import MOST_SHARED, why_not_other
from pytest_ei.targets.axes import Axis, Variation

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


class _OtherItems(Axis):
    """Its name is the key of `across` that lists the items."""

    prefix: ClassVar[str] = ""
    most_shared: ClassVar[float] = MOST_SHARED

    def variations(self, claim: Claim, check: PredictionSpec) -> Iterator[Variation]:
        if not _takes_other_items(claim, check):
            return
        for number, data in enumerate(getattr(claim.across, self.name), 1):
            setting = self.setting(data, number)
            if check.data is not None and check.data.has_source:
                vary = partial(_tested_in_place_of, check.data, data)
                yield Variation(setting, vary, check.but(data=None), data)
            else:
                data = claim.with_own_span(data)
                yield replace(Variation.using(setting, data=data), data=data)

    def setting(self, data: Data, number: int) -> str:
        return self.prefix + (data.path.name if data.path else f"rows {number}")

    def require_possible(self, study: Study, check: PredictionSpec, variation: Variation) -> None:
        assert variation.data is not None
        if has_own_items(check) and len(_files_of_changes(study.claim)) > 1:
            raise Unknown(
                "each predicted change has a `data` file of its own, so it is not clear which of "
                "them these items stand in for",
                "make the file that they stand in for the claim's `data`, and take it off its "
                "prediction",
            )
        self.require_new(study, check, variation.data)

    def require_new(self, study: Study, check: Check, data: Data) -> None:
        own, other = study.items(check.data), standing_in(study, check, data)
        key = "other items", self.name, check.data, data
        if fault := study.once(key, partial(self.why_not_new, study, own, other)):
            raise Unknown(fault, "under `across`, give other items")

    def why_not_new(self, study: Study, own: Items, other: Items) -> str | None:
        return why_not_other(_all_seen(study, own), other, most_shared=self.most_shared)

    def why_unchanged(self, claimed: Setup, varied: Setup) -> str | None:
        """Only the model can tell that a text and a list of ids are one prompt."""
        own, other = _as_run(claimed), _as_run(varied)
        if len(own & other) > MOST_SHARED * len(other):
            return "as the model reads them, it shares prompts with the claim's own data"
        return None


class OtherData(_OtherItems):
    name = "data"
    untried = "no other prompt set was tried"
    advice = "add `data: FILE` under `across`"

    def is_required(self, study: Study) -> bool:
        return True


class KeptBack(_OtherItems):
    name = "kept_back"
    prefix = "kept back: "
    most_shared = 0

    def why_not_new(self, study: Study, own: Items, other: Items) -> str | None:
        if any(other.ties_to(own)):
            return "it shares a text or a group with the claim's own data"
        return super().why_not_new(study, own, other)


class ChangedObject(_OtherItems):
    name = "changed_object"
    prefix = "changed object: "

    def why_not_new(self, study: Study, own: Items, other: Items) -> str | None:
        units, theirs = own.units(), other.units()
        if units is None or theirs is None or not set(theirs) <= set(units):
            return "its `unit` must name the same templates as the claim's own data"
        return super().why_not_new(study, own, other)


def has_own_items(check: Check) -> bool:
    return check.data is not None and check.data.has_source


def standing_in(study: Study, check: Check, other: Data) -> Items:
    """All rows of `other` as the prediction reads them, before any are set aside for discovery."""
    if check.data and check.data.has_source:
        return _in_place_of(check.data, other, study)
    return study.items(check.data.over(other) if check.data else other)


def _file(data: Data | None) -> object:
    return data and (data.path or data.rows)


def _files_of_changes(claim: Claim) -> set[object]:
    return {_file(check.data) or _file(claim.data) for check in claim.predicted_changes}


def stand_in_for_its_data(claim: Claim) -> bool:
    """Whether other items are like the claim's `data`, and not like some prediction's own."""
    return not claim.predicted_changes or _file(claim.data) in _files_of_changes(claim)


def _takes_other_items(claim: Claim, check: PredictionSpec) -> bool:
    """Other items stand in for the claim's data, or else for what its changes are tested on."""
    if not has_own_items(check):
        return True
    if _file(claim.data) in (files := _files_of_changes(claim)):
        return _file(check.data) == _file(claim.data)
    return _file(check.data) in files


def _in_place_of(own: Data, other: Data, study: Study) -> Items:
    """Read as the prediction's own file is, where it has the same columns."""
    like = own
    if claimed := study.claim.data:
        columns = claimed.columns.named() | own.columns.named()
        like = own.but(columns=columns, unit=own.unit or claimed.unit)
    load = partial(load_items, other.but(span=other.span or own.span), study.paths, like)
    return study.once(("items in place of", own, other), load)


def _tested_in_place_of(own: Data, other: Data, setup: Setup) -> Setup:
    items = _in_place_of(own, other, setup.study)
    if setup.claim.target.is_fitted:
        items = splits.held_out(setup.study, items, setup.study.ties)
    return setup.using(given_items=items)


def _all_seen(study: Study, tested: Items) -> Items:
    """The items that a prediction was tested on, and those on which its target was found."""
    claim, rows = study.claim, tested.rows
    if claim.discovery is not None:
        rows += study.items(claim.discovery).rows
    elif claim.target.is_fitted and study.items().name != tested.name:
        rows += study.items().rows
    return replace(tested, rows=rows)


def _as_run(setup: Setup) -> set[object]:
    """Each prompt's tokens, or for an activation source its activations."""
    if setup.study.model.is_source:
        return set(setup.examples.identities)
    return {each.tokens for each in setup.prompts}
