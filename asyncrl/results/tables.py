"""Tables as CSV files."""

import csv
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from asyncrl.results.curves import Curve


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        csv.writer(file).writerows([_cell(value) for value in row] for row in rows)


def write_curves(curves: list[Curve], x: str, path: Path) -> None:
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
