"""The immutable base class of every part of a claim, and its error messages."""

from __future__ import annotations

import difflib
import re
from collections.abc import Container, Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
)

from pytest_ei.errors import ClaimError

KeyPath = tuple[str | int, ...]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Share = Annotated[float, Field(gt=0, lt=1)]


class SpecError(ClaimError):
    """Faults in a claim, each with the path of keys that leads to it.

    `Frozen` raises it, and the YAML reader turns each path into a line number.
    """

    def __init__(self, problems: Iterable[tuple[KeyPath, str]]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(describe_problem(*each) for each in self.problems))

    def under(self, *keys: str | int) -> SpecError:
        """The same faults, as seen from the mapping that holds them under `keys`."""
        return SpecError(((*keys, *path), message) for path, message in self.problems)


def describe_problem(path: KeyPath, message: str) -> str:
    keys = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
    return f"{keys.lstrip('.')}: {message}" if keys else message


def suggest(word: object, choices: Iterable[str]) -> str:
    """The end of an error message: the choice that is nearest to `word`, or else all of them."""
    options = sorted(choices)
    close = difflib.get_close_matches(str(word).casefold(), options, n=1)
    return f"did you mean `{close[0]}`?" if close else f"choose from: {', '.join(options)}"


def plain_key(key: object) -> str:
    """A key as the schema spells it: `Not claimed` and `not-claimed` are `not_claimed`."""
    return re.sub(r"(?<=\w)[ -](?=\w)", "_", str(key).strip("\u2018\u2019\u201c\u201d")).casefold()


def respelled(keys: Mapping[Any, Any], known: Container[str]) -> dict[str, Any]:
    """The same values, under the known keys that they were meant for."""
    meant: dict[str, Any] = {}
    for key, value in keys.items():
        name = plain_key(key) if key not in known and plain_key(key) in known else str(key)
        if name in meant:
            raise SpecError([((str(key),), f"`{name}` is given twice; keep one")])
        meant[name] = value
    return meant


def _unknown_key(key: str, value: Any, known: Iterable[str]) -> str:
    message = f"unknown key; {suggest(key, known)}"
    if value is not None:
        return message
    # Inside braces, YAML makes a key with no value of `a:b`, and of whatever follows a comma.
    if ":" in key:
        return "unknown key; put a space after the colon"
    return f"{message} (if this text continues the value before it, put that value in quotes)"


def listed(value: Any) -> Any:
    """Let a single value stand for a list of one."""
    if value is None:
        return ()
    if hasattr(value, "tolist"):
        value = value.tolist()
    return tuple(value) if isinstance(value, list | tuple | range) else (value,)


OneOrMore = BeforeValidator(listed)
AnyCase = BeforeValidator(lambda word: word.casefold() if isinstance(word, str) else word)


class Frozen(BaseModel):
    """The base of all that a user declares: a claim, its data, model, target and checks.

    One class serves YAML and Python alike. It is immutable and hashable, forgives the case and
    hyphens of a key, and raises `SpecError` for a key that it does not know.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        validate_by_name=True,
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        defer_build=True,
    )
    # The field that positional arguments fill, and that a bare value stands for.
    positional: ClassVar[str | None] = None

    def __init__(self, /, *args: Any, **keys: Any) -> None:
        if args:
            if self.positional is None:
                message = f"{type(self).__name__} takes keywords only; write each as name=value"
                raise SpecError([((), message)])
            keys[self.positional] = args[0] if len(args) == 1 else args
        declared = type(self).model_fields
        known = {field.alias or name for name, field in declared.items()}
        keys = respelled(keys, {*known, *declared})
        if unknown := [key for key in keys if key not in known and key not in declared]:
            raise SpecError(((key,), _unknown_key(key, keys[key], known)) for key in unknown)
        try:
            super().__init__(**keys)
        except ValidationError as error:
            raise SpecError(_problems(error)) from None

    @classmethod
    def parse(cls, value: Any) -> Self:
        """Build from an instance, a mapping of keys, or the bare value of the first key."""
        if isinstance(value, cls):
            return value
        if isinstance(value, Mapping):
            return cls(**{str(key): each for key, each in value.items()})
        if cls.positional is None:
            keys = ", ".join(field.alias or name for name, field in cls.model_fields.items())
            message = f"expected keys and values, not {value!r:.80}; the keys are: {keys}"
            raise SpecError([((), message)])
        return cls(value)

    def but(self, **changes: Any) -> Self:
        """A checked copy with some keys changed."""
        names = {field.alias: name for name, field in type(self).model_fields.items()}
        kept = {name: getattr(self, name) for name in self.model_fields_set}
        return type(self)(**kept | {names.get(key, key): new for key, new in changes.items()})


def as_keys(value: Any) -> Any:
    """What would be written in YAML."""
    if isinstance(value, Frozen):
        fields = type(value).model_fields.items()
        given = (
            (field.alias or name, name) for name, field in fields if name in value.model_fields_set
        )
        return {key: as_keys(getattr(value, name)) for key, name in given}
    if isinstance(value, tuple):
        return list(map(as_keys, value))
    return value if value is None or isinstance(value, int | float) else str(value)


def _problems(error: ValidationError) -> Iterable[tuple[KeyPath, str]]:
    for each in error.errors():
        cause = each.get("ctx", {}).get("error")
        if isinstance(cause, SpecError):
            yield from cause.under(*each["loc"]).problems
        elif isinstance(cause, Exception):
            yield each["loc"], str(cause)
        elif each["type"] == "missing":
            yield each["loc"], "this key is required: add it"
        elif each["input"] is None:
            yield each["loc"], "this key has no value; give it one, or remove it"
        else:
            yield each["loc"], f"{each['msg']}, not {each['input']!r:.80}"
