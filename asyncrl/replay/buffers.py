"""Uniform and prioritized replay, of whatever a storage gives."""

from typing import Any

import numpy as np

from asyncrl.replay.storage import Storage, TransitionStorage
from asyncrl.replay.sum_tree import SumTree
from asyncrl.rl.trajectory import Trajectory

_LEAST_PRIORITY = 1e-6


class UniformReplay:
    def __init__(self, storage: Storage, rng: np.random.Generator) -> None:
        self._storage = storage
        self._rng = rng

    @property
    def held(self) -> int:
        return self._storage.held

    @property
    def is_uniform_over_transitions(self) -> bool:
        """Then the parts of one large sample are as good as several small ones."""
        return type(self) is UniformReplay and isinstance(self._storage, TransitionStorage)

    def add(self, trajectory: Trajectory, lane: int = 0) -> np.ndarray:
        """Returns the [T * B] slots that it went into."""
        return self._storage.add(trajectory, lane)

    def can_sample(self, slots: np.ndarray) -> bool:
        """Whether a batch may start at any of these."""
        return bool(self._storage.starts[slots].any())

    def interrupt(self, lane: int) -> None:
        self._storage.interrupt(lane)

    def sample(self, size: int, beta: float) -> tuple[np.ndarray, Any]:
        """Some slots, and the batch in them. The replay must hold something."""
        slots, draws = np.zeros(0, np.int64), size
        while len(slots) < size:
            drawn = self._rng.integers(self._storage.filled, size=(draws := 2 * draws))
            slots = np.concatenate([slots, drawn[self._storage.starts[drawn]]])[:size]
        return slots, self._storage.read(slots, np.ones(size, np.float32))

    def update_priorities(self, slots: np.ndarray, priorities: np.ndarray) -> None:
        """Priorities make no difference here."""


class PrioritizedReplay(UniformReplay):
    """Proportional prioritization (Schaul et al. 2016). A batch's largest weight is 1."""

    def __init__(
        self, storage: Storage, rng: np.random.Generator, capacity: int, alpha: float
    ) -> None:
        super().__init__(storage, rng)
        self._tree = SumTree(capacity)
        self._alpha = alpha
        self._highest = 1.0

    def add(self, trajectory: Trajectory, lane: int = 0) -> np.ndarray:
        slots = super().add(trajectory, lane)
        self._tree.set(slots, self._highest**self._alpha * self._storage.starts[slots])
        return slots

    def interrupt(self, lane: int) -> None:
        self._tree.set(self._storage.interrupt(lane), 0.0)

    def sample(self, size: int, beta: float) -> tuple[np.ndarray, Any]:
        strata = (np.arange(size) + self._rng.random(size)) / size
        slots = self._tree.find(strata * self._tree.total)
        shares = self._tree.get(slots)
        weights = (shares.min() / shares) ** beta
        return slots, self._storage.read(slots, weights.astype(np.float32))

    def update_priorities(self, slots: np.ndarray, priorities: np.ndarray) -> None:
        priorities = np.maximum(priorities.astype(np.float64), _LEAST_PRIORITY)
        self._highest = max(self._highest, float(priorities.max()))
        self._tree.set(slots, priorities**self._alpha * self._storage.starts[slots])
