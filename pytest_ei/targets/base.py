"""The base of every kind of target, the user's own included."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

from pytest_ei.spec.claims import targets

if TYPE_CHECKING:
    from pytest_ei.runtime.discovery.anatomy import Anatomy
    from pytest_ei.runtime.parts import Part
    from pytest_ei.runtime.setup import Setup
    from pytest_ei.runtime.study import Study


class Target(targets.Target):
    """What a claim is about. A kind gives its `parts`, and inherits every check and control."""

    @abstractmethod
    def parts(self, anatomy: Anatomy) -> list[Part]:
        """One part for each site that the target touches."""

    def resolve(self, setup: Setup) -> list[Part]:
        from pytest_ei.runtime.discovery.anatomy import Anatomy

        return self.parts(Anatomy(setup.subject, setup.study.paths, setup, setup.study.options))

    def locate(self, study: Study) -> list[Part]:
        from pytest_ei.runtime.discovery.anatomy import Anatomy

        return self.parts(Anatomy(study.subject, study.paths, options=study.options))
