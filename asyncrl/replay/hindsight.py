"""Replaying a step with its real goal, or with one that the actor has chosen in hindsight."""

import numpy as np

from asyncrl.replay.storage import TransitionStorage
from asyncrl.rl.trajectory import REWARDS, TERMINATED, Transitions


def with_goals(seen: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """An array of the shape of `seen`. In a stack of frames, every frame has its row's goal."""
    return np.broadcast_to(goals[:, None] if seen.ndim > goals.ndim else goals, seen.shape)


class HindsightStorage(TransitionStorage):
    """Gives single steps. The real goal is as likely as each of the others."""

    def __init__(
        self, rows: int, gamma: float, frame_stack: int, lanes: int, rng: np.random.Generator
    ) -> None:
        super().__init__(rows, 1, gamma, frame_stack, lanes)
        self._rng = rng

    def read(self, slots: np.ndarray, weights: np.ndarray) -> Transitions:
        batch, stored = super().read(slots, weights), self._nested["hindsight"]
        numbers = self._rng.integers(-1, stored[REWARDS].shape[1], len(slots))
        rows = (numbers >= 0).nonzero()[0]
        chosen = {name: x[slots[rows], numbers[rows]] for name, x in stored.items()}
        batch.returns[rows] = chosen.pop(REWARDS)
        batch.discounts[rows] = self._gamma * ~chosen.pop(TERMINATED)
        for seen in (batch.observations, batch.next_observations):
            for name, goals in chosen.items():
                seen[name][rows] = with_goals(seen[name][rows], goals)
        return batch
