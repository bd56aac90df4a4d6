"""The tallies as a Markdown table, which reads as well in a terminal."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_ei.selftest.rates import ALPHA, COVERAGE, POWER, Tally

_HEADER = ["Check", "World", "Trials", "False passes", "Power", "Coverage", "Off"]


def table(tallies: Sequence[Tally]) -> str:
    rows = [_HEADER, *map(_cells, tallies)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def summary(tallies: Sequence[Tally]) -> str:
    aims = (
        f"Aims: false passes at most {ALPHA}, power at least {POWER}, and coverage of the 90% "
        f"interval at least {COVERAGE[0]}."
    )
    off = [
        f"OFF  {each.kind}, {each.name}: {', '.join(each.faults)}  {each.crash}".rstrip()
        for each in tallies
        if each.faults
    ]
    return "\n".join([aims, *(off or ["No rate is significantly off."])])


def _cells(tally: Tally) -> list[str]:
    passes = f"{tally.passes / tally.trials:.3f}"
    return [
        tally.kind,
        tally.name,
        str(tally.trials),
        *(("", passes) if tally.holds else (passes, "")),
        f"{tally.covered / tally.intervals:.3f}" if tally.intervals else "",
        ", ".join(tally.faults),
    ]
