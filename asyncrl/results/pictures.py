"""From runs to a picture or a table of their curves."""

import csv
import logging
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from asyncrl.errors import InputError, did_you_mean
from asyncrl.results.curves import Curve, curves_of
from asyncrl.results.grouping import group_runs
from asyncrl.results.reading import Log, read_log
from asyncrl.runs.atomic import replacing
from asyncrl.runs.directory import CONFIG, CURVE

SCORES = ["return_mean", "eval/return_mean"]
"""The metrics that are drawn by default, if a run has them."""
_KINDS = ("png", "svg", "pdf", "csv")


def kind_of(path: Path) -> str:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _KINDS:
        raise InputError(f"{path} should end in .png, .svg, .pdf or .csv.")
    return kind


def write(curves: list[Curve], x: str, title: str | None, path: Path) -> None:
    """Write the curves in the format of the path's suffix. It may raise `OSError`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, warnings.catch_warnings():
        if kind_of(path) == "csv":
            return _write_curves(curves, x, partial)
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        logging.getLogger("matplotlib").setLevel(logging.ERROR)  # Hides notes on its font cache.
        from asyncrl.results.figure import draw  # Late, because matplotlib imports slowly.

        return draw(curves, x, title, partial, kind_of(path))


def check_metrics(logs: list[Log], names: Sequence[str]) -> None:
    known = sorted(set().union(*(log.known for log in logs)))
    if not known:
        raise InputError("no run has written a row of metrics yet.")
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or f" The metrics are: {', '.join(known)}."
            raise InputError(f"no run has the metric {name!r}.{hint}")


def draw_scores(runs: list[Path], folder: Path, warn: Callable[[str], None]) -> None:
    """Draw the scores into a run's or a sweep's directory. An error only gives a warning."""
    try:
        logs = [read_log(run, "step", SCORES) for run in runs if (run / CONFIG).exists()]
        if curves := curves_of(group_runs(logs), SCORES):
            write(curves, "step", None, folder / CURVE)
    except Exception as error:
        warn(f"cannot draw {folder / CURVE}: {getattr(error, 'strerror', None) or error}")


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        csv.writer(file).writerows([_cell(value) for value in row] for row in rows)


def _write_curves(curves: list[Curve], x: str, path: Path) -> None:
    rows: list[Sequence[Any]] = [("env", "group", "metric", x, "mean", "low", "high", "runs")]
    for env, label, metric, xs, mean, margin, runs, _ in curves:
        columns = (column.tolist() for column in (xs, mean, mean - margin, mean + margin, runs))
        rows += [(env, label, metric, *point) for point in zip(*columns, strict=True)]
    write_csv(path, rows)


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that begins as a formula does."""
    if isinstance(value, float):
        return f"{value:.12g}" if math.isfinite(value) else ""
    return f"'{value}" if isinstance(value, str) and value[:1] in tuple("=+-@") else value
