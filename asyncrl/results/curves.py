"""A group's mean curve, with its confidence band."""

from functools import cache
from typing import NamedTuple

import numpy as np

from asyncrl.results.grouping import Group
from asyncrl.runs.metrics import EVALUATION

MOST_POINTS = 500
LEVEL = 0.95


class Curve(NamedTuple):
    env: str
    label: str
    metric: str
    x: np.ndarray
    mean: np.ndarray
    margin: np.ndarray
    runs: np.ndarray
    """How many of the group's runs reach each point."""
    smooth: int
    """Over how many rows each run was averaged."""


def curves_of(groups: list[Group], metrics: list[str], smooth: int = 1) -> list[Curve]:
    """Each run is interpolated between its points, and never extrapolated."""
    curves = []
    for metric in metrics:
        rows = 1 if metric.startswith(EVALUATION) else smooth  # Evaluations are far apart.
        for env, label, logs in groups:
            runs = [_downsampled(x.series[metric], rows) for x in logs if metric in x.series]
            if not runs:
                continue
            grid = np.unique(np.concatenate([x for x, _ in runs]))
            if len(grid) > MOST_POINTS:
                ends = [x[end] for x, _ in runs for end in (0, -1)]
                grid = np.union1d(np.linspace(grid[0], grid[-1], MOST_POINTS), ends)
            values = np.array([np.interp(grid, x, y, np.nan, np.nan) for x, y in runs])
            reached = np.isfinite(values).any(axis=0)
            band = mean_and_margin(values[:, reached])
            curves.append(Curve(env, label, metric, grid[reached], *band, rows))
    return curves


def _downsampled(points: np.ndarray, smooth: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort by x, smooth, and average the points that are too close to tell apart."""
    x, y = points[np.argsort(points[:, 0], kind="stable")].T
    if smooth > 1:
        sums, rows = np.concatenate([[0], np.cumsum(y)]), np.arange(len(y))
        # The window shrinks near the ends, where a one-sided window would be biased.
        radius = np.minimum(rows, rows[::-1]).clip(max=smooth // 2)
        y = (sums[rows + radius + 1] - sums[rows - radius]) / (2 * radius + 1)
    distinct, bins = np.unique(x, return_inverse=True)
    if len(distinct) <= MOST_POINTS:
        return distinct, np.bincount(bins, y) / np.bincount(bins)
    bins = np.unique(np.round((x - x[0]) / (x[-1] - x[0]) * MOST_POINTS), return_inverse=True)[1]
    return np.bincount(bins, x) / np.bincount(bins), np.bincount(bins, y) / np.bincount(bins)


def mean_and_margin(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Over the first axis, without NaNs: the mean, half its t-interval's width, and the count.

    The margin of a single value is NaN.
    """
    counts = np.isfinite(values).sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = np.nansum(values, axis=0) / counts
        errors = np.sqrt(np.nansum((values - means) ** 2, axis=0) / (counts - 1) / counts)
    return means, np.vectorize(_t_quantile, [float])(counts - 1) * errors, counts


@cache
def _t_quantile(freedom: int) -> float:
    """With t = √n tan θ for n degrees of freedom, the density of θ goes as cos(θ) ** (n - 1)."""
    if freedom < 1:
        return np.nan
    angles = np.linspace(0, np.pi / 2, 20_001)
    masses = np.cumsum([0, *np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1)])
    return float(np.sqrt(freedom) * np.tan(np.interp(LEVEL * masses[-1], masses, angles)))
