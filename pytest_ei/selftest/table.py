"""The self-test's table: what each world's trials add up to, and which rates are off."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from scipy.stats import binom

from pytest_ei.selftest.world import World
from pytest_ei.verdict import Finding, Status

ALPHA, POWER, COVERAGE = 0.05, 0.8, (0.88, 0.92)
_HEADER = ["Check", "World", "Trials", "False passes", "Power", "Coverage", "Off"]


@dataclass
class Tally:
    """The counts of one world's trials, or of several worlds pooled.

    `intervals` counts the trials with a truth to contain; one with no interval misses it.
    """

    kind: str
    name: str
    holds: bool
    is_exact: bool = False
    trials: int = 0
    passes: int = 0
    intervals: int = 0
    covered: int = 0
    crash: str = ""
    faults: list[str] = field(default_factory=list)

    def add(self, world: World, finding: Finding) -> None:
        self.trials += 1
        self.passes += finding.status is Status.PASS
        if world.truth is not None:
            self.intervals += 1
            # `within` is judged on the absolute change, and the finding's own interval is signed.
            interval = finding.details.get("absolute", {}).get("interval", finding.interval)
            self.covered += bool(interval and interval[0] <= world.truth <= interval[1])
        if finding.crashed:
            self.crash = finding.reason

    def tests(self) -> Iterator[tuple[str, float]]:
        """Each way to be off, with its one-sided binomial p-value."""
        if self.holds:
            yield "low power", binom.cdf(self.passes, self.trials, POWER)
        else:
            yield "false passes", binom.sf(self.passes - 1, self.trials, ALPHA)
        if self.intervals:
            yield "low coverage", binom.cdf(self.covered, self.intervals, COVERAGE[0])
        if self.intervals and self.is_exact:
            yield "high coverage", binom.sf(self.covered - 1, self.intervals, COVERAGE[1])


def pooled(tallies: Sequence[Tally]) -> Iterator[Tally]:
    """A slight fault that all checks share shows here long before it does in one world."""
    for name, holds in (("null worlds", False), ("true worlds", True)):
        if len(alike := [each for each in tallies if each.holds == holds]) > 1:
            counts = ("trials", "passes", "intervals", "covered")
            sums: dict[str, Any] = {key: sum(getattr(x, key) for x in alike) for key in counts}
            yield Tally("all", name, holds, **sums)


def mark_faults(tallies: Sequence[Tally]) -> None:
    """A sound instrument is called off by chance in at most `ALPHA` of runs.

    True worlds and null ones have half of that each, so that five trials can show low power.
    """
    tests = Counter(each.holds for each in tallies for _ in each.tests())
    for each in tallies:
        level = ALPHA / len(tests) / tests[each.holds]
        each.faults = [fault for fault, p in each.tests() if p < level]
        if each.crash:
            each.faults.append("a crash")


def table(tallies: Sequence[Tally]) -> str:
    """As Markdown, which reads as well in a terminal."""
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
