"""The kinds of check and target that a claim may name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from pytest_ei.frozen import Frozen, SpecError, respelled, suggest


class Kind(Frozen):
    """A check or target, known in claims by the key `kind`."""

    kind: ClassVar[str]


class Registry[K: Kind]:
    """The kinds that one key of a claim may name. The package and the plugin's hooks fill it."""

    def __init__(self, base: type[K], noun: str) -> None:
        self.base = base
        self.noun = noun
        self.kinds: dict[str, type[K]] = {}

    def add(self, new: type[K]) -> type[K]:
        known = self.kinds.get(new.kind)
        if known is not None and known.__module__ != new.__module__:
            raise ValueError(
                f"{new.__module__} and {known.__module__} both define `{new.kind}`; "
                "give one of the two classes another `kind`"
            )
        self.kinds[new.kind] = new
        return new

    def parse_entry(self, entry: Any) -> K:
        """Read `{kind: {its keys}}`."""
        if isinstance(entry, self.base):
            return entry
        if not isinstance(entry, Mapping) or len(entry) != 1:
            choices = ", ".join(sorted(self.kinds))
            message = f"write one {self.noun} ({choices}), with its keys indented under it"
            raise SpecError([((), message)])
        ((name, keys),) = respelled(entry, self.kinds).items()
        if name not in self.kinds:
            raise SpecError([((name,), f"unknown {self.noun}; {suggest(name, self.kinds)}")])
        try:
            return self.kinds[name].parse({} if keys is None else keys)
        except SpecError as error:
            raise error.under(name) from None

    def parse_inline(self, entry: Any) -> K:
        """Read a mapping in which one of the keys names the kind, as `{heads: [...], at: last}`."""
        if isinstance(entry, self.base):
            return entry
        keys = list(respelled(entry, self.kinds)) if isinstance(entry, Mapping) else []
        named = [key for key in keys if key in self.kinds]
        if len(named) != 1:
            hint = suggest(keys[0] if keys and not named else "", self.kinds)
            raise SpecError([((), f"name exactly one kind of {self.noun}; {hint}")])
        return self.kinds[named[0]].parse(entry)
