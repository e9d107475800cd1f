"""Flip one bit at a time until the bits match a goal. Run these commands in this folder:

asyncrl-train --env bits:Bits --algo auto --max-time 3m
asyncrl-eval best_model.h5 --trust --episodes 100

The task is that of Andrychowicz et al. 2017. Random flips almost never reach the goal.
"""

import gymnasium
import numpy as np
from gymnasium import spaces


class Bits(gymnasium.Env):
    def __init__(self, count=15):
        self.count = count
        self.action_space = spaces.Discrete(count)
        self.observation_space = spaces.Dict(
            achieved_goal=spaces.MultiBinary(count), desired_goal=spaces.MultiBinary(count)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, self.count), dtype=np.int8)
        self.flips = 0
        return self._observe(), {}

    def step(self, action):
        self.bits[action] ^= 1
        self.flips += 1
        reward = self.compute_reward(self.bits, self.goal, {})
        arrived = reward == 0
        return self._observe(), reward, arrived, self.flips == self.count, {"is_success": arrived}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return 0.0 if np.array_equal(achieved_goal, desired_goal) else -1.0

    def _observe(self):
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal.copy()}
