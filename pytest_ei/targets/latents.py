"""Latents of a sparse dictionary as a target."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import PlainValidator, PositiveInt

from pytest_ei.frozen import Frozen, OneOrMore, Text, listed
from pytest_ei.spec.claims.targets import TARGETS
from pytest_ei.spec.models.dictionary import DictionaryLike
from pytest_ei.targets.base import Target

if TYPE_CHECKING:
    from pytest_ei.runtime.discovery.anatomy import Anatomy
    from pytest_ei.runtime.parts import Part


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
    def required_axes(self) -> frozenset[str]:
        own = () if self.span_with else ("dictionary seeds", "dictionary sizes")
        return super().required_axes | frozenset(own)

    @property
    def label(self) -> str:
        rule = self.latents
        named = (
            f"(top {rule.top} by {rule.by})"
            if isinstance(rule, Selection)
            else " ".join(map(str, rule))
        )
        return "the subspace of " * bool(self.span_with) + f"latents {named} of {self.dictionary}"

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
