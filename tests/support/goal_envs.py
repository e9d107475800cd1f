"""Environments with goals."""

import gymnasium
import numpy as np
from gymnasium import spaces

from examples.bits import Bits  # noqa: F401  (A stored run names it here.)

GOALS = __name__


class Road(gymnasium.Env):
    """Every action is one step ahead. Each episode has its own stretch of 100 places."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        achieved_goal=spaces.Box(0, np.inf, (1,)), desired_goal=spaces.Box(0, np.inf, (1,))
    )

    def __init__(self, goal=99, crash=99, length=4, stops=True, pay=1.0):
        self.goal, self.crash, self.length, self.stops, self.pay = goal, crash, length, stops, pay
        self.info = {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start, self.time = 100 * int(self.np_random.integers(10_000)), 0
        return self.show(), {}

    def step(self, action):
        self.time += 1
        self.info["toll"], seen = self.time / 8, self.show()
        reward = Road.compute_reward(self, seen["achieved_goal"], seen["desired_goal"], self.info)
        is_over = (self.stops and self.time == self.goal) or self.time == self.crash
        return seen, reward, is_over, self.time == self.length, self.info

    def compute_reward(self, achieved_goal, desired_goal, info):
        assert achieved_goal.dtype == desired_goal.dtype == np.float32
        return self.pay * (float(achieved_goal[0] == desired_goal[0]) - info["toll"])

    def show(self):
        places = np.float32([[self.time], [self.goal]]) + self.start
        return dict(zip(("achieved_goal", "desired_goal"), places, strict=True))


class StatedRoad(Road):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return achieved_goal[0] == desired_goal[0]


class Unpaid(Road):
    compute_reward = None


class Clumsy(Road):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return info["nothing"]


class Summit(Road):
    """Its goal is always the same, and is never reached."""

    def reset(self, **options):
        self.start = self.time = 0
        return self.show(), {}

    def step(self, action):
        seen, _, *rest = super().step(action)
        return seen, 0.0, *rest

    def compute_reward(self, achieved_goal, desired_goal, info):
        return 1000.0 * (achieved_goal[0] == desired_goal[0])


class Flaky(Road):
    def step(self, action):
        if self.np_random.random() < 0.05:
            raise RuntimeError("the simulator has fallen over")
        return super().step(action)


def roads(num_envs):
    return gymnasium.vector.SyncVectorEnv([Road] * num_envs)
