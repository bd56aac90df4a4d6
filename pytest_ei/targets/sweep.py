"""The heads or MLPs that a sweep finds on the discovery split, as a target."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from pytest_ei.errors import NoSuchPartError
from pytest_ei.frozen import OneOrMore, Text
from pytest_ei.spec.claims.targets import TARGETS, Distinct
from pytest_ei.spec.site import Hook, Site
from pytest_ei.targets.base import Target
from pytest_ei.targets.components import Heads, MLPs

if TYPE_CHECKING:
    from pytest_ei.runtime.discovery.anatomy import Anatomy
    from pytest_ei.runtime.parts import Part
    from pytest_ei.runtime.setup import Setup


@TARGETS.add
class Sweep(Target):
    """The `top` heads or MLPs: by what each `attends` to, or else by the effect of ablating it."""

    kind = positional = "sweep"
    level = "components found by a sweep"
    must_stand_out: ClassVar[bool] = True

    sweep: Literal["heads", "mlps"]
    top: PositiveInt = 1
    layers: Annotated[tuple[NonNegativeInt, ...], OneOrMore, Distinct] | None = None
    by: Literal["drop", "rise"] = "drop"
    with_: Annotated[Literal["zero", "mean", "resample"], Field(alias="with")] = "mean"
    attends: Text | None = None

    @model_validator(mode="after")
    def _one_score(self) -> Self:
        if self.attends and (self.sweep != "heads" or {"by", "with_"} & self.model_fields_set):
            raise ValueError("`attends` needs `sweep: heads`, and takes no `by` or `with`")
        return self

    @property
    def is_fitted(self) -> bool:
        return True

    @property
    def is_label_free(self) -> bool:
        return self.attends in ("previous", "duplicate", "induction", "first")

    @property
    def label(self) -> str:
        return f"the top {self.top} of the {self.sweep}, by {self.attends or self.by}"

    @property
    def reports_what_it_found(self) -> bool:
        return True

    def keeping_its_best(self) -> Target:
        return _KeepsItsBest(**self.model_dump(exclude_unset=True))

    def best_alone(self) -> Target:
        return self.but(top=1)

    def in_every_layer(self, layers: int) -> Iterator[tuple[Target, str]]:
        yield self.but(layers=None), "in all layers"
        for layer in range(layers):
            yield self.but(layers=(layer,), top=1), f"the best of layer {layer}"

    def parts(self, anatomy: Anatomy) -> list[Part]:
        if anatomy.setup is None:
            return [anatomy.whole(Site.at(layer, Hook.RESID_POST)) for layer in self.layers or [0]]
        return self._chosen(anatomy, anatomy.setup).parts(anatomy)

    def _chosen(self, anatomy: Anatomy, setup: Setup) -> Heads | MLPs:
        from pytest_ei.runtime.discovery import sweeping

        here, subject = setup.on_resampled_discovery(), setup.language_model
        is_heads = self.sweep == "heads"
        layers = self.layers or subject.layers_with(Hook.HEADS if is_heads else Hook.MLP_OUT)
        if not layers:
            raise NoSuchPartError(f"{subject.name} has no {self.sweep} to sweep")
        candidates = [
            (layer, index)
            for layer in layers
            for index in range(subject.heads_in(layer) if is_heads else 1)
        ]

        def target_of(some: Sequence[tuple[int, int]]) -> Heads | MLPs:
            keys = some if is_heads else [layer for layer, _ in some]
            return (Heads if is_heads else MLPs).parse({self.sweep: keys, "at": self.at})

        if self.attends is not None:
            scores = sweeping.attention_paid(here.using(target=target_of(candidates)), self.attends)
        else:
            parts = [part for each in candidates for part in target_of([each]).parts(anatomy)]
            sign = -1 if self.by == "drop" else 1
            scores = sign * sweeping.ablation_effects(here, parts, self.with_)
        ranked = sweeping.ranked(here, scores, self.sweep, must_stand_out=self.must_stand_out)
        return target_of([candidates[index] for index in ranked[: self.top]])


class _KeepsItsBest(Sweep):
    must_stand_out = False
