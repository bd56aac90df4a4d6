"""A group of latents, found on the discovery split, as a target, and whether it recurs."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from pytest_ei import stats
from pytest_ei.errors import Unknown
from pytest_ei.frozen import Text
from pytest_ei.runtime import splits
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.claims.across import Across, GroupCount
from pytest_ei.spec.claims.checks import PredictionSpec
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.claims.targets import TARGETS
from pytest_ei.spec.data.declared import Data
from pytest_ei.spec.data.items import Items
from pytest_ei.spec.data.overlap import why_not_other
from pytest_ei.spec.models.dictionary import Dictionary, DictionaryLike
from pytest_ei.spec.models.model import ModelLike
from pytest_ei.spec.site import Hook, Site
from pytest_ei.stats import resampling
from pytest_ei.stats.design import Floats
from pytest_ei.stats.phrases import with_interval
from pytest_ei.stats.sketches import likeness
from pytest_ei.targets.axes import (
    Axis,
    DictionaryLayers,
    DictionarySeeds,
    DictionarySizes,
    ImpliedCheck,
    Recurrence,
    Requirement,
    Seeds,
    Variation,
)
from pytest_ei.targets.base import Grouping, Target
from pytest_ei.targets.latents import Latents
from pytest_ei.verdict import Finding, Status

if TYPE_CHECKING:
    from pytest_ei.runtime.dictionaries.coder import Coder
    from pytest_ei.runtime.discovery.anatomy import Anatomy
    from pytest_ei.runtime.parts import Part
    from pytest_ei.runtime.study import Study

FeatureClass = Literal["shared", "new", "lost", "reweighted"]
_SAME_MEMBERS, _SAME_ACTIVITY = 0.5, 0.7


@TARGETS.add
class Coalition(Target):
    """The group whose removal does most, the most active one, or `all` that are `among`."""

    kind = positional = "coalition"
    level = "a group of dictionary latents"
    model_keys: ClassVar[tuple[str, ...]] = ("base",)

    coalition: Literal["strongest", "loudest", "all"]
    dictionary: DictionaryLike
    at: Text = "all"
    base: ModelLike | None = None  # the model before fine-tuning
    among: FeatureClass | None = None
    method: Literal["kmeans", "hierarchical"] = "kmeans"
    k: GroupCount | None = None

    @model_validator(mode="after")
    def _comparable(self) -> Self:
        if self.among and self.base is None:
            raise ValueError("`among` compares two models: add `base`")
        if self.coalition == "all" and self.among is None:
            raise ValueError("`all` takes one class of features: add `among` and `base`")
        return self

    @property
    def is_clustered(self) -> bool:
        return self.coalition != "all"

    @property
    def is_fitted(self) -> bool:
        return True

    @property
    def implied_evidence(self) -> dict[str, Callable[[Setup], Finding]]:
        return {"clustering": self._clustering_is_real} if self.is_clustered else {}

    @property
    def own_axes(self) -> tuple[Axis, ...]:
        clusters = [_Clusters(self)] if self.is_clustered else []
        return (_Reseeding(self), *clusters, _Dictionaries(self), _Corpora(self))

    @property
    def required_axes(self) -> tuple[Axis, ...]:
        clusters = [_Clusters(self)] if self.is_clustered else []
        dictionaries = DictionarySeeds(), DictionarySizes(), DictionaryLayers()
        return (Seeds(), *dictionaries, *clusters, _Corpora(self))

    @property
    def reports_what_it_found(self) -> bool:
        return True

    def note_on_found(self, names: Sequence[str]) -> str:
        return f"the group has {len(names)} members"

    @property
    def label(self) -> str:
        which = f"the {self.coalition} group of" if self.is_clustered else "all"
        return " ".join(filter(None, [which, self.among, f"latents of {self.dictionary}"]))

    def parts(self, anatomy: Anatomy) -> list[Part]:
        from pytest_ei.runtime.discovery import grouping

        coder = anatomy.coder(self.dictionary)
        members = [0] if anatomy.setup is None else grouping.chosen(anatomy.setup, self)
        return [anatomy.latents(coder, members)]

    @property
    def as_grouping(self) -> Grouping:
        return self

    def groups(self, setup: Setup) -> list[list[int]]:
        from pytest_ei.runtime.discovery import grouping

        return grouping.clustering(setup, self).groups

    def classes(self, setup: Setup) -> dict[str, list[int]]:
        from pytest_ei.runtime.discovery import grouping

        return grouping.classes(setup, self)

    def of_latents(self, latents: Sequence[int], at: str) -> Latents:
        return Latents(dictionary=self.dictionary, latents=tuple(latents), at=at)

    def _clustering_is_real(self, setup: Setup) -> Finding:
        from pytest_ei.runtime.discovery import grouping

        found = grouping.clustering(setup, self, tested=True)
        return Finding(
            "",
            found.status,
            found.reason,
            next_step="add discovery items" if found.status is Status.UNKNOWN else "",
            estimate=found.estimate,
            details={"p": found.p},
        )


@dataclass(frozen=True)
class _Regrouping:
    """One other way to find the groups: by a changed rule, a seed or another corpus."""

    setting: str
    rule: Coalition
    seed: int | None = None
    corpus: Data | None = None

    def groups(self, study: Study) -> list[list[int]]:
        there = study.variant(discovery=self.corpus) if self.corpus else study
        _ = Setup.of(there).items  # refuses a corpus that holds the items which are tested
        return self.rule.groups(Setup.of(there).using(fitting_seed=self.seed))

    def nearest(self, setup: Setup) -> list[int]:
        """The new group that is most like the target on the discovery items."""

        def find() -> list[int]:
            groups, here = self.groups(setup.study), setup.on_resampled_discovery()
            own = _activity(here, setup.claim.target.dictionaries[0], _members(setup))
            theirs = partial(_activity, here, self.rule.dictionary)
            return sorted(max(groups, key=lambda group: likeness(own, theirs(group)).cosine))

        return setup.study.once(self, find)

    def vary(self, setup: Setup) -> Setup:
        target = self.rule.of_latents(self.nearest(setup), self.rule.at)
        return setup.using(target=target, given_items=setup.items)


@dataclass(frozen=True)
class _RegroupingAxis(Axis):
    """Clusters again, asks whether the group recurs, and repeats each predicted change on it."""

    refits = True

    target: Coalition

    @abstractmethod
    def regroupings(self, across: Across) -> Iterator[_Regrouping]: ...

    def variations(self, claim: Claim, check: PredictionSpec) -> Iterator[Variation]:
        if check.predicts_change:
            for each in self.regroupings(claim.across):
                yield Variation(each.setting, each.vary)

    def recurrences(self, study: Study) -> Iterator[ImpliedCheck[Recurrence]]:
        for each in self.regroupings(study.claim.across):
            yield ImpliedCheck("match", each.setting, partial(self._recurs, study, each))

    def _recurs(self, study: Study, change: _Regrouping) -> Recurrence:
        own = _members(Setup.of(study))
        self.require_other(study, change)
        return self.compare(study, change, own, change.nearest(Setup.of(study)))

    def require_other(self, study: Study, change: _Regrouping) -> None:
        """Raise if this is how the claim's own group was found."""

    def compare(
        self, study: Study, change: _Regrouping, own: list[int], theirs: list[int]
    ) -> Recurrence:
        """In one dictionary, two groups are the same if they have the same members."""
        from scipy.stats import hypergeom

        common = len(set(own) & set(theirs))
        shared = common / len({*own, *theirs})
        status = Status.PASS if shared >= _SAME_MEMBERS else Status.FAIL
        reason = f"the nearest group overlaps by {shared:.0%}; {_SAME_MEMBERS:.0%} is needed"
        details = {"axis": self.name}
        found = Recurrence("", status, reason, estimate=shared, details=details, axis=self)
        if status is Status.FAIL or not change.rule.is_clustered:
            return found
        # Two groups that each hold most of the latents overlap whatever they are.
        groups = change.groups(study)
        pool = set[int]().union(*groups)
        p = hypergeom.sf(common - 1, len(pool), len(pool.intersection(own)), len(theirs))
        if p * len(groups) <= study.claim.alpha:
            return found
        return replace(
            found,
            status=Status.UNKNOWN,
            reason=f"the nearest group overlaps by {shared:.0%}, as groups of {len(own)} and "
            f"{len(theirs)} among {len(pool)} latents may by chance",
            next_step="ask for more groups, with `k` and `clusters`",
        )


class _Reseeding(_RegroupingAxis, Seeds):
    def regroupings(self, across: Across) -> Iterator[_Regrouping]:
        for seed in across.seeds:
            yield _Regrouping(f"seed {seed}", self.target, seed)


class _Clusters(_RegroupingAxis):
    name = "clusters"
    untried = "no other number of groups was tried"
    advice = "add `clusters: [3, 8]` under `across`"

    def regroupings(self, across: Across) -> Iterator[_Regrouping]:
        for count in across.clusters:
            yield _Regrouping(f"{count} groups", self.target.but(k=count))

    def require_other(self, study: Study, change: _Regrouping) -> None:
        if change.rule.k == len(self.target.groups(Setup.of(study))):
            raise Unknown("this is the claim's own", "under `across`, give another")


class _Corpora(_RegroupingAxis):
    name = "corpora"
    untried = "the group was found on one corpus"
    advice = "add `corpora: FILE` under `across`"

    def regroupings(self, across: Across) -> Iterator[_Regrouping]:
        for number, corpus in enumerate(across.corpora, 1):
            name = corpus.path.name if corpus.path else number
            yield _Regrouping(f"found on corpus {name}", self.target, corpus=corpus)

    def requirements(self, study: Study) -> Iterator[Requirement]:
        for change in self.regroupings(study.claim.across):
            assert change.corpus is not None
            yield change.corpus.name, partial(self.require_other, study, change)

    def require_other(self, study: Study, change: _Regrouping) -> None:
        own, other = splits.set_aside(study, Items.ties), study.items(change.corpus)
        fault = why_not_other(own, other, most_shared=0)
        if fault is None and any(other.ties_to(own)):
            fault = "it shares a text or a group with the claim's own corpus"
        if fault:
            raise Unknown(fault, "under `across`, give another corpus")


class _Dictionaries(_RegroupingAxis):
    name = "dictionaries"

    def regroupings(self, across: Across) -> Iterator[_Regrouping]:
        for other in across.dictionaries:
            yield _Regrouping(f"dictionary {other}", self.target.but(dictionary=other))

    def require_other(self, study: Study, change: _Regrouping) -> None:
        if study.coder(change.rule.dictionary).digest == study.coder(self.target.dictionary).digest:
            raise Unknown("this is the claim's own", "under `across`, give another")

    def compare(
        self, study: Study, change: _Regrouping, own: list[int], theirs: list[int]
    ) -> Recurrence:
        """Two dictionaries share no members, so the groups must be active together."""
        setup, ours, other = Setup.of(study), self.target.dictionary, change.rule.dictionary
        axis = _difference(study.coder(ours), study.coder(other))
        setup.design.require_enough()
        patterns = np.stack([_activity(setup, ours, own), _activity(setup, other, theirs)])
        if not patterns.any(axis=1).all():
            raise Unknown("one of the two groups is silent on these items", "add items")
        together = resampling.correlation(patterns[:1], patterns[1:], setup.design)
        checks = sum(1 for each in self.target.own_axes for _ in each.recurrences(study))
        levels = stats.Levels(study.claim.alpha, checks)
        return Recurrence(
            "",
            stats.exceeds(together, _SAME_ACTIVITY, levels),
            f"the nearest group's activity correlates {with_interval(together, levels)}; "
            f"{_SAME_ACTIVITY:g} is needed",
            estimate=together.value,
            interval=together.interval(levels.alpha),
            details={"axis": axis.name},
            axis=axis,
        )


def _difference(own: Coder, other: Coder) -> Axis:
    if _place(Site(other.site)) != _place(Site(own.site)):
        return DictionaryLayers()
    return DictionarySeeds() if other.size == own.size else DictionarySizes()


def _place(site: Site) -> Site:
    """One block's output is the next one's input, under another name."""
    return Site.at(site.layer + 1, Hook.RESID_PRE) if site.hook == Hook.RESID_POST else site


def _members(setup: Setup) -> list[int]:
    from pytest_ei.runtime.latents import LatentUnits

    (part,) = setup.parts
    assert isinstance(part, LatentUnits)
    return part.latents


def _activity(setup: Setup, dictionary: str | Dictionary, group: list[int]) -> Floats:
    """The group's total in each row, centred."""
    from pytest_ei.runtime.discovery import grouping

    total = grouping.activity(setup, setup.study.coder(dictionary)).means[:, group].sum(axis=1)
    return total - total.mean()
