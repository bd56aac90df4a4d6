"""A monitor's scores and its ROC curve, as SVG."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import PercentFormatter

from pytest_ei.report.plots import _GREY, _INK, _LIGHT, _MARKERS, _axes, _svg

if TYPE_CHECKING:
    from pytest_ei.record.checks import Monitored

_BLUE = _MARKERS["pass"]["color"]


def scores(found: Monitored) -> str:
    seen = found["scores"]
    sides = (
        (seen.get("negatives"), {"label": "negatives", "color": _LIGHT, "fill": True}),
        (seen.get("positives"), {"label": "positives", "color": _BLUE, "linewidth": 1.5}),
    )
    with _axes(1.3) as axes:
        for shares, look in sides:
            if shares:
                axes.stairs(shares, np.linspace(*seen["range"], len(shares) + 1), **look)
        axes.axvline(found["threshold"], color=_INK, linewidth=1, linestyle="--", label="threshold")
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set(xlabel=f"score ({found['pool']})", ylabel="share of the class")
        axes.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 0.96), ncols=3)
        return _svg(axes)


def roc(found: Monitored) -> str:
    recall, false_alarms = found["recall"], found["false_alarms"]
    with _axes(1.7) as axes:
        axes.fill_between([0, false_alarms["bar"]], recall["bar"], 1, color="#dce9f4")
        axes.plot(*np.array(found["roc"], dtype=float).T, color=_BLUE, label="monitor", zorder=3)
        for (name, lead), line in zip(found["baselines"].items(), ("--", ":"), strict=False):
            curve = np.array(lead["roc"], dtype=float).T
            axes.plot(*curve, line, color=_GREY, label=f"{name} alone", zorder=4)
        point = np.array([false_alarms["estimate"], recall["estimate"]], dtype=float)
        axes.plot(*point, "o", color=_INK, zorder=5, clip_on=False)
        # Low rates matter most, and a logarithm would have no place for zero.
        axes.set_xscale("function", functions=(_root, np.square))
        axes.set_xticks([0, 0.01, 0.05, 0.2, 0.5, 1])
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set(xlim=(0, 1), ylim=(0, 1.04), xlabel="false alarms", ylabel="recall")
        axes.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 0.96), ncols=3)
        return _svg(axes)


def _root(rates: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(rates, 0))
