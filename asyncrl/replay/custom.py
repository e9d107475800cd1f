"""A replay in which the user's class chooses what is sampled, from asyncrl's storage."""

from typing import Any

import numpy as np

from asyncrl import imports
from asyncrl.config.settings import ReplaySettings
from asyncrl.errors import RunError
from asyncrl.replay.buffers import UniformReplay
from asyncrl.replay.storage import Storage
from asyncrl.rl.trajectory import Named, Trajectory

_METHODS = ("add", "remove", "sample", "update")


class CustomReplay(UniformReplay):
    def __init__(
        self, storage: Storage, rng: np.random.Generator, capacity: int, settings: ReplaySettings
    ) -> None:
        super().__init__(storage, rng)
        self._name = name = settings.name
        self._custom = imports.instantiate(
            name, settings.kwargs, "replay.kwargs", _METHODS, capacity, rng
        )
        self._known = np.zeros(capacity, bool)

    def add(self, trajectory: Trajectory, lane: int = 0, ids: Any = 0) -> np.ndarray:
        slots = super().add(trajectory, lane, ids)
        self._remove(slots)
        added = slots[self.storage.starts[slots]]
        self._known[added] = True
        self._custom.add(added)
        return slots

    def adopt(self, saved: list[Named]) -> None:
        self._known[:] = self.storage.starts
        self._custom.add(self.storage.starts_by_age())

    def interrupt(self, lane: int) -> None:
        self._remove(self.storage.interrupt(lane))

    def sample(self, size: int, beta: float) -> tuple[np.ndarray, Any]:
        slots, weights = map(np.asarray, self._custom.sample(size, beta))
        fits = slots.shape == weights.shape == (size,) and slots.dtype.kind in "iu"
        if not (
            fits
            and slots.min() >= 0
            and slots.max() < len(self._known)
            and self._known[slots].all()
            and (np.isfinite(weights) & (weights >= 0)).all()
        ):
            raise RunError(
                f"{self._name}: sample() should give {size} slots that were added and not removed, "
                "and as many finite weights of 0 or more."
            )
        slots = slots.astype(np.int64)
        return slots, self.storage.read(slots, weights.astype(np.float32))

    def update_priorities(self, slots: np.ndarray, priorities: np.ndarray) -> None:
        self._custom.update(slots, priorities)

    def _remove(self, slots: np.ndarray) -> None:
        self._custom.remove(slots[self._known[slots]])
        self._known[slots] = False
