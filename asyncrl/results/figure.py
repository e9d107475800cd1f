"""Curves as a figure: a panel for each metric and environment."""

import math
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from asyncrl.results.confidence import LEVEL
from asyncrl.results.curves import Curve

_TITLES = {
    "step": "steps",
    "time": "seconds of training",
    "return_mean": "training return (last 100 episodes)",
    "eval/return_mean": "evaluation return",
    "steps_per_s": "steps a second",
}
# Okabe and Ito's, which readers with any colour vision can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("solid", "dashed", "dashdot")
_STYLE = {
    "text.parse_math": False,  # A name with dollar signs is text.
    "text.usetex": False,
    "pdf.fonttype": 42,  # Journals refuse type 3.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}
_PANEL_INCHES = (5.0, 3.6)
_MOST_COLUMNS = 3
_MOST_LABELS_INSIDE = 6


def draw(curves: list[Curve], x: str, title: str | None, path: Path, kind: str) -> None:
    panels = list(dict.fromkeys((curve.metric, curve.env) for curve in curves))
    labels = list(dict.fromkeys(curve.label for curve in curves))
    columns = 2 if len(panels) == 4 else min(len(panels), _MOST_COLUMNS)
    rows = math.ceil(len(panels) / columns)
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        size = (_PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * rows)
        figure = Figure(size, layout="constrained")
        for number, (metric, env) in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, number)
            axes.set(title=env, xlabel=_TITLES.get(x, x), ylabel=_TITLES.get(metric, metric))
            if x in ("step", "episodes", "updates"):
                axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            own = [curve for curve in curves if (curve.metric, curve.env) == (metric, env)]
            _fill(axes, own, labels)
        if title:
            figure.suptitle(_printable(title))
        figure.savefig(path, format=kind, dpi=150, bbox_inches="tight")


def _fill(axes: Axes, curves: list[Curve], labels: list[str]) -> None:
    """Where some of a group's runs are missing, the mean of the rest is dotted, with no band."""
    lines, names, bands = [], [], []
    for curve in curves:
        turn, index = divmod(labels.index(curve.label), len(_COLOURS))
        runs = int(curve.runs.max())
        is_whole, colour = curve.runs == runs, _COLOURS[index]
        whole = np.where(is_whole, curve.mean, np.nan)
        marker, dashes = "o" if is_whole.sum() == 1 else "", _DASHES[turn % len(_DASHES)]
        lines += axes.plot(curve.x, whole, color=colour, marker=marker, linestyle=dashes)
        axes.plot(curve.x, np.where(is_whole, np.nan, curve.mean), ":", color=colour, linewidth=1)
        names.append(_printable(curve.label) + (f" ({runs} runs)" if runs > 1 else ""))
        bands.append((curve.x, whole - curve.margin, whole + curve.margin, colour))
    # Two or three seeds can make a band far wider than all the curves.
    low, high = axes.get_ylim()
    for x, lower, upper, colour in bands:
        axes.fill_between(x, lower, upper, color=colour, alpha=0.18, linewidth=0)
    bottom, top = axes.get_ylim()
    axes.set_ylim(max(bottom, low - (high - low) / 4), min(top, high + (high - low) / 4))
    has_band = any(curve.runs.max() > 1 for curve in curves)
    is_crowded = len(lines) > _MOST_LABELS_INSIDE
    axes.legend(
        lines,
        names,
        title=f"mean and {LEVEL:.0%} interval" if has_band else None,
        fontsize="small",
        title_fontsize="x-small",
        loc="upper center" if is_crowded else "best",
        bbox_to_anchor=(0.5, -0.18) if is_crowded else None,
    ).set_in_layout(not is_crowded)


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()
