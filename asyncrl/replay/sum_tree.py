"""Weighted sampling among many items, a whole batch at a time."""

import numpy as np

_BRANCHES = 32
"""Wide and shallow, since each level costs several NumPy calls whatever its width."""


class SumTree:
    """Non-negative weights laid end to end on a line."""

    def __init__(self, capacity: int) -> None:
        self._levels: list[np.ndarray] = []  # Leaves first; each is [parents, _BRANCHES].
        while not self._levels or capacity > 1:
            capacity = -(-capacity // _BRANCHES)
            self._levels.append(np.zeros((capacity, _BRANCHES)))

    @property
    def total(self) -> float:
        return float(self._levels[-1].sum())

    def get(self, items: np.ndarray) -> np.ndarray:
        return self._levels[0].ravel()[items]

    def set(self, items: np.ndarray, weights: np.ndarray | float) -> None:
        # Parents are summed afresh rather than adjusted, so rounding errors never pile up.
        for level in self._levels:
            level.ravel()[items] = weights
            items = items // _BRANCHES
            weights = level[items].sum(axis=1)

    def find(self, positions: np.ndarray) -> np.ndarray:
        """The item that covers each position in [0, total]. It never has a weight of 0."""
        items = np.zeros(len(positions), np.int64)
        rows = np.arange(len(positions))
        for level in reversed(self._levels):
            children = level[items]
            ends = children.cumsum(axis=1)
            positions = np.minimum(positions, np.nextafter(ends[:, -1], 0))
            child = (ends > positions[:, None]).argmax(axis=1)
            positions = np.maximum(positions - ends[rows, child] + children[rows, child], 0)
            items = items * _BRANCHES + child
        return items
