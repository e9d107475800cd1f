"""Gymnasium's own NumPy vector environments, which step a batch for the price of three singles."""

from collections.abc import Sequence

import numpy as np
from gymnasium.vector import VectorEnv

from asyncrl.envs.batch import EnvBatch, Step
from asyncrl.envs.policies import SOLE
from asyncrl.envs.spaces import Observations, Spaces


class NativeBatch(EnvBatch):
    """They spend the step after an ending on the reset, so that row is not `valid`."""

    def __init__(self, envs: VectorEnv) -> None:
        self._envs = envs
        self.size = envs.num_envs
        self.policies = {SOLE: Spaces(envs.single_observation_space, envs.single_action_space)}
        self._running = np.ones(self.size, bool)

    def reset(self, seeds: Sequence[int]) -> dict[str, Observations]:
        self._running = np.ones(self.size, bool)
        # The whole batch draws from one generator.
        return {SOLE: {"observation": self._envs.reset(seed=seeds[0])[0]}}

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        values, rewards, terminated, truncated, _ = self._envs.step(actions[SOLE])
        observations = {"observation": values}
        valid, self._running = self._running, ~(terminated | truncated)
        truncated = truncated & ~terminated
        return {SOLE: Step(observations, rewards, terminated, truncated, observations, valid)}

    def close(self) -> None:
        self._envs.close()
