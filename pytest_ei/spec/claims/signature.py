"""A construct as its source describes it, the target's own neutral description, and their link."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, PositiveFloat

from pytest_ei.frozen import AnyCase, Frozen, OneOrMore, Share, Text
from pytest_ei.spec.claims.targets import TargetLike

Relation = Literal[
    "object", "timing", "associates", "exclusions", "function", "conditions", "normative_role"
]
RELATIONS: tuple[str, ...] = get_args(Relation)


class _Description(Frozen):
    object: Text | None = None
    timing: Text | None = None
    function: Text | None = None
    conditions: Text | None = None
    normative_role: Text | None = None

    @property
    def unstated(self) -> list[str]:
        """An empty list of associates or exclusions is a statement; leaving the key out is not."""
        given = (name for name in self.model_fields_set if getattr(self, name) is not None)
        return sorted(set(RELATIONS) - set(given), key=RELATIONS.index)


class SourceSignature(_Description):
    associates: Annotated[tuple[Text, ...], OneOrMore] | None = None
    exclusions: Annotated[tuple[Text, ...], OneOrMore] | None = None


class Source(Frozen):
    """The construct in its source's terms. `label` is the source's own name for it."""

    says: Text | None = None
    cite: Text | None = None
    own: bool = False
    label: Text | None = None
    taxonomy: Text | None = None
    signature: SourceSignature | None = None


class Associate(Frozen):
    """Arises with the target, and `moves` with it by this many of its own standard deviations."""

    name: Text
    target: TargetLike
    correlation: Share = 0.3
    moves: PositiveFloat = 0.2


class Exclusion(Frozen):
    """Is active in `at_most` this share of the episodes in which the target is."""

    name: Text
    target: TargetLike
    at_most: Share = 0.2


def _named(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    entries = []
    for name, keys in value.items():
        is_whole = isinstance(keys, Mapping) and "target" in keys
        entries.append({"name": name, **(keys if is_whole else {"target": keys})})
    return entries


_Named = BeforeValidator(_named)
_Relations = Annotated[tuple[Annotated[Relation, AnyCase], ...], OneOrMore]


class Signature(_Description):
    """The target's own. It `carries` some of the source's relations, and `leaves` the rest."""

    associates: Annotated[tuple[Associate, ...], _Named] | None = None
    exclusions: Annotated[tuple[Exclusion, ...], _Named] | None = None
    carries: _Relations = ()
    leaves: _Relations = ()

    @property
    def texts(self) -> list[str]:
        related: tuple[Associate | Exclusion, ...] = (
            *(self.associates or ()),
            *(self.exclusions or ()),
        )
        own = (self.object, self.timing, self.function, self.conditions)
        return [text for text in own if text] + [each.name for each in related]
