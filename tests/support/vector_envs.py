"""Vector environments, in each of Gymnasium's autoreset modes."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from tests.support.habit_envs import Echo

VECTORS = __name__


class Counts(gymnasium.Env):
    """It shows its clock. Episodes have `length` steps, and only the action clock % 2 is legal."""

    observation_space = spaces.Dict(clock=spaces.Box(0, 9, (1,), np.float32))
    action_space = spaces.Discrete(2)

    def __init__(self, length, terminates):
        self.length, self.terminates = length, terminates

    def show(self):
        return {"clock": np.float32([self.clock])}

    def reset(self, *, seed=None, options=None):
        self.clock = 0
        return self.show(), {"action_mask": np.int8([1, 0])}

    def step(self, action):
        assert action == self.clock % 2
        self.clock += 1
        is_over = self.clock == self.length
        info = {"length": self.clock} if is_over else {"action_mask": np.eye(2)[self.clock % 2]}
        ends = (is_over and self.terminates, is_over and not self.terminates)
        return self.show(), float(self.clock), *ends, info


def counts(mode):
    """Two copies. The first terminates after 2 steps, and the second is truncated after 3."""
    makers = [lambda: Counts(2, True), lambda: Counts(3, False)]
    return SyncVectorEnv(makers, copy=False, autoreset_mode=AutoresetMode(mode))


def echoes(num_envs, mode="NextStep"):
    return SyncVectorEnv([Echo] * num_envs, autoreset_mode=AutoresetMode(mode))


class Batched(VectorEnv):
    """It resets in the step in which an episode ends, and pays its size in each step."""

    single_observation_space = spaces.Box(0, 9, (1,), np.float32)
    single_action_space = spaces.Discrete(2)

    def __init__(self, num_envs, max_episode_steps=2, declares=True):
        self.num_envs, self.limit = num_envs, max_episode_steps
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP} if declares else {}

    def reset(self, *, seed=None, options=None):
        self.clock = 0
        return np.zeros((self.num_envs, 1)), {}

    def step(self, actions):
        self.clock = (self.clock + 1) % self.limit
        ones = np.ones(self.num_envs)
        return self.clock * ones[:, None], self.num_envs * ones, ones > self.clock, ones < 0, {}


gymnasium.register("OnlyBatched-v0", vector_entry_point=Batched, max_episode_steps=3)
gymnasium.register("AlsoBatched-v0", entry_point=Echo, vector_entry_point=f"{VECTORS}:Batched")
