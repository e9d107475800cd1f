"""Uniform and prioritized replay, of whatever a storage gives."""

from typing import Any

import numpy as np

from asyncrl.replay.storage import Storage, TransitionStorage
from asyncrl.rl.trajectory import Named, Trajectory

_LEAST_PRIORITY = 1e-6
_SLOTS_AT_ONCE = 10_000
_BRANCHES = 32
"""Wide and shallow, since each level costs several NumPy calls whatever its width."""


class UniformReplay:
    def __init__(self, storage: Storage, rng: np.random.Generator) -> None:
        self.storage = storage
        self._rng = rng

    @property
    def held(self) -> int:
        return self.storage.held

    @property
    def is_uniform_over_transitions(self) -> bool:
        """Whether one large sample may be split into several small batches."""
        return type(self) is UniformReplay and isinstance(self.storage, TransitionStorage)

    def add(self, trajectory: Trajectory, lane: int = 0, ids: Any = 0) -> np.ndarray:
        """Returns the [T * B] slots that the trajectory was written to."""
        return self.storage.add(trajectory, lane, ids)

    def can_sample(self, slots: np.ndarray) -> bool:
        """Whether a batch may start at any of these."""
        return bool(self.storage.starts[slots].any())

    def interrupt(self, lane: int) -> None:
        self.storage.interrupt(lane)

    def sample(self, size: int, beta: float) -> tuple[np.ndarray, Any]:
        """Some slots, and the batch in them. The replay must hold something."""
        slots, draws = np.zeros(0, np.int64), size
        while len(slots) < size:
            drawn = self._rng.integers(self.storage.filled, size=(draws := 2 * draws))
            slots = np.concatenate([slots, drawn[self.storage.starts[drawn]]])[:size]
        return slots, self.storage.read(slots, np.ones(size, np.float32))

    def update_priorities(self, slots: np.ndarray, priorities: np.ndarray) -> None:
        """Priorities make no difference here."""

    def priorities(self) -> Named:
        """Any that should be saved, under `values`, with the `ids` of their steps."""
        return {}

    def adopt(self, saved: list[Named]) -> None:
        """The storage has been refilled. These `priorities` may cover some of its steps."""


class PrioritizedReplay(UniformReplay):
    """Proportional prioritization (Schaul et al. 2016). A batch's largest weight is 1."""

    def __init__(
        self, storage: Storage, rng: np.random.Generator, capacity: int, alpha: float
    ) -> None:
        super().__init__(storage, rng)
        self._tree = SumTree(capacity)
        self._alpha = alpha
        self._highest = 1.0

    def add(self, trajectory: Trajectory, lane: int = 0, ids: Any = 0) -> np.ndarray:
        slots = super().add(trajectory, lane, ids)
        self._tree.set(slots, self._highest**self._alpha * self.storage.starts[slots])
        return slots

    def interrupt(self, lane: int) -> None:
        self._tree.set(self.storage.interrupt(lane), 0.0)

    def sample(self, size: int, beta: float) -> tuple[np.ndarray, Any]:
        strata = (np.arange(size) + self._rng.random(size)) / size
        slots = self._tree.find(strata * self._tree.total)
        shares = self._tree.get(slots)
        weights = (shares.min() / shares) ** beta
        return slots, self.storage.read(slots, weights.astype(np.float32))

    def update_priorities(self, slots: np.ndarray, priorities: np.ndarray) -> None:
        priorities = np.maximum(priorities.astype(np.float64), _LEAST_PRIORITY)
        self._highest = max(self._highest, float(priorities.max()))
        self._tree.set(slots, priorities**self._alpha * self.storage.starts[slots])

    def priorities(self) -> Named:
        if not (self.held and self._alpha):
            return {}
        slots = self.storage.starts.nonzero()[0]
        values = self._tree.get(slots) ** (1 / self._alpha)
        return {"ids": self.storage.ids[slots], "values": values.astype(np.float32)}

    def adopt(self, saved: list[Named]) -> None:
        """A later priority replaces an earlier one. A step without any counts as a new one."""
        slots = self.storage.starts.nonzero()[0]
        values = np.full(len(slots), np.nan)
        for known in saved:
            _, ours, theirs = np.intersect1d(
                self.storage.ids[slots], known["ids"], return_indices=True
            )
            values[ours] = known["values"][theirs]
        is_known = np.isfinite(values)
        values[~is_known] = values[is_known].max(initial=self._highest)
        for start in range(0, len(slots), _SLOTS_AT_ONCE):
            self.update_priorities(*(x[start : start + _SLOTS_AT_ONCE] for x in (slots, values)))


class SumTree:
    """Non-negative weights laid end to end on a line, for sampling a whole batch at a time."""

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
