"""A graph of edges, and its faithfulness over size, as SVG."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import NullLocator, PercentFormatter

from pytest_ei.report.plots import _GREY, _INK, _LIGHT, _MARKERS, Number, Row, _axes, _svg

MOST_DRAWN = 200

_EDGE = re.compile(r"(.+)->(.+?)(?:<([qkv])>)?")
_NODE = re.compile(r"[am](\d+)(?:\.h(\d+))?")
# By the input of a head at which an edge ends: its name, colour, dashes and bend.
_LINES = {
    "q": ("queries", "#0b62a4", "--", 0.2),
    "k": ("keys", "#b8380f", ":", -0.2),
    "v": ("values", "#1b7a4b", "-", 0.08),
    None: ("an MLP or the logits", _GREY, "-", -0.08),
}
_ROW = 0.3  # inches


def graph(edges: Sequence[str], scores: Sequence[Number] | None) -> str:
    """The first edges, from the input at the bottom to the logits. Width follows the score."""
    links = [match.groups() for edge in edges[:MOST_DRAWN] if (match := _EDGE.fullmatch(edge))]
    nodes = sorted({node for link in links for node in link[:2]}, key=_order)
    rows = [list(row) for _, row in groupby(nodes, lambda node: _order(node)[:2])]
    # Rows are shifted in turn, or the edges of a column of MLPs would hide one another.
    places = {
        node: ((index + 0.5 + 0.3 * np.sin(2.4 * height)) / len(row), height)
        for height, row in enumerate(rows)
        for index, node in enumerate(row)
    }
    sizes = np.array([abs(each or 0) for each in (scores or [1] * len(edges))[: len(links)]])
    strengths = np.sqrt(sizes / (sizes.max() or 1)) if scores else sizes / 2
    with _axes(_ROW * (len(rows) + 1), 0.1) as axes:
        for (sender, receiver, letter), strength in zip(links, strengths, strict=True):
            _, colour, dashes, bend = _LINES[letter]
            line = FancyArrowPatch(
                places[sender],
                places[receiver],
                arrowstyle="-",
                connectionstyle=f"arc3,rad={bend}",
                color=colour,
                linestyle=dashes,
                linewidth=0.4 + 2 * strength,
                alpha=0.3 + 0.65 * strength,
                clip_on=False,
            )
            axes.add_artist(line)
        for node, (x, y) in places.items():
            size = min(6, 60 / len(rows[y]))
            shape = "round,pad=0.2" if "." in node else "square,pad=0.2"
            box = {"boxstyle": shape, "facecolor": "white", "edgecolor": _GREY, "linewidth": 0.6}
            axes.text(x, y, node, ha="center", va="center", fontsize=size, bbox=box)
        keys = [Line2D([], [], label=f"to {x[0]}", color=x[1], ls=x[2]) for x in _LINES.values()]
        axes.legend(
            handles=keys,
            ncols=4,
            frameon=False,
            fontsize=6.5,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
        )
        axes.set(xlim=(-0.03, 1.03), ylim=(-0.6, len(rows) - 0.4))
        axes.set_axis_off()
        return _svg(axes)


def _order(node: str) -> tuple[float, bool, int]:
    if not (match := _NODE.fullmatch(node)):
        return -1 if node == "input" else np.inf, False, 0
    return int(match[1]), match[2] is None, int(match[2] or 0)


def by_size(sizes: Sequence[int], rows: Sequence[Row], bar: Number) -> str:
    with _axes(1.5) as axes:
        shares = np.array([row.estimate for row in rows], dtype=float)
        ends = np.array([row.interval or (None, None) for row in rows], dtype=float)
        for level in (0, 1):
            axes.axhline(level, color=_LIGHT, linewidth=0.8)
        if bar is not None:
            axes.axhline(bar, color=_INK, linewidth=1, linestyle="--")
        axes.vlines(sizes, ends[:, 0], ends[:, 1], color=_GREY, linewidth=2)
        axes.plot(sizes, shares, linewidth=1, **_MARKERS[None])
        axes.set(xscale="log", xlabel="edges taken", ylabel="share kept")
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        return _svg(axes)
