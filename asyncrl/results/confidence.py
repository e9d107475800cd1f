"""How far the mean of a few seeds may be from that of all."""

from functools import cache

import numpy as np

LEVEL = 0.95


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
