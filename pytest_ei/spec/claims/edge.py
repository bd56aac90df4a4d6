"""An edge between two nodes, as a circuit lists it and a `path` check names it."""

from __future__ import annotations

import re
from typing import Annotated, Any, Self

from pydantic import PlainValidator

from pytest_ei.frozen import Frozen, Text

LOGITS = "logits"


class Edge(Frozen):
    """The direct route from a node's output to the `inputs` of another, or to the logits."""

    sender: Text
    receiver: Text
    inputs: str = "qkv"

    @classmethod
    def parse(cls, value: Any) -> Self:
        if not isinstance(value, str):
            return super().parse(value)
        if not (match := re.fullmatch(r"(.+?)->(.+?)(?:\.([qkv]{1,3}))?\s*", value)):
            raise ValueError("write `SENDER -> RECEIVER`, with `.q`, `.k` or `.v` for one input")
        inputs = "".join(letter for letter in "qkv" if letter in (match[3] or "qkv"))
        return cls(sender=match[1], receiver=match[2], inputs=inputs)

    def __str__(self) -> str:
        route = f"{self.sender} -> {self.receiver}"
        return route if self.inputs == "qkv" else f"{route}.{self.inputs}"


EdgeLike = Annotated[Edge, PlainValidator(Edge.parse)]
