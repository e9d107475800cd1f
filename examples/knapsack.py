"""An environment with an action mask. Run this command in this folder:

asyncrl-train --config knapsack.yaml
"""

import gymnasium
import numpy as np


class Knapsack(gymnasium.Env):
    """The agent packs one item in each step and earns its value, until no more items fit."""

    def __init__(self, items=8):
        self.action_space = gymnasium.spaces.Discrete(items)
        self.observation_space = gymnasium.spaces.Dict(
            weights=gymnasium.spaces.Box(0, 1, (items,)),
            values=gymnasium.spaces.Box(0, 1, (items,)),
            room=gymnasium.spaces.Box(0, 1, (1,)),
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.weights = self.np_random.uniform(0.1, 0.5, self.action_space.n)
        self.values = self.np_random.uniform(0, 1, self.action_space.n)
        self.packed, self.room = np.zeros(self.action_space.n, bool), 1.0
        return self._observe(), {"action_mask": self._fits()}

    def step(self, action):
        if not self._fits()[action]:
            raise ValueError(f"an illegal action: item {action} is packed or does not fit")
        self.packed[action] = True
        self.room -= self.weights[action]
        fits = self._fits()
        return self._observe(), self.values[action], not fits.any(), False, {"action_mask": fits}

    def _fits(self):
        return ~self.packed & (self.weights <= self.room)

    def _observe(self):
        return {"weights": self.weights, "values": self.values, "room": [self.room]}
