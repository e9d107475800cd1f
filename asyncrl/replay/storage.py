"""The most recent steps of B environments, read back as n-step transitions."""

import numpy as np

from asyncrl.replay.frames import PlainRing, StackRing
from asyncrl.rl.n_step import n_step_returns
from asyncrl.rl.trajectory import Named, Trajectory, Transitions, cuts


class TransitionStorage:
    """A ring of `rows` × B slots, numbered row by row. Trajectories must follow one another."""

    def __init__(self, rows: int, n_step: int, gamma: float, frame_stack: int = 1) -> None:
        self._rows = rows
        self._offsets = np.arange(n_step)[:, None]
        self._gamma = gamma
        self._ring_type = StackRing if frame_stack > 1 else PlainRing
        self._time = 0
        self._width = 0
        self._final_observations: dict[int, Named] = {}

    @property
    def filled(self) -> int:
        """How many slots have been written. Only those that are `valid` hold a transition."""
        return min(self._time, self._rows) * self._width

    def _allocate(self, example: Trajectory) -> None:
        self._width = example.rewards.shape[1]
        size = self._rows * self._width
        # One more row holds the observation after the newest step.
        self._observations = {
            name: self._ring_type(self._rows + 1, x[0]) for name, x in example.observations.items()
        }
        self._actions = np.zeros((size, *example.actions.shape[2:]), example.actions.dtype)
        self._rewards = np.zeros(size, np.float32)
        self._terminated = np.zeros(size, bool)
        self._truncated = np.zeros(size, bool)
        self.valid = np.zeros(size, bool)

    def add(self, trajectory: Trajectory) -> np.ndarray:
        """Store a trajectory of at most `rows` steps over the oldest, and return its slots."""
        if self._time == 0:
            self._allocate(trajectory)
        length, width = trajectory.rewards.shape
        slots = (self._time * width + np.arange(length * width)) % len(self._rewards)
        for slot in slots[self._truncated[slots]].tolist():
            del self._final_observations[slot]
        self._actions[slots] = trajectory.actions.reshape(-1, *self._actions.shape[1:])
        self._rewards[slots] = trajectory.rewards.ravel()
        self._terminated[slots] = trajectory.terminated.ravel()
        self._truncated[slots] = trajectory.truncated.ravel()
        self.valid[slots] = trajectory.valid.ravel()

        after_cut = trajectory.cut_observations
        for k, slot in enumerate(slots[cuts(trajectory.truncated).ravel()].tolist()):
            if self._truncated[slot]:
                self._final_observations[slot] = {key: x[k].copy() for key, x in after_cut.items()}
        for name, ring in self._observations.items():
            ring.write(self._time, trajectory.observations[name])
            ring.write(self._time + length, after_cut[name][None, -width:])
        self._time += length
        return slots

    def read(self, slots: np.ndarray, weights: np.ndarray) -> Transitions:
        """The transitions that start at these slots. None looks past the newest step."""
        newest = self._time - 1
        rows, envs = np.divmod(slots, self._width)
        times = newest - (newest - rows) % self._rows
        windows = (slots + self._offsets * self._width) % len(self._rewards)
        cut = self._truncated[windows] | (times + self._offsets >= newest)
        result = n_step_returns(self._rewards[windows], self._terminated[windows], cut, self._gamma)

        rings = self._observations.items()
        following = {name: ring.read(times + result.lengths, envs) for name, ring in rings}
        last_slots = windows[result.lengths - 1, np.arange(len(slots))]
        for row in self._truncated[last_slots].nonzero()[0].tolist():
            for name, final in self._final_observations[last_slots[row]].items():
                following[name][row] = final
        return Transitions(
            observations={name: ring.read(times, envs) for name, ring in rings},
            actions=self._actions[slots],
            returns=result.returns,
            discounts=result.discounts,
            next_observations=following,
            weights=weights,
        )
