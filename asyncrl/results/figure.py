"""Curves as a figure: a panel for each metric and environment."""

import math
import textwrap
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from asyncrl.results.curves import LEVEL, Curve

_TITLES = {
    "step": "steps",
    "time": "seconds of training",
    "return_mean": "training return (last 100 episodes)",
    "eval/return_mean": "evaluation return",
    "steps_per_s": "steps a second",
}
# The palette of Okabe and Ito, which readers with any colour vision can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("solid", "dashed", "dashdot")
_STYLE: Any = {
    "text.parse_math": False,  # A name with dollar signs is text.
    "text.usetex": False,
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.fontsize": "small",
    "legend.title_fontsize": "x-small",
}
_PANEL_INCHES = (5.0, 3.6)
_MOST_COLUMNS = 3
_MOST_LABELS_INSIDE, _LONGEST_LABEL_INSIDE, _LINE_WIDTH = 5, 30, 60


def draw(curves: list[Curve], x: str, title: str | None, path: Path, kind: str) -> None:
    panels = list(dict.fromkeys((curve.metric, curve.env) for curve in curves))
    labels = list(dict.fromkeys(curve.label for curve in curves))
    styles = {label: _style(number) for number, label in enumerate(labels)}
    fits = len(labels) <= _MOST_LABELS_INSIDE and max(map(len, labels)) <= _LONGEST_LABEL_INSIDE
    columns = 2 if len(panels) == 4 else min(len(panels), _MOST_COLUMNS)
    rows = math.ceil(len(panels) / columns)
    with matplotlib.rc_context(_STYLE):
        size = (_PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * rows)
        figure = Figure(size, layout="constrained")
        for number, (metric, env) in enumerate(panels, 1):
            shown = [curve for curve in curves if (curve.metric, curve.env) == (metric, env)]
            smoothed = f"\nsmoothed over {shown[0].smooth} rows" if shown[0].smooth > 1 else ""
            axes = figure.add_subplot(rows, columns, number)
            axes.set(title=_wrapped(env), xlabel=_TITLES.get(x, x))
            axes.set(ylabel=_TITLES.get(metric, metric) + smoothed)
            if x in ("step", "episodes", "updates"):
                axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            _plot_curves(axes, shown, styles)
            if fits:
                axes.legend(**_legend(shown, styles))
        if not fits:
            below = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": columns}
            figure.legend(**below, **_legend(curves, styles))
        if title:
            figure.suptitle(_wrapped(title))
        figure.savefig(path, format=kind, dpi=150, bbox_inches="tight")


def _style(number: int) -> dict[str, Any]:
    cycle, colour = divmod(number, len(_COLOURS))
    return {"color": _COLOURS[colour], "linestyle": _DASHES[cycle % len(_DASHES)]}


def _plot_curves(axes: Axes, curves: list[Curve], styles: dict[str, dict[str, Any]]) -> None:
    """Where some of a group's runs are missing, the rest's mean is dotted and their band paler."""
    solids = [np.where(curve.runs == curve.runs.max(), curve.mean, np.nan) for curve in curves]
    for curve, solid in zip(curves, solids, strict=True):
        style = styles[curve.label]
        axes.plot(curve.x, curve.mean, ":", color=style["color"], linewidth=1)
        axes.plot(curve.x, solid, **style)
        if np.isfinite(solid).sum() == 1:
            axes.errorbar(curve.x, solid, curve.margin, fmt="o", color=style["color"])
    low, high = axes.get_ylim()
    for curve, solid in zip(curves, solids, strict=True):
        paint = {"color": styles[curve.label]["color"], "alpha": 0.1, "linewidth": 0}
        for mean in (curve.mean, solid):
            axes.fill_between(curve.x, mean - curve.margin, mean + curve.margin, **paint)
    # Two or three seeds can make a band far wider than all the curves.
    bottom, top = axes.get_ylim()
    axes.set_ylim(max(bottom, low - (high - low) / 4), min(top, high + (high - low) / 4))


def _legend(curves: list[Curve], styles: dict[str, dict[str, Any]]) -> dict[str, Any]:
    names = {}
    for label in dict.fromkeys(curve.label for curve in curves):
        counts = [int(curve.runs.max()) for curve in curves if curve.label == label]
        runs = " to ".join(map(str, sorted({min(counts), max(counts)})))
        names[label] = _wrapped(label if runs == "1" else f"{label} ({runs} runs)")
    has_band = any(curve.runs.max() > 1 for curve in curves)
    return {
        "handles": [Line2D([], [], **styles[label]) for label in names],
        "labels": list(names.values()),
        "title": f"mean and {LEVEL:.0%} interval; dotted: fewer runs" if has_band else None,
    }


def _wrapped(text: str) -> str:
    return textwrap.fill(text.encode(errors="replace").decode(), _LINE_WIDTH, max_lines=6)
