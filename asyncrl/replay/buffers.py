"""Uniform and prioritized replay."""

import numpy as np

from asyncrl.replay.storage import TransitionStorage
from asyncrl.replay.sum_tree import SumTree
from asyncrl.rl.trajectory import Trajectory, Transitions

_LEAST_PRIORITY = 1e-6


class UniformReplay:
    def __init__(self, storage: TransitionStorage, rng: np.random.Generator) -> None:
        self._storage = storage
        self._rng = rng

    def add(self, trajectory: Trajectory) -> None:
        self._storage.add(trajectory)

    def sample(self, size: int, beta: float) -> tuple[np.ndarray, Transitions]:
        """Some slots, and the transitions in them. The replay must hold at least one."""
        slots = np.zeros(0, np.int64)
        while len(slots) < size:
            drawn = self._rng.integers(self._storage.filled, size=size)
            slots = np.concatenate([slots, drawn[self._storage.valid[drawn]]])[:size]
        return slots, self._storage.read(slots, np.ones(size, np.float32))

    def update_priorities(self, slots: np.ndarray, priorities: np.ndarray) -> None:
        """Priorities make no difference here."""


class PrioritizedReplay(UniformReplay):
    """Proportional prioritization (Schaul et al. 2016). A batch's largest weight is 1."""

    def __init__(
        self, storage: TransitionStorage, rng: np.random.Generator, capacity: int, alpha: float
    ) -> None:
        super().__init__(storage, rng)
        self._tree = SumTree(capacity)
        self._alpha = alpha
        self._highest = 1.0

    def add(self, trajectory: Trajectory) -> None:
        slots = self._storage.add(trajectory)
        self._tree.set(slots, self._highest**self._alpha * self._storage.valid[slots])

    def sample(self, size: int, beta: float) -> tuple[np.ndarray, Transitions]:
        strata = (np.arange(size) + self._rng.random(size)) / size
        slots = self._tree.find(strata * self._tree.total)
        shares = self._tree.get(slots)
        weights = (shares.min() / shares) ** beta
        return slots, self._storage.read(slots, weights.astype(np.float32))

    def update_priorities(self, slots: np.ndarray, priorities: np.ndarray) -> None:
        priorities = np.maximum(priorities.astype(np.float64), _LEAST_PRIORITY)
        self._highest = max(self._highest, float(priorities.max()))
        self._tree.set(slots, priorities**self._alpha)
