"""What `ei validate` found of a design, in words."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_ei.record.checks import CheckEntry
from pytest_ei.record.entries import DesignReview
from pytest_ei.report.words import describe, printable


def review_lines(review: DesignReview) -> Iterator[str]:
    verdict = "" if review["within_reach"] else f", so `expect: {review['expect']}` is out of reach"
    yield printable(f"{review['id']}: could reach {review['ceiling']}{verdict}")
    for (step, check), *alike in _by_cause(review["obstacles"]):
        first, *rest = describe(check)
        others = dict.fromkeys(other["title"] or where for where, other in alike)
        others.pop(check["title"] or step, None)
        if others:
            rest.append(f"so too: {'; '.join(others)}")
        yield from map(printable, [f"  {step}: {first}", *(f"    {line}" for line in rest)])
    yield from (printable(f"  {note}") for note in review["notes"])


def _by_cause(obstacles: dict[str, list[CheckEntry]]) -> list[list[tuple[str, CheckEntry]]]:
    """One fault, such as a misnamed column, stops many checks."""
    causes: dict[tuple[str, str], list[tuple[str, CheckEntry]]] = {}
    for step, checks in obstacles.items():
        for check in checks:
            causes.setdefault((check["reason"], check["next_step"]), []).append((step, check))
    return list(causes.values())
