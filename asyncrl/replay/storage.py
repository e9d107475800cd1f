"""The most recent steps of many environments, read back as transitions or as sequences."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from asyncrl.replay.rings import PlainRing, StackRing
from asyncrl.rl.n_step import n_step_returns
from asyncrl.rl.trajectory import Named, Trajectory, Transitions, bootstrap_rows

_COLUMNS = ("actions", "rewards", "terminated", "truncated", "valid", "restarts")


class Storage(ABC):
    """A ring of `rows` steps for each environment, in slots that are numbered row by row.

    The B environments of one actor are a lane, and each lane goes round at its own pace.
    """

    def __init__(self, rows: int, frame_stack: int = 1, lanes: int = 1) -> None:
        self.rows = rows
        self._frame_stack = frame_stack
        self.times = np.zeros(lanes, np.int64)
        """How many rows each lane has gone through."""
        self._is_open = [False] * lanes
        self._width = 0
        self._final_observations: dict[int, Named] = {}

    @property
    def filled(self) -> int:
        """No slot from this one on has been written."""
        return min(int(self.times.max()), self.rows) * self._width

    @property
    def held(self) -> int:
        """How many slots have been written."""
        return int(self.times.clip(max=self.rows).sum()) * self._width // len(self.times)

    def starts_by_age(self) -> np.ndarray:
        """The slots that may be sampled, oldest first."""
        slots = self.starts.nonzero()[0]
        rows, envs = np.divmod(slots, self._width)
        return slots[
            ((rows - self.times[envs // self._lane_width]) % self.rows).argsort(kind="stable")
        ]

    @abstractmethod
    def read(self, slots: np.ndarray, weights: np.ndarray) -> Any:
        """The batch that starts at these slots, each of which must be one of the `starts`."""

    @abstractmethod
    def _starts_in(self, trajectory: Trajectory) -> np.ndarray: ...

    def add(self, trajectory: Trajectory, lane: int = 0, ids: Any = 0) -> np.ndarray:
        """Store a trajectory of at most `rows` steps over the oldest, and return its slots."""
        if not self._width:
            self._allocate(trajectory)
        time, length = int(self.times[lane]), len(trajectory.rewards)
        envs = slice(lane * self._lane_width, (lane + 1) * self._lane_width)
        if self._is_open[lane]:
            self._is_last[self._slots(lane, time - 1, 1)] = False
        slots = self._vacate(lane, length)
        for field, columns in (*self._nested.items(), ("", self._columns)):
            given = getattr(trajectory, field) if field else trajectory._asdict()
            for name, column in columns.items():
                column[slots] = given[name].reshape(-1, *column.shape[1:])
        self.starts[slots], self.ids[slots] = self._starts_in(trajectory).ravel(), ids
        self._is_last[slots[-self._lane_width :]] = True

        bootstraps = trajectory.bootstrap_observations
        for k, slot in enumerate(slots[bootstrap_rows(trajectory.truncated).ravel()].tolist()):
            if self._truncated[slot]:
                self._final_observations[slot] = {key: x[k].copy() for key, x in bootstraps.items()}
        for name, ring in self._observations.items():
            if not self._is_open[lane]:
                ring.begin(time, envs, trajectory.observations[name][0])
            ring.write(time, envs, trajectory.observations[name])
            ring.write(time + length, envs, bootstraps[name][None, -self._lane_width :])
        self._is_open[lane] = True
        return slots

    def interrupt(self, lane: int) -> np.ndarray:
        """The lane's next trajectory will not follow its last. Returns the slots left empty.

        They make room for the last trajectory's final observation and the next one's older frames.
        """
        if not self._is_open[lane]:
            return np.zeros(0, np.int64)
        self._is_open[lane] = False
        return np.concatenate([self._vacate(lane, 1) for _ in range(self._frame_stack)])

    def regroup(self, lanes: int) -> None:
        """Divide the columns into another number of lanes, which are all interrupted.

        Once something is stored, each new lane has to be made of whole old ones.
        """
        if self._width:
            for lane in range(len(self.times)):
                self.interrupt(lane)
            latest = self.times.reshape(lanes, -1).max(axis=1).repeat(len(self.times) // lanes)
            for lane, gap in enumerate((latest - self.times).tolist()):
                self.times[lane] += max(0, gap - self.rows)
                self._vacate(lane, min(gap, self.rows))
            self._lane_width = self._width // lanes
        self.times = np.resize(self.times[:: max(1, len(self.times) // lanes)], lanes)
        self._is_open = [False] * lanes

    def _allocate(self, example: Trajectory) -> None:
        self._lane_width = example.rewards.shape[1]
        self._width = self._lane_width * len(self.times)
        self._size = size = self.rows * self._width
        ring = StackRing if self._frame_stack > 1 else PlainRing
        # One more row holds the observation after the newest step.
        self._observations = {
            name: ring(self.rows + 1, self._width, x[0, 0])
            for name, x in example.observations.items()
        }

        def columns(arrays: Named) -> Named:
            return {name: np.zeros((size, *x.shape[2:]), x.dtype) for name, x in arrays.items()}

        self._columns = columns({name: getattr(example, name) for name in _COLUMNS})
        self._nested = {name: columns(getattr(example, name)) for name in ("policy", "hindsight")}
        self._actions, self._rewards, self._terminated, self._truncated, self._valid, _ = (
            self._columns.values()
        )
        self._is_last = np.zeros(size, bool)
        self.starts = np.zeros(size, bool)
        """The slots that may be sampled."""
        self.ids = np.zeros(size, np.uint64)
        """For each slot, a number that its step keeps in a saved replay."""

    def _slots(self, lane: int, time: int, length: int) -> np.ndarray:
        rows = np.arange(time, time + length)[:, None] % self.rows
        return (rows * self._width + lane * self._lane_width + np.arange(self._lane_width)).ravel()

    def _vacate(self, lane: int, length: int) -> np.ndarray:
        slots = self._slots(lane, int(self.times[lane]), length)
        self.times[lane] += length
        for slot in slots[self._truncated[slots]].tolist():
            del self._final_observations[slot]
        self._truncated[slots] = self._is_last[slots] = self.starts[slots] = False
        return slots

    def _windows(self, slots: np.ndarray, length: int) -> np.ndarray:
        """[length, N]: each slot, and those of the steps after it."""
        return (slots + np.arange(length)[:, None] * self._width) % self._size

    def _observe(self, slots: np.ndarray, after: bool = False) -> Named:
        """What was seen before the steps in these slots, or after them."""
        rows, envs = np.divmod(slots, self._width)
        newest = self.times[envs // self._lane_width] - 1
        times = newest - (newest - rows) % self.rows + after
        seen = {name: ring.read(times, envs) for name, ring in self._observations.items()}
        for row in self._truncated[slots].nonzero()[0].tolist() if after else []:
            for name, final in self._final_observations[slots[row]].items():
                seen[name][row] = final
        return seen


class TransitionStorage(Storage):
    """Gives n-step transitions. None looks past its lane's newest step, or an interruption."""

    def __init__(
        self, rows: int, n_step: int, gamma: float, frame_stack: int = 1, lanes: int = 1
    ) -> None:
        super().__init__(rows, frame_stack, lanes)
        self._n_step = n_step
        self._gamma = gamma

    def _starts_in(self, trajectory: Trajectory) -> np.ndarray:
        return trajectory.valid

    def read(self, slots: np.ndarray, weights: np.ndarray) -> Transitions:
        windows = self._windows(slots, self._n_step)
        truncated = self._truncated[windows] | self._is_last[windows]
        rewards, terminated = self._rewards[windows], self._terminated[windows]
        result = n_step_returns(rewards, terminated, truncated, self._gamma)
        last_slots = windows[result.lengths - 1, np.arange(len(slots))]
        return Transitions(
            observations=self._observe(slots),
            actions=self._actions[slots],
            returns=result.returns,
            discounts=result.discounts,
            next_observations=self._observe(last_slots, after=True),
            weights=weights,
        )


class SequenceStorage(Storage):
    """Gives single environments' rollouts of `length` steps, side by side as a trajectory.

    Each comes with the recurrent state that it began in. With a `burn_in` it goes on for that many
    steps of the next rollout, so every step is past the burn-in of exactly one sequence.
    """

    def __init__(
        self, rows: int, length: int, frame_stack: int = 1, lanes: int = 1, burn_in: int = 0
    ) -> None:
        super().__init__(rows, frame_stack, lanes)
        self._length = length
        self._burn_in = burn_in
        self._states: Named = {}

    def add(self, trajectory: Trajectory, lane: int = 0, ids: Any = 0) -> np.ndarray:
        """With a burn-in, the slots end with those of the sequences that it completes."""
        time, follows = int(self.times[lane]), self._is_open[lane]
        slots = super().add(trajectory, lane, ids)
        for name, state in trajectory.start_state.items():
            if name not in self._states:
                shape = (self.rows // self._length + 1, self._width, state.shape[1])
                self._states[name] = np.zeros(shape, state.dtype)
            self._states[name][self._place_of_state(slots[: self._lane_width])] = state
        if not (self._burn_in and follows):
            return slots
        completed = self._slots(lane, time - self._length, 1)
        learned = self._windows(completed, self._length + self._burn_in)[self._burn_in :]
        self.starts[completed] = self._valid[learned].any(axis=0)
        return np.concatenate([slots, completed])

    def _place_of_state(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sequences start at least a rollout apart, so no two stored ones share a place."""
        rows, envs = np.divmod(slots, self._width)
        return rows // self._length, envs

    def _starts_in(self, trajectory: Trajectory) -> np.ndarray:
        starts = np.zeros_like(trajectory.valid)
        starts[0] = False if self._burn_in else trajectory.valid.any(axis=0)
        return starts

    def read(self, slots: np.ndarray, weights: np.ndarray) -> Trajectory:
        windows = self._windows(slots, self._length + self._burn_in)
        steps = {name: x[windows] for name, x in self._columns.items()}
        seen, lasts = self._observe(windows.ravel()), windows[bootstrap_rows(steps["truncated"])]
        return Trajectory(
            observations={k: x.reshape(*windows.shape, *x.shape[1:]) for k, x in seen.items()},
            bootstrap_observations=self._observe(lasts, after=True),
            start_state={k: x[self._place_of_state(slots)] for k, x in self._states.items()},
            policy={name: x[windows] for name, x in self._nested["policy"].items()},
            weights=weights,
            **steps,
        )
