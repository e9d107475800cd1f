"""Filling a new storage with saved rollouts, from any number of environments."""

from typing import Any

import numpy as np

from asyncrl.replay.storage import Storage
from asyncrl.rl.trajectory import Rollout, columns_of

_LONGEST_RUN = 256
_ODD = 0x9E3779B97F4A7C15


def step_ids(rollout: Rollout) -> np.ndarray:
    """[T, B]: numbers that no other step has, since serials start at random."""
    rewards, first = rollout.trajectory.rewards, rollout.serial * _ODD % 2**63
    return np.arange(first, first + rewards.size, dtype=np.uint64).reshape(rewards.shape)


class Refill:
    """Until it is finished, each column of the storage is a lane of its own.

    An environment's steps stay in one column for as long as the columns fill evenly. Each move to
    another one is an interruption, which costs as many slots as an observation has frames.
    """

    def __init__(self, storage: Storage, columns: int) -> None:
        self._storage, self._lanes = storage, len(storage.times)
        storage.regroup(columns)
        self.rows = storage.rows
        self.run_length = min(_LONGEST_RUN, storage.rows // 32)
        """The steps of one environment that should be added at once."""
        self._awaited: list[Any] = [None] * columns
        """For each lane, the worker, serial and column that would continue it."""
        self.steps = self._longest = 0

    def add(self, run: list[Rollout]) -> None:
        """Consecutive rollouts of one worker."""
        storage, first, ids = self._storage, run[0], list(map(step_ids, run))
        self._longest = max(self._longest, sum(len(x.trajectory.rewards) for x in run))
        for column in range(first.trajectory.rewards.shape[1]):
            key = (first.worker, first.serial, column)
            lane = self._awaited.index(key) if key in self._awaited else None
            if lane is None or storage.times[lane] > storage.times.min() + self._longest:
                storage.interrupt(lane := int(storage.times.argmin()))
            for rollout, own in zip(run, ids, strict=True):
                steps = columns_of(rollout.trajectory, slice(column, column + 1))
                storage.add(steps, lane, own[:, column])
                self.steps += int(steps.valid.sum())
            self._awaited[lane] = (first.worker, run[-1].serial + 1, column)

    def finish(self) -> None:
        self._storage.regroup(self._lanes)
