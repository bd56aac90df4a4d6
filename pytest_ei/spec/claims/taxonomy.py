"""A tradition's or theory's list of factors, with the rules of which arise together."""

from __future__ import annotations

import unicodedata
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Self

from pydantic import model_validator

from pytest_ei.errors import ClaimError
from pytest_ei.files.paths import Paths
from pytest_ei.files.yaml_file import load_yaml
from pytest_ei.frozen import Frozen, OneOrMore, Text, suggest

_SHIPPED = Path(__file__).parent / "taxonomies"
_Names = Annotated[tuple[Text, ...], OneOrMore]


class Factor(Frozen):
    also: _Names = ()
    function: Text | None = None
    normative_role: Text | None = None
    always_with: _Names = ()
    never_with: _Names = ()


def plain(name: str) -> str:
    """Without case, accents or hyphens, as names are spelled in many ways."""
    letters = unicodedata.normalize("NFKD", name).casefold()
    kept = (c if c.isalnum() else " " for c in letters if not unicodedata.combining(c))
    return " ".join("".join(kept).split())


class Taxonomy(Frozen):
    version: int
    title: Text
    note: Text | None = None
    sources: _Names = ()
    groups: dict[str, _Names] = {}  # noqa: RUF012
    factors: dict[str, Factor]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.version != 1:
            raise ValueError(f"format version {self.version} needs a newer pytest-ei")
        members = [name for group in self.groups.values() for name in group]
        rules = [n for f in self.factors.values() for n in (*f.always_with, *f.never_with)]
        for name in (*members, *(rule for rule in rules if rule not in self.groups)):
            if name not in self.factors:
                raise ValueError(f"`{name}` is not a factor; {suggest(name, self.factors)}")
        return self

    def find(self, name: str) -> list[str]:
        """The factor of that name or alias, or the members of that group, or nothing."""
        wanted = plain(name)
        for key, factor in self.factors.items():
            if wanted in map(plain, (key, *factor.also)):
                return [key]
        return next((list(all_) for key, all_ in self.groups.items() if plain(key) == wanted), [])

    def _expanded(self, names: tuple[str, ...]) -> set[str]:
        return {member for name in names for member in self.groups.get(name, (name,))}

    def implies(self, one: str, other: str) -> bool:
        return other in self._expanded(self.factors[one].always_with)

    def excludes(self, one: str, other: str) -> bool:
        pairs = ((one, other), (other, one))
        return one != other and any(
            b in self._expanded(self.factors[a].never_with) for a, b in pairs
        )


def load_taxonomy(name: str, paths: Paths) -> Taxonomy:
    """One that ships with the tool, or a YAML file."""
    if name.endswith((".yaml", ".yml")):
        return load_yaml(paths.find(name), Taxonomy)
    if name.casefold() not in shipped():
        raise ClaimError(f"no taxonomy `{name}`; give a .yaml file, or {suggest(name, shipped())}")
    return shipped()[name.casefold()]


@lru_cache(maxsize=1)
def shipped() -> dict[str, Taxonomy]:
    return {file.stem: load_yaml(file, Taxonomy) for file in sorted(_SHIPPED.glob("*.yaml"))}
