"""One table and one plot of each claim's effect across checkpoints."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from pytest_ei.record.entries import Record
from pytest_ei.report import markdown
from pytest_ei.report.standing import Cell, Line, Standing, judged_models, lines
from pytest_ei.report.words import printable, without_commands
from pytest_ei.stats.phrases import number

_STATUSES = {
    Standing.HELD: "pass",
    Standing.WEAKENED: "unknown",
    Standing.BROKE: "fail",
    Standing.UNKNOWN: None,
}
_COLOURS = {Standing.HELD: "green", Standing.BROKE: "red"}


class Comparison:
    """Records of the same claims, the one to compare with first.

    A column is named after the model that sets its record apart, or else from `fallbacks`.
    """

    def __init__(self, records: Sequence[Record], fallbacks: Sequence[str]) -> None:
        self.lines = lines(records)
        self.columns = _columns(records, fallbacks)
        self.errors = [
            f"{name}: {error}"
            for name, record in zip(self.columns, records, strict=True)
            for error in (*record["errors"], *_if_a_shard(record))
        ]

    @property
    def is_red(self) -> bool:
        return bool(self.errors) or any(cell.red for line in self.lines for cell in line.cells)

    @property
    def reasons(self) -> list[str]:
        return [
            f"{line.name} at {name}, {cell.standing}: {cell.why}"
            for line in self.lines
            for name, cell in zip(self.columns, line.cells, strict=True)
            if cell.why
        ]

    def text(self, *, width: int = 80, colour: bool = False) -> str:
        table = Table(box=None, pad_edge=False)
        for heading in ("claim", *self.columns):
            table.add_column(Text(printable(heading)), overflow="fold")
        for line in self.lines:
            cells = (
                Text(f"{word(cell)}\n{effect(line, cell)}", _COLOURS.get(cell.standing, "yellow"))
                for cell in line.cells
            )
            table.add_row(Text(printable(f"{line.name}\n  {line.quantity}")), *cells)
        output = io.StringIO()
        Console(file=output, width=width, force_terminal=colour, no_color=not colour).print(table)
        rows = [each.rstrip() for each in output.getvalue().splitlines()]
        notes = [*self.reasons, *(f"ERROR {error}" for error in self.errors)]
        return without_commands("\n".join([*rows, "", *map(printable, notes)]).rstrip()) + "\n"

    def markdown(self) -> str:
        return "\n".join(self._markdown()) + "\n"

    def _markdown(self) -> Iterator[str]:
        yield "## Claims across checkpoints\n"
        yield markdown.row(map(markdown.escape, ["Claim", "Effect", *self.columns]))
        yield markdown.row(["---"] * (len(self.columns) + 2))
        for line in self.lines:
            cells = (f"**{word(c)}** {markdown.escape(effect(line, c))}" for c in line.cells)
            yield markdown.row([*map(markdown.escape, (line.name, line.quantity)), *cells])
        yield ""
        yield from (f"- {markdown.escape(note)}" for note in (*self.reasons, *self.errors))

    def plot(self) -> str:
        """As SVG: a panel for each claim, since their effects have units of their own."""
        from pytest_ei.report import plots

        names = [column.partition("@")[0] for column in self.columns]
        if len(set(names)) < len(names):  # revisions of one repository
            names = self.columns

        def panel(line: Line) -> tuple[str, str, list[plots.Row], float | None]:
            rows = [
                plots.Row(f"{_brief(name)}: {c.standing}", c.estimate, c.interval, status(c))
                for name, c in zip(names, line.cells, strict=True)
            ]
            title = re.sub(r"^.*/|\.claim\.ya?ml$", "", line.name)
            return title, line.quantity, rows, line.bar

        return plots.series(list(map(panel, self.lines)))

    def html(self) -> str:
        from pytest_ei.report.html import page

        return page("checkpoints.html.jinja", of=self, word=word, effect=effect, status=status)


def word(cell: Cell) -> str:
    return f"{cell.standing}, RED" if cell.red else str(cell.standing)


def status(cell: Cell) -> str | None:
    """That of a check which is drawn alike."""
    return _STATUSES[cell.standing]


def effect(line: Line, cell: Cell) -> str:
    def shown(value: float | None) -> str:
        return "?" if value is None else f"{value:.0%}" if line.is_share else number(value)

    if cell.estimate is None:
        return ""
    ends = f" [{', '.join(map(shown, cell.interval))}]" if cell.interval else ""
    return shown(cell.estimate) + ends


def _columns(records: Sequence[Record], fallbacks: Sequence[str]) -> list[str]:
    named = [
        {each["name"] + (" (refit)" if each.get("refit") else "") for each in judged_models(record)}
        for record in records
    ]
    own = (names - set.intersection(*named) for names in named)
    return [x.pop() if len(x) == 1 else name for x, name in zip(own, fallbacks, strict=True)]


def _brief(name: str) -> str:
    """Leaves room for the standing. The end of a checkpoint's name tells it from the others."""
    return name if len(name) <= 16 else f"…{name[-15:]}"


def _if_a_shard(record: Record) -> list[str]:
    return ["it is one shard; join the shards with `ei merge`"] if record.get("shard") else []
