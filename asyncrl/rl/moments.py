"""Running means and deviations as plain sums, so that merging the workers' is adding them."""

import numpy as np

_LEAST_VARIANCE = 1e-8


def sums_of(values: np.ndarray) -> np.ndarray:
    """The count, the sum and the sum of squares of [N, ...] values, as [3, ...]."""
    values = values.astype(np.float64)
    total = values.sum(axis=0)
    return np.stack([np.full_like(total, len(values)), total, np.square(values).sum(axis=0)])


def mean_and_std(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """0 and 1 while there are no values."""
    count, total, squares = sums
    mean, mean_square = total / np.maximum(count, 1), squares / np.maximum(count, 1)
    variance = np.maximum(mean_square - np.square(mean), 0) + _LEAST_VARIANCE
    return mean, np.where(count > 0, np.sqrt(variance), 1.0)
