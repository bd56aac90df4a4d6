"""The base of every kind of target, the user's own included."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from pytest_ei.files.paths import Paths
from pytest_ei.spec.claims.across import Across
from pytest_ei.spec.claims.checks import PredictionSpec
from pytest_ei.spec.claims.targets import TargetSpec
from pytest_ei.spec.models.model import Model
from pytest_ei.spec.site import Hook, Site
from pytest_ei.stats.design import Floats
from pytest_ei.targets.axes import Axis, Bases, Seeds
from pytest_ei.verdict import Finding

if TYPE_CHECKING:
    from pytest_ei.runtime.discovery.anatomy import Anatomy
    from pytest_ei.runtime.interventions.graphs import FoundGraph
    from pytest_ei.runtime.parts import Part
    from pytest_ei.runtime.setup import Setup
    from pytest_ei.runtime.study import Study


class Target(TargetSpec):
    """What a claim is about. A kind gives its `parts`, and inherits every check and control.

    Gates and checks never test for a kind. Where kinds differ, they ask one of these methods.
    """

    @abstractmethod
    def parts(self, anatomy: Anatomy) -> list[Part]:
        """One part for each site that the target touches."""

    def resolve(self, setup: Setup) -> list[Part]:
        from pytest_ei.runtime.discovery.anatomy import Anatomy

        return self.parts(Anatomy(setup.subject, setup.study.paths, setup, setup.study.options))

    def locate(self, study: Study) -> list[Part]:
        from pytest_ei.runtime.discovery.anatomy import Anatomy

        return self.parts(Anatomy(study.subject, study.paths, options=study.options))

    def graph_in(self, setup: Setup) -> FoundGraph | None:
        """Its edges in the set-up's model, if it is a set of edges."""
        return None

    def require_readable(self, paths: Paths) -> None:
        """Raise on a fault in its files that shows without a model."""

    # Gates 4 and 5

    @property
    def implied_evidence(self) -> dict[str, Callable[[Setup], Finding]]:
        """Checks, by kind, that gate 4 runs although the claim does not list them."""
        return {}

    def left_untested(self, changes: Sequence[PredictionSpec]) -> Iterable[Finding]:
        """What it asserts that none of these predicted changes tests, each as an unknown."""
        return ()

    @property
    def reports_what_it_found(self) -> bool:
        """Whether a finding names its parts, as the claim does not."""
        return False

    def note_on_found(self, names: Sequence[str]) -> str:
        return f"the rule found {', '.join(names)}"

    @property
    def is_a_given_direction(self) -> bool:
        """Whether it is vectors that the author has chosen, which no activation had a say in."""
        return False

    def given_vectors(self, paths: Paths) -> Floats | None:
        """Those vectors, flattened, if they can be read."""
        return None

    @property
    def as_grouping(self) -> Grouping | None:
        """Its rule, if it is one of several groups into which that rule sorts latents."""
        return None

    # Gate 6

    @property
    def own_axes(self) -> tuple[Axis, ...]:
        """The axes that it varies itself, beside those along which any claim can be varied."""
        return ()

    @property
    def required_axes(self) -> tuple[Axis, ...]:
        """Those that gate 6 must vary. A circuit requires them too, but varies no node's own."""
        required = list(self.own_axes)
        if self.is_fitted:
            required.append(Seeds())
        if self.depends_on_basis:
            required.append(Bases())
        return tuple(required)

    def promoted(self, across: Across) -> Target | None:
        """A wider target to try if this one fails gate 6, unless the claim names one."""
        return None

    # The null ladder, where a structure is absent only if no search finds it

    def keeping_its_best(self) -> Target:
        """The same rule, but giving candidates even where none stands out from chance."""
        return self

    def best_alone(self) -> Target:
        """The same rule, but giving only its best candidate, which idle ones cannot then hide."""
        return self

    def in_every_layer(self, layers: int) -> Iterator[tuple[Target, str]]:
        """The same rule in other places of a model with so many layers, each with a name."""
        if not ((own := getattr(self, "site", None)) and Site(own).is_in_a_block):
            return
        for site in map(Site(own).in_layer, range(layers)):
            # The embedding has computed nothing, and is often too constant for a rule to fit.
            if site != Site.at(0, Hook.RESID_PRE):
                yield self.moved_to(site), f"at {site}"

    def moved_to(self, site: Site) -> Target:
        return self.but(site=str(site))


class Grouping(Protocol):
    """What the checks that compare groups of latents ask of a target."""

    @property
    def base(self) -> str | Model | None:
        """The model before fine-tuning."""

    def groups(self, setup: Setup) -> list[list[int]]: ...

    def classes(self, setup: Setup) -> dict[str, list[int]]:
        """The latents by what fine-tuning did to them."""

    def of_latents(self, latents: Sequence[int], at: str) -> Target:
        """Some latents of its dictionary, as a target of their own."""


def as_target(target: TargetSpec) -> Target:
    """A claim's fields have the type of the lower base, since `spec` knows nothing of gates."""
    assert isinstance(target, Target)
    return target
