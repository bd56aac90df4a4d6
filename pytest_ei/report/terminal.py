"""The terminal report: claims by gates, what was measured, then each check and its next step."""

from __future__ import annotations

import io
import posixpath
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from pytest_ei.record.checks import CheckEntry, examples_of, judged
from pytest_ei.record.contents import (
    amendments,
    by_setting_and_prediction,
    checks_of,
    suites,
    tried,
)
from pytest_ei.record.entries import ClaimEntry, GateEntry, Record
from pytest_ei.report import history, labels, monitors, sentences
from pytest_ei.report.words import (
    READING,
    amendment,
    describe,
    outcome,
    printable,
    quoted,
    scope,
    without_commands,
)
from pytest_ei.verdict import MEASURED_GATES, Gate

_STYLES = {"pass": "green", "fail": "red", "unknown": "yellow"}
_MARKS = {"pass": "ok", "fail": "FAIL", "unknown": "?"}


def render(record: Record, *, width: int = 80, colour: bool = False) -> str:
    output = io.StringIO()
    console = Console(file=output, width=width, force_terminal=colour, no_color=not colour)
    if record["claims"]:
        console.print(_overview(record["claims"]))
        console.print(_text(_legend(), "dim"))
    for claim in record["claims"]:
        console.print()
        for part in _details(claim):
            console.print(part)
    for suite, own in suites(record).items():
        console.print(
            _text(f"\n{suite}", "bold red" if any(each["red"] for each in own) else "bold")
        )
        console.print(Padding(_text("\n".join(labels.summary(own))), (0, 0, 0, 2)))
        console.print(
            _findings((status.upper(), status, lines) for status, lines in labels.worth_a_look(own))
        )
    lines = [line.rstrip() for line in output.getvalue().splitlines()]
    # Not wrapped, so that a path in one can be copied.
    notices = [f"NOTE {notice}" for notice in history.of_record(record)]
    notices += [f"ERROR {error}" for error in record["errors"]]
    # Wrapping can bring any part of a user's text to the start of a line.
    return without_commands("\n".join([*lines, *map(printable, notices)])) + "\n"


def show(record: Record) -> None:
    width = shutil.get_terminal_size().columns
    print(render(record, width=width, colour=sys.stdout.isatty()), end="")


def _text(words: str, style: str = "") -> Text:
    # A Text is never read as markup, so a name such as ioi[gpt2] stays whole.
    return Text(printable(words), style, overflow="fold")


def _verdict(claim: ClaimEntry, words: str) -> Text:
    return _text(words, "bold red" if claim["red"] else "bold")


def _legend() -> str:
    names = (f"{n}:{g}{'' if g in MEASURED_GATES else '*'}" for n, g in enumerate(Gate, 1))
    return f"{'  '.join(names)}  (* declared by the author, not measured; ? unknown)"


def _overview(claims: Sequence[ClaimEntry]) -> Table:
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column("claim", overflow="fold")
    for number, gate in enumerate(Gate, 1):
        table.add_column(f"{number}{'' if gate in MEASURED_GATES else '*'}", no_wrap=True)
    table.add_column("disposition", no_wrap=True)
    folders = [posixpath.dirname(claim["id"].partition("::")[0]) for claim in claims]
    folder = f"{posixpath.commonpath(folders)}/"
    for claim in claims:
        statuses = (claim["gates"][gate]["status"] for gate in Gate)
        marks = (_text(_MARKS[status], _STYLES[status]) for status in statuses)
        name = re.sub(r"\.claim\.ya?ml$", "", claim["id"].removeprefix(folder))
        note = " RED" if claim["red"] else " (partial)" if claim["partial"] else ""
        note = " (quick look)" if claim.get("fast") else note
        if claim["attributed_to"] == "system":
            note = f" (system){note}"
        table.add_row(_text(name), *marks, _verdict(claim, claim["disposition"] + note))
    return table


def _details(claim: ClaimEntry) -> Iterator[RenderableType]:
    yield Text.assemble(_text(claim["id"], "bold"), "  ", _verdict(claim, outcome(claim)))
    said = sentences.said(claim)
    rows = [("wrong", "red", each) for each in said.wrong]
    rows += [("measured", "green", each) for each in said.measured]
    rows.append(("result", "bold", " ".join([said.standing, *said.limits])))
    yield _columns(rows, width=9, indent=2)
    reading = sentences.reading(claim["claim"], claim["role"])
    lines = [f"{READING.lower()}: {reading}", f"scope: {scope(claim)}"]
    if claim["label"] and claim["gates"][Gate.FIREWALL]["status"] == "pass":
        lines.append(f'goes by: {claim["role"]}, and not by the label "{claim["label"]}"')
    if claim["system"]:
        owner = {"model": "the model", "system": "the system, not the model", None: "not settled"}
        lines.append(f"attributed to: {owner[claim['attributed_to']]}")
    if claim["not_tried"]:
        lines.append(f"not tried: {', '.join(claim['not_tried'])}")
    lines += [f"not claimed: {each}" for each in claim["not_claimed"]]
    lines += [f"amended {amendment(each)}" for each in amendments(claim)]
    lines += [*history.of_claim(claim), *history.waivers(claim)]
    yield Padding(_text("\n".join(lines)), (0, 0, 0, 2))
    for gate in Gate:
        yield from _gate(claim, gate)
    if ladder := claim.get("ladder"):
        yield from _ladder(ladder)


def _gate(claim: ClaimEntry, gate: Gate) -> Iterator[RenderableType]:
    shown = [c for c in checks_of(claim, gate) if _worth_showing(gate, c)]
    repeats = [c for c in checks_of(claim, gate) if c["kind"] == "repeat"]
    if shown or repeats:
        yield _text(f"  {gate}" + ("" if gate in MEASURED_GATES else " (declared)"), "bold")
    if repeats:
        yield Padding(_grid(claim, repeats), (0, 0, 0, 4))
    if gate is Gate.INVARIANCE:
        yield from map(_transfer, monitors.transfer_tables(claim))
    if shown:
        yield _findings(map(_row, shown))


def _ladder(ladder: GateEntry) -> Iterator[RenderableType]:
    if tried(ladder):
        yield _text("  ladder", "bold")
        yield _findings(map(_row, ladder["checks"]))
    elif names := ", ".join(rung["kind"] for rung in ladder["checks"]):
        yield Padding(_text(f"ladder: not tried ({names})", "dim"), (0, 0, 0, 2))


def _row(check: CheckEntry) -> tuple[str, str, list[str]]:
    if check["crashed"]:
        return "ERROR", "fail", describe(check)
    if check["kind"] == "surrogates":
        return "SHOWN", "unknown", describe(check)
    return check["status"].upper(), check["status"], [*describe(check), *_texts(check)]


def _texts(check: CheckEntry) -> Iterator[str]:
    """The item with the median change."""
    for each in examples_of(check)[:1]:
        yield f"prompt: {quoted(each['prompt'])}"
        yield f"unedited: {quoted(each['baseline'])}"
        yield f"edited: {quoted(each['edited'])}"


def _findings(rows: Iterable[tuple[str, str, list[str]]]) -> Padding:
    styled = ((word, _STYLES[status], "\n".join(lines)) for word, status, lines in rows)
    return _columns(styled, width=7, indent=4)


def _columns(rows: Iterable[tuple[str, str, str]], *, width: int, indent: int) -> Padding:
    """Each row is a word, its style, and the text beside it."""
    table = Table.grid(padding=(0, 1, 0, 0))
    table.add_column(width=width)
    table.add_column(overflow="fold")
    for word, style, text in rows:
        table.add_row(_text(word, style), _text(text))
    return Padding(table, (0, 0, 0, indent))


def _worth_showing(gate: Gate, check: CheckEntry) -> bool:
    routine = gate not in MEASURED_GATES or check["kind"] in ("registration", "repeat")
    return check["status"] != "pass" or not routine or check["kind"] == "attribution"


def _grid(claim: ClaimEntry, repeats: Sequence[CheckEntry]) -> Table:
    """Each setting by each prediction."""
    cells = by_setting_and_prediction(repeats)
    predictions = sorted({prediction for _, prediction in cells})
    table = Table(box=None, pad_edge=False, padding=(0, 2, 0, 0), header_style="")
    table.add_column(overflow="fold")
    for prediction in predictions:
        table.add_column(_text(claim["predicts"][prediction]["title"]), overflow="fold")
    for setting in dict.fromkeys(setting for setting, _ in cells):
        table.add_row(_text(setting), *(_cell(cells.get((setting, p))) for p in predictions))
    return table


def _transfer(found: monitors.TransferTable) -> Padding:
    table = Table(box=None, pad_edge=False, padding=(0, 2, 0, 0), header_style="")
    for title in found.header:
        table.add_column(_text(title), overflow="fold")
    for status, (name, *cells) in found.rows:
        table.add_row(_text(name), _text(_MARKS[status], _STYLES[status]), *map(_text, cells))
    return Padding(table, (0, 0, 0, 4))


def _cell(check: CheckEntry | None) -> Text:
    if check is None:
        return _text("-", "dim")
    size = judged(check)["estimate"]
    is_share = "means" in check["details"]
    value = "" if size is None else f" {size:.0%}" if is_share else f" {size:.3g}"
    return _text(_MARKS[check["status"]] + value, _STYLES[check["status"]])
