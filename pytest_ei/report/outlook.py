"""A design's outlook in words."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_ei.report.contents import Json
from pytest_ei.report.words import describe, printable


def outlook_lines(outlook: Json) -> Iterator[str]:
    verdict = (
        "" if outlook["within_reach"] else f", so `expect: {outlook['expect']}` is out of reach"
    )
    yield printable(f"{outlook['id']}: could reach {outlook['ceiling']}{verdict}")
    for step, checks in outlook["obstacles"].items():
        for check in checks:
            first, *rest = describe(check)
            yield from map(printable, [f"  {step}: {first}", *(f"    {line}" for line in rest)])
    yield from (printable(f"  {note}") for note in outlook["notes"])
