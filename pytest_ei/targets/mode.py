"""A structure that lasts across tokens, found on the discovery split, as a target."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import PositiveInt, model_validator

from pytest_ei.frozen import AnyCase, Text
from pytest_ei.spec.claims.targets import TARGETS, Rank
from pytest_ei.targets.base import Target

if TYPE_CHECKING:
    from pytest_ei.runtime.discovery.anatomy import Anatomy
    from pytest_ei.runtime.parts import Part


@TARGETS.add
class Mode(Target):
    """The `rank` slowest directions, the plane that oscillates, or the nth slowest eigenmode."""

    kind = positional = "mode"
    level = "a linear subspace of activations, across tokens"

    mode: Annotated[Literal["slow", "oscillating"] | PositiveInt, AnyCase]
    site: Text
    rank: Rank = 2
    at: Text = "all"

    @model_validator(mode="after")
    def _rank_is_free(self) -> Self:
        if self.mode != "slow" and "rank" in self.model_fields_set:
            raise ValueError("only `mode: slow` takes a `rank`; remove it")
        return self

    @property
    def statistic(self) -> Literal["gap", "rotation"]:
        return "rotation" if self.mode == "oscillating" else "gap"

    @property
    def is_fitted(self) -> bool:
        return True

    @property
    def is_label_free(self) -> bool:
        return True

    @property
    def depends_on_basis(self) -> bool:
        return True

    @property
    def label(self) -> str:
        names: dict[Any, str] = {
            "slow": f"the slow mode of rank {self.rank}",
            "oscillating": "the oscillating mode",
        }
        return f"{names.get(self.mode, f'eigenmode {self.mode}')} at {self.site}"

    def parts(self, anatomy: Anatomy) -> list[Part]:
        from pytest_ei.runtime.discovery.dynamics import mode_vectors

        find = partial(mode_vectors, mode=self.mode, rank=self.rank, statistic=self.statistic)
        return [anatomy.found(self.site, find)]
