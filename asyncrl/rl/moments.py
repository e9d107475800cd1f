"""Running means and variances. The last axis of a `moments` array holds count, mean, variance.

Sums of squares would merge by plain addition, but they lose a small spread around a large mean.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

FEWEST_SCORES = 5
"""The number of scores that each side of a comparison needs."""
_ROUNDING = 1e-14
"""A deviation below this share of the mean is float64's own noise."""
_LEAST_DEVIATION = 1e-30
"""Its inverse still fits a float32."""
_NEARLY_ZERO = 1e-300


def moments_of(values: np.ndarray) -> np.ndarray:
    """The moments of [N, ...] values. A constant gets its exact value and a variance of 0."""
    moments = np.zeros((*values.shape[1:], 3))
    if count := len(values):
        offsets = np.subtract(values, values[0], dtype=np.float64)
        shift = offsets.sum(axis=0) / count
        offsets -= shift
        moments[..., 0], moments[..., 1] = count, values[0] + shift
        moments[..., 2] = np.einsum("i...,i...->...", offsets, offsets) / count
    return moments


def merged(one: Any, other: Any, stack: Any = np.stack) -> Any:
    """The moments of both samples together (Chan et al. 1979). For tensors, pass `tf.stack`."""
    count = one[..., 0] + other[..., 0]
    share, gap = other[..., 0] / (count + _NEARLY_ZERO), other[..., 1] - one[..., 1]
    variance = (1 - share) * (one[..., 2] + share * gap * gap) + share * other[..., 2]
    return stack([count, one[..., 1] + share * gap, variance], -1)


def is_clearly_better(scores: Collection[float], others: Collection[float]) -> bool:
    """Whether the mean of `scores` is higher by three standard errors, as in Welch's test."""
    if min(len(scores), len(others)) < FEWEST_SCORES:
        return False
    (n, mean, variance), (m, rival, spread) = (moments_of(np.array(x)) for x in (scores, others))
    return bool(mean - rival > 3 * np.sqrt(variance / (n - 1) + spread / (m - 1)))


def mean_and_factor(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What standardizes a value. The factor is 0 until two different values have been seen."""
    mean, deviation = moments[..., 1], np.sqrt(moments[..., 2])
    varies = deviation > np.maximum(_ROUNDING * np.abs(mean), _LEAST_DEVIATION)
    return mean, varies / np.maximum(deviation, _LEAST_DEVIATION)
