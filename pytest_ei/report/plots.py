"""Numbers in, SVG out. A status is shown by a marker's shape as well as by its colour."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pytest_ei.report.words import without_controls

Number = float | None

_INK, _GREY, _LIGHT = "#1c2330", "#566070", "#aab2be"
_MARKERS: dict[str | None, dict[str, Any]] = {
    "pass": {"marker": "o", "color": "#0b62a4"},
    "fail": {"marker": "X", "color": "#b8380f", "markersize": 8},
    "unknown": {"marker": "D", "color": "#8a6100", "markerfacecolor": "white"},
    None: {"marker": "s", "color": _GREY, "markersize": 5},
}
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "pytest-ei",
    "text.parse_math": False,
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _LIGHT,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
}
# In inches. Margins are set here because matplotlib's layout engines triple the time to draw.
_WIDTH, _TOP, _BOTTOM, _ROW, _LETTER = 4.6, 0.22, 0.45, 0.26, 0.072
_LONGEST_NAME = 26
_BINS = 70
_MOST_DOTS = 10


@dataclass(frozen=True)
class Row:
    name: str
    estimate: Number = None
    interval: Sequence[Number] | None = None
    status: str | None = None
    null: Sequence[Number] = field(default_factory=tuple)


def forest(
    rows: Sequence[Row], axis: str, bars: Sequence[Number] = (), *, percent: bool = False
) -> str:
    """Each row's estimate and interval, over the draws of its null."""
    names = [_short(row.name, _LONGEST_NAME) for row in rows]
    height = _ROW * (len(rows) + 0.4) * (1.4 if any(len(row.null) > 1 for row in rows) else 1)
    with _axes(height, max(1.05, 0.16 + _LETTER * max(map(len, names)))) as axes:
        seen = [x for row in rows for x in (row.estimate, *(row.interval or ()), *row.null)]
        low, high = _span([0, *bars, *seen])
        for place, row in enumerate(rows):
            _null(axes, -place, _finite(row.null), (low, high))
            _estimate(axes, -place, row, (low, high))
        axes.axvline(0, color=_LIGHT, linewidth=0.8, zorder=0)
        _thresholds(axes, _finite(bars), (low, high), percent)
        axes.set_yticks(-np.arange(len(rows)), names)
        axes.tick_params(axis="y", length=0)
        axes.spines.left.set_visible(False)
        axes.set(xlim=(low, high), ylim=(0.3 - len(rows), 0.7), xlabel=_short(axis, 44))
        if percent:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        return _svg(axes)


def curve(doses: Sequence[float], rows: Sequence[Row], axis: str, bar: Number) -> str:
    with _axes(1.5) as axes:
        means = np.array([row.estimate for row in rows], dtype=float)
        ends = np.array([row.interval or (None, None) for row in rows], dtype=float)
        axes.axhline(0, color=_LIGHT, linewidth=0.8)
        axes.vlines(doses, ends[:, 0], ends[:, 1], color=_GREY, linewidth=2)
        axes.plot(doses, means, linewidth=1, **_MARKERS[None])
        if bar is not None:
            axes.axhline(bar, color=_INK, linewidth=1, linestyle="--")
        axes.set(xlabel="dose", ylabel=_short(axis, 24))
        return _svg(axes)


def damage(doses: Sequence[float], lines: Mapping[str, Sequence[Number]], axis: str) -> str:
    """Measures that share a unit, at each dose."""
    with _axes(1.1) as axes:
        for (name, values), marker in zip(lines.items(), ("s-", "o--"), strict=False):
            axes.plot(doses, np.array(values, dtype=float), marker, color=_GREY, label=name, ms=4)
        axes.set(xlabel="dose", ylabel=axis)
        axes.legend(frameon=False, handlelength=3)
        return _svg(axes)


def series(panels: Sequence[tuple[str, str, Sequence[Row], Number]]) -> str:
    """Each panel has a title, a quantity, an estimate for each of the same names, and a bar."""
    with _styled():
        columns = min(len(panels), 3)
        lines = -(-len(panels) // columns)
        figure = Figure((3.3 * columns, 2.3 * lines), layout="constrained")
        for number, (title, quantity, rows, bar) in enumerate(panels, 1):
            axes = figure.add_subplot(lines, columns, number)
            means = np.array([row.estimate for row in rows], dtype=float)
            ends = np.array([row.interval or (None, None) for row in rows], dtype=float)
            axes.axhline(0, color=_LIGHT, linewidth=0.8)
            axes.plot(means, color=_LIGHT, linewidth=1)
            for place, row in enumerate(rows):
                marker = _MARKERS[row.status]
                axes.vlines(place, *ends[place], color=marker["color"], linewidth=2)
                axes.plot(place, means[place], zorder=3, **marker)
            if bar is not None:
                axes.axhline(bar, color=_INK, linewidth=1, linestyle="--")
            names = [_short(row.name, _LONGEST_NAME) for row in rows]
            axes.set_xticks(range(len(rows)), names, rotation=30, ha="right")
            axes.set(xlim=(-0.5, len(rows) - 0.5), ylabel=_short(quantity, 24))
            axes.set_title(_short(title, 40), loc="left", fontsize="medium")
        return _svg(axes)


def spectrum(shares: Sequence[Number]) -> str:
    with _axes(1.2) as axes:
        values, edges = np.array(shares, dtype=float), np.arange(len(shares) + 1) + 0.5
        axes.stairs(values, edges, fill=True, color=_LIGHT, label="each")
        axes.plot(edges[1:] - 0.5, values.cumsum(), ".-", color=_INK, label="cumulative")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set(xlabel="principal component", ylabel="variance", ylim=(0, 1.05))
        axes.legend(frameon=False, loc="center right")
        return _svg(axes)


def modes(frequencies: Sequence[Number], moduli: Sequence[Number], sizes: Sequence[Number]) -> str:
    with _axes(1.5) as axes:
        x, y, size = (np.array(each, dtype=float) for each in (frequencies, moduli, sizes))
        size = np.nan_to_num(size)
        axes.axhline(1, color=_LIGHT, linewidth=0.8)
        axes.vlines(x, 0, y, color=_LIGHT, linewidth=1)
        area = 12 + 160 * size / (size.max() or 1)
        axes.scatter(x, y, area, color=_GREY, edgecolors="white", zorder=3)
        axes.set(xlim=_span([0, 0.5, *frequencies]), ylim=(0, 1.15 * max(1, *_finite(moduli), 0)))
        axes.set(xlabel="cycles per token", ylabel="kept per token")
        return _svg(axes)


def _thresholds(axes: Axes, bars: list[float], span: tuple[float, float], percent: bool) -> None:
    for bar in bars:
        axes.axvline(bar, color=_INK, linewidth=1, linestyle="--", zorder=1)
    if bars:
        words = " to ".join(f"{100 * bar:.3g}%" if percent else f"{bar:.3g}" for bar in bars)
        share = (np.mean(bars) - span[0]) / (span[1] - span[0])
        side = "left" if share < 0.25 else "right" if share > 0.75 else "center"
        axes.text(share, 1.02, f"threshold {words}", ha=side, va="bottom", transform=axes.transAxes)


def _estimate(axes: Axes, place: int, row: Row, span: tuple[float, float]) -> None:
    if row.estimate is None:
        if not row.null:
            axes.text(sum(span) / 2, place, "no estimate", ha="center", va="center", color=_GREY)
        return
    marker = _MARKERS[row.status]
    if row.interval:
        # An end that is not finite runs to the edge.
        ends = [edge if x is None else x for x, edge in zip(row.interval, span, strict=True)]
        line = ":" if None in row.interval else "-"
        axes.plot(ends, [place, place], line, color=marker["color"], linewidth=2)
    else:
        axes.plot([0, row.estimate], [place, place], color=_LIGHT, linewidth=0.8, zorder=0)
    axes.plot(row.estimate, place, zorder=3, **marker)


def _null(axes: Axes, place: int, draws: list[float], span: tuple[float, float]) -> None:
    if len(draws) > _MOST_DOTS:
        counts, edges = np.histogram(draws, _BINS, span)
        # One draw far out matters most, so no bin that holds any is too low to see.
        heights = np.where(counts, 0.1 + 0.7 * counts / counts.max(), 0)
        floor = place - 0.35
        axes.stairs(floor + heights, edges, baseline=floor, fill=True, color="#8d97a6")
    elif draws:
        axes.plot(draws, [place] * len(draws), "|", color=_GREY, markersize=11, markeredgewidth=2)


def _finite(numbers: Sequence[Number]) -> list[float]:
    return [float(each) for each in numbers if each is not None]


def _span(numbers: Sequence[Number]) -> tuple[float, float]:
    low, high = min(_finite(numbers)), max(_finite(numbers))
    margin = 0.06 * (high - low) or 1
    return low - margin, high + margin


def _short(text: str, longest: int) -> str:
    text = without_controls(" ".join(text.split()))
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


@contextmanager
def _styled() -> Iterator[None]:
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, in its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@contextmanager
def _axes(height: float, left: float = 0.7) -> Iterator[Axes]:
    with _styled():
        whole = height + _TOP + _BOTTOM
        place = (left / _WIDTH, _BOTTOM / whole, 0.96 - left / _WIDTH, height / whole)
        axes = Figure((_WIDTH, whole)).add_axes(place)
        axes.locator_params(nbins=5)
        yield axes


def _svg(axes: Axes) -> str:
    output, figure = io.StringIO(), axes.get_figure(root=True)
    assert figure is not None
    unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(output, format="svg", metadata=unsigned)
    return "<svg" + output.getvalue().partition("<svg")[2]
