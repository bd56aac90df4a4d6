"""A group of latents, found on the discovery split, as a target."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Literal, Self, TypeGuard, get_args

from pydantic import model_validator

from pytest_ei.frozen import Text
from pytest_ei.spec.claims.across import GroupCount
from pytest_ei.spec.claims.targets import TARGETS
from pytest_ei.spec.models.dictionary import DictionaryLike
from pytest_ei.spec.models.model import ModelLike
from pytest_ei.targets.base import Target

if TYPE_CHECKING:
    from pytest_ei.runtime.discovery.anatomy import Anatomy
    from pytest_ei.runtime.parts import Part

FeatureClass = Literal["shared", "new", "lost", "reweighted"]
FEATURE_CLASSES: tuple[str, ...] = get_args(FeatureClass)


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
    def required_axes(self) -> frozenset[str]:
        axes = {"seeds", "dictionary seeds", "dictionary sizes", "layers", "corpora"}
        return frozenset(axes | {"clusters"} if self.is_clustered else axes)

    @property
    def label(self) -> str:
        which = f"the {self.coalition} group of" if self.is_clustered else "all"
        return " ".join(filter(None, [which, self.among, f"latents of {self.dictionary}"]))

    def parts(self, anatomy: Anatomy) -> list[Part]:
        from pytest_ei.runtime.discovery import grouping

        coder = anatomy.coder(self.dictionary)
        members = [0] if anatomy.setup is None else grouping.chosen(anatomy.setup, self)
        return [anatomy.latents(coder, members)]


def is_found_by_clustering(target: object) -> TypeGuard[Coalition]:
    """Such a target adds a check to gate 4: that its clustering is real."""
    return isinstance(target, Coalition) and target.is_clustered
