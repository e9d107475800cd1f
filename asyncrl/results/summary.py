"""A sweep's table: for each setting, how its seeds' runs ended."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from asyncrl.config.grid import SEED, Point, spelt
from asyncrl.results.curves import mean_and_margin
from asyncrl.results.pictures import SCORES
from asyncrl.runs.directory import METRICS
from asyncrl.runs.metrics import last_values

_COSTS = ("step", "time")


def summarize(folder: Path, points: list[Point], finished: list[str]) -> list[dict[str, Any]]:
    """A row for each setting, with the mean last values of its finished runs and their margins."""
    groups = defaultdict(list)
    for point in points:
        setting = tuple((key, spelt(x)) for key, x in point.values.items() if key != SEED)
        groups[setting].append(point.name)
    rows = []
    for setting, names in groups.items():
        lasts = [last_values(folder / name / METRICS) for name in names if name in finished]
        row: dict[str, Any] = {**dict(setting), "finished": len(lasts), "runs": len(names)}
        for metric in (*_COSTS, *SCORES):
            mean, margin, _ = mean_and_margin(np.array([x.get(metric) for x in lasts], float))
            row[metric] = float(mean)
            if metric in SCORES:
                row[f"{metric}_margin"] = float(margin)
        rows.append(row)
    return rows
