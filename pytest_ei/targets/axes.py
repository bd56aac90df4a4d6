"""What an axis of gate 6 is, and the axes that targets of several kinds require."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from pytest_ei.spec.claims.checks import PredictionSpec
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.data.declared import Data
from pytest_ei.spec.site import Hook, Site
from pytest_ei.verdict import Finding, Status

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup
    from pytest_ei.runtime.study import Study

# A title, and a function that raises `Unknown` or `ClaimError` without running a model.
Requirement = tuple[str, Callable[[], object]]


@dataclass(frozen=True)
class Variation:
    """One value on an axis, such as one other seed. An `Axis` makes it, and gate 6 runs it."""

    setting: str  # the name that reports give it
    vary: Callable[[Setup], Setup]  # from the set-up as claimed
    check: PredictionSpec | None = None  # the prediction, if that changes too
    data: Data | None = None  # the items, if they stand in for the prediction's own

    @classmethod
    def using(cls, setting: str, **changes: Any) -> Variation:
        """The claim's set-up with these changes, such as another `target`."""
        return cls(setting, lambda setup: setup.using(**changes))


@dataclass(frozen=True, kw_only=True)
class Recurrence(Finding):
    """Whether the target itself is found again, and along which axis it was looked for."""

    axis: Axis


class Axis:
    """One way in which gate 6 changes the set-up, to see whether the predictions still hold.

    The gate has those that apply to any claim, and a target adds its `own_axes`. The gate runs
    each prediction under each variation, and `ei validate` asks the same objects what they lack.
    """

    name: ClassVar[str]
    # What is reported if the axis is required and has no variation.
    untried: ClassVar[str] = "an axis that the target requires was not varied"
    advice: ClassVar[str] = ""
    # Those that apply the target's rule afresh are run together, where `seeds` is.
    refits: ClassVar[bool] = False
    may_repeat_the_claim: ClassVar[bool] = False  # else a variation that changes nothing is unknown

    def variations(self, claim: Claim, check: PredictionSpec) -> Iterable[Variation]:
        """The set-ups in which this one of the claim's predictions is repeated."""
        return ()

    def why_unchanged(self, claimed: Setup, varied: Setup) -> str | None:
        """Why a variation varies nothing after all, which leaves its repeat unknown."""
        return None

    def counts_as(self, other: Axis) -> bool:
        """Whether varying this axis is varying the other."""
        return isinstance(self, type(other)) and self.name == other.name

    def is_required(self, study: Study) -> bool:
        """Whether it is required whatever the target. A target lists those that it requires."""
        return False

    def require_possible(self, study: Study, check: PredictionSpec, variation: Variation) -> None:
        """Raise on what stands in the way of one repeat and shows without a model."""

    def skips(self, study: Study, variation: Variation) -> bool:
        """Whether the repeat has no meaning on its items, and is left out with no finding."""
        return False

    def requirements(self, study: Study) -> Iterable[Requirement]:
        """What the axis as a whole needs, for `ei validate`."""
        return ()

    def may_be_met(self, study: Study) -> bool:
        """Whether loading the model could show it to be met, though it has no variation."""
        return False

    def exemption(self, study: Study) -> ImpliedCheck[Finding | None] | None:
        """A check whose finding, if it has one, takes the place of all repeats on this axis."""
        return None

    def recurrences(self, study: Study) -> Iterable[ImpliedCheck[Recurrence]]:
        """Checks that the target itself is found again, which are run before the repeats."""
        return ()


class ImpliedCheck[Result](NamedTuple):
    """A check that no claim lists: an axis asks for it, and gate 6 runs it."""

    kind: str
    title: str
    run: Callable[[], Result]


class Seeds(Axis):
    name = "seeds"
    untried = "the target was found once"
    advice = "add `seeds: [1, 2]` under `across`"

    def variations(self, claim: Claim, check: PredictionSpec) -> Iterator[Variation]:
        for seed in claim.across.seeds:
            yield Variation.using(f"seed {seed}", fitting_seed=seed)


class Bases(Axis):
    name = "basis"
    untried = "no other basis was tried"
    advice = "add `basis: [1]` under `across`"

    def variations(self, claim: Claim, check: PredictionSpec) -> Iterator[Variation]:
        for basis in claim.across.basis:
            yield Variation.using(str(basis), basis=basis)

    def why_unchanged(self, claimed: Setup, varied: Setup) -> str | None:
        return "this turns nothing" if varied.basis and varied.basis.turns_nothing else None

    def may_be_met(self, study: Study) -> bool:
        """No architecture allows a rotation of neurons, and some allow none of queries and keys."""
        sites = map(Site, study.claim.target.named_sites)
        return all(site.is_inside_mlp or site.hook in (Hook.QUERIES, Hook.KEYS) for site in sites)

    def exemption(self, study: Study) -> ImpliedCheck[Finding | None] | None:
        if not (study.claim.across.basis or study.claim.target.depends_on_basis):
            return None
        return ImpliedCheck("basis", "change of basis", partial(_why_no_basis_matters, study))


def _why_no_basis_matters(study: Study) -> Finding | None:
    """None if a change of basis could alter the target."""

    rotatable = (node for node in study.claim.target.nodes.values() if node.depends_on_basis)
    sites = sorted({site for node in rotatable for site in node.named_sites})
    for site in sites:
        study.subject.width(site)
    reasons = [study.subject.why_fixed(Site(site)) for site in sites]
    if not all(reasons):
        return None
    fixed = "; ".join(
        f"`{site}` has no such symmetry: {why}" for site, why in zip(sites, reasons, strict=True)
    )
    return Finding("", Status.PASS, fixed or "the target is the same thing in every basis")


class _DictionaryDifference(Axis):
    """A way in which one of `across.dictionaries` differs from the claim's, as loading it shows."""

    advice = "add one to `dictionaries` under `across`; `ei train-dictionary` makes them"

    def may_be_met(self, study: Study) -> bool:
        return bool(study.claim.across.dictionaries)


class DictionarySeeds(_DictionaryDifference):
    name = "dictionary seeds"
    untried = "no dictionary of another seed was tried"


class DictionarySizes(_DictionaryDifference):
    name = "dictionary sizes"
    untried = "no dictionary of another size was tried"


class DictionaryLayers(_DictionaryDifference):
    name = "layers"
    untried = "no dictionary of another layer was tried"
