"""Latents of a sparse dictionary as a target, and whether other dictionaries have them too."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import PlainValidator, PositiveInt

from pytest_ei.errors import Unknown
from pytest_ei.frozen import Frozen, OneOrMore, Text, listed
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.claims.across import Across
from pytest_ei.spec.claims.checks import PredictionSpec
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.claims.targets import TARGETS
from pytest_ei.spec.models.dictionary import Dictionary, DictionaryLike
from pytest_ei.targets.axes import (
    Axis,
    DictionarySeeds,
    DictionarySizes,
    ImpliedCheck,
    Recurrence,
    Seeds,
    Variation,
)
from pytest_ei.targets.base import Target
from pytest_ei.verdict import Status

if TYPE_CHECKING:
    from pytest_ei.runtime.discovery.anatomy import Anatomy
    from pytest_ei.runtime.discovery.matching import Match
    from pytest_ei.runtime.parts import Part
    from pytest_ei.runtime.study import Study

_FATES = {
    "stable": "is latent {0}",
    "split": "splits into latents {0}",
    "absorbed": "is latent {main}, except where {rest} absorb it",
    "missing": "has no counterpart",
}


class Selection(Frozen):
    """The `top` latents that are most raised where the column `by` is 1, on the discovery split."""

    top: PositiveInt = 1
    by: Text = "label"


def _latents(value: Any) -> tuple[int, ...] | Selection:
    if isinstance(value, Mapping | Selection):
        return Selection.parse(value)
    names = [str(each) for each in listed(value)]
    if not names or not all(map(str.isdecimal, names)) or len(set(map(int, names))) < len(names):
        raise ValueError("give distinct indices, or a rule such as {top: 1, by: label}")
    return tuple(sorted(map(int, names)))


@TARGETS.add
class Latents(Target):
    """With `span_with`, the subspace that they and their matches in those dictionaries write to."""

    kind = positional = "latents"
    level = "dictionary latents"

    dictionary: DictionaryLike
    latents: Annotated[tuple[int, ...] | Selection, PlainValidator(_latents)]
    span_with: Annotated[tuple[DictionaryLike, ...], OneOrMore] = ()

    @property
    def is_fitted(self) -> bool:
        return isinstance(self.latents, Selection)

    @property
    def reports_what_it_found(self) -> bool:
        return self.is_fitted

    @property
    def own_axes(self) -> tuple[Axis, ...]:
        return () if self.span_with else (_OtherDictionaries(self),)

    @property
    def required_axes(self) -> tuple[Axis, ...]:
        required: list[Axis] = [Seeds()] if self.is_fitted else []
        if not self.span_with:
            required += [DictionarySeeds(), DictionarySizes()]
        return tuple(required)

    def promoted(self, across: Across) -> Target | None:
        """The subspace that the latents share with their counterparts."""
        if self.span_with or not across.dictionaries:
            return None
        return self.but(span_with=across.dictionaries)

    @property
    def label(self) -> str:
        rule = self.latents
        named = (
            f"(top {rule.top} by {rule.by})"
            if isinstance(rule, Selection)
            else " ".join(map(str, rule))
        )
        label = f"latents {named} of {self.dictionary}"
        return f"the subspace of {label}" if self.span_with else label

    def parts(self, anatomy: Anatomy) -> list[Part]:
        from pytest_ei.runtime.discovery import matching, selection

        coder, setup, chosen = anatomy.coder(self.dictionary), anatomy.setup, self.latents
        if isinstance(chosen, Selection):
            if setup is None:
                return [anatomy.latents(coder, [0])]
            chosen = tuple(selection.most_raised(setup, coder, chosen.by, chosen.top))
        own = anatomy.latents(coder, chosen)
        if setup is None or not self.span_with:
            return [own]
        return [matching.span_with(setup, own, map(setup.study.coder, self.span_with))]


@dataclass(frozen=True)
class _OtherDictionaries(Axis):
    """Finds each latent again in each of `across.dictionaries`, and edits it there."""

    name = "dictionaries"

    target: Latents

    def variations(self, claim: Claim, check: PredictionSpec) -> Iterator[Variation]:
        for other in claim.across.dictionaries:
            yield Variation(f"dictionary {other}", partial(self._counterparts, other))

    def recurrences(self, study: Study) -> Iterator[ImpliedCheck[Recurrence]]:
        for other in study.claim.across.dictionaries:
            yield ImpliedCheck("match", f"dictionary {other}", partial(self._recurs, study, other))

    def _counterparts(self, other: str | Dictionary, setup: Setup) -> Setup:
        """The set-up with the target's counterparts, all of them where it has split."""
        found = {i for each in _matched(setup.study, other).values() for i in each.latents}
        if not found:
            raise Unknown("the target has no counterpart there", "claim the subspace instead")
        target = Latents(dictionary=other, latents=tuple(found), at=self.target.at)
        return setup.using(target=target, given_items=setup.items)

    def _recurs(self, study: Study, other: str | Dictionary) -> Recurrence:
        found, own = _matched(study, other), study.coder(self.target.dictionary)
        said = []
        for latent, each in found.items():
            names = list(map(str, each.latents))
            fate = _FATES[each.kind].format(
                ", ".join(names), main="".join(names[:1]), rest=", ".join(names[1:])
            )
            said.append(f"latent {latent} {fate} (firing cosine {each.firing:.2f})")
        is_stable = all(each.kind == "stable" for each in found.values())
        axis = DictionarySeeds() if study.coder(other).size == own.size else DictionarySizes()
        matches = {i: {"kind": each.kind, "latents": each.latents} for i, each in found.items()}
        return Recurrence(
            "",
            Status.PASS if is_stable else Status.FAIL,
            "; ".join(said),
            details={"axis": axis.name, "matches": matches},
            axis=axis,
        )


def _matched(study: Study, other: str | Dictionary) -> dict[int, Match]:
    from pytest_ei.runtime.discovery.matching import match
    from pytest_ei.runtime.latents import LatentUnits

    (part,) = Setup.of(study).parts
    assert isinstance(part, LatentUnits)
    if study.coder(other).digest == part.coder.digest:
        raise Unknown("this is the claim's own dictionary", "train one with another seed or size")
    return study.once(
        ("match", other),
        lambda: {
            i: match(Setup.of(study), part.coder, i, study.coder(other)) for i in part.latents
        },
    )
