"""Gymnasium's own NumPy vector environments, which step a batch for the price of three singles."""

from collections.abc import Sequence

import numpy as np
from gymnasium.vector import VectorEnv

from asyncrl.config.settings import EnvSettings
from asyncrl.envs.batch import EnvBatch, Step
from asyncrl.envs.policies import SOLE
from asyncrl.envs.spaces import Observations, Spaces


class NativeBatch(EnvBatch):
    """They spend the step after an ending on the reset, so that row is not `valid`."""

    def __init__(self, envs: VectorEnv, settings: EnvSettings) -> None:
        self._envs = envs
        self.size = envs.num_envs
        spaces = Spaces(envs.single_observation_space, envs.single_action_space)
        self.policies = {SOLE: spaces.read_as(settings)}
        self._running = np.ones(self.size, bool)

    def reset(self, seeds: Sequence[int]) -> dict[str, Observations]:
        self._running = np.ones(self.size, bool)
        # The whole batch draws from one generator.
        return {SOLE: {"observation": self._envs.reset(seed=seeds[0])[0].astype(np.float64)}}

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        values, rewards, terminated, truncated, _ = self._envs.step(actions[SOLE])
        observations = {"observation": values.astype(np.float64)}
        valid, self._running = self._running, ~(terminated | truncated)
        truncated = truncated & ~terminated
        return {SOLE: Step(observations, rewards, terminated, truncated, observations, valid)}

    def close(self) -> None:
        self._envs.close()
