"""A batch of environments that come as Gymnasium vector environments."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from asyncrl.envs.batch import BatchWrapper, EnvBatch, Infos, Step
from asyncrl.envs.copies import FAULTS
from asyncrl.envs.policies import SOLE
from asyncrl.envs.portable.vector import VectorStep
from asyncrl.envs.simulated import SimulatedBatch
from asyncrl.envs.spaces import Observations, random_actions


class VectorBatch(SimulatedBatch):
    """A row that spends a step on its reset is not `valid` in that step."""

    @cached_property
    def _running(self) -> np.ndarray:
        return np.ones(self.size, bool)

    @cached_property
    def _rows(self) -> list[slice]:
        """Those of each vector environment."""
        return [slice(first, first + self._within) for first in range(0, self.size, self._within)]

    def _begin(self, copy: int, first: Any) -> None:
        self._running[rows := self._rows[copy]] = True
        observations, masks = first
        self._intakes[SOLE].show_all(rows, observations, masks, ~self._running[rows])

    def _step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        intake, spaces, infos = self._intakes[SOLE], self.policies[SOLE], Infos()
        rewards, valid = np.zeros(self.size), self._running.copy()
        terminated, truncated = np.zeros(self.size, bool), np.zeros(self.size, bool)
        seen, finals = intake.observations, intake.finals
        steps = {SOLE: Step(seen, rewards, terminated, truncated, finals, valid, None, infos)}
        chosen = [spaces.actions.for_vector_env(actions[SOLE][rows]) for rows in self._rows]
        self.copies.start("step", enumerate(chosen))
        for copy, rows in enumerate(self._rows):
            try:
                result = VectorStep._make(self._simulations[copy].step(chosen[copy]))
                rewards[rows], self._running[rows] = result.rewards, ~result.resetting
                terminated[rows], truncated[rows] = result.terminated, result.truncated
                for row, final in result.finals.items():
                    intake.write_final(rows.start + row, *final)
                for row, numbers in result.infos.items():
                    infos[rows.start + row] = numbers
                intake.show_all(rows, result.observations, result.masks, result.resetting)
            except FAULTS as error:
                self._recover(copy, error, steps)
            self._progress(self._within)
        return steps


class FirstRow(BatchWrapper):
    """One environment of a vector environment whose size is fixed. The others play randomly."""

    def __init__(self, inner: EnvBatch) -> None:
        super().__init__(inner)
        self.size = 1

    def reset(self, seeds: Sequence[int]) -> dict[str, Observations]:
        self._rng, self._seen = np.random.default_rng(seeds[0]), self.inner.reset(seeds)[SOLE]
        return {SOLE: _first(self._seen)}

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        everyones = random_actions(self.policies[SOLE], self._seen, self._rng)
        everyones[:1] = actions[SOLE]
        step = self.inner.step({SOLE: everyones})[SOLE]
        self._seen, infos = step.observations, {0: (step.infos or {}).get(0, {})}
        return {SOLE: Step._make(map(_first, step._replace(infos=None)))._replace(infos=infos)}


def _first(rows: Any) -> Any:
    if isinstance(rows, dict):
        return {name: x[:1] for name, x in rows.items()}
    return None if rows is None else rows[:1]
