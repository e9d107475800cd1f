"""A custom environment, in which the agent walks over a grid to a treasure.

Run these commands in this folder:

asyncrl-train --config treasure.yaml
asyncrl-eval best_model.h5 --trust --render
"""

import gymnasium
import numpy as np

MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])


class Treasure(gymnasium.Env):
    """Each step costs 0.1, and the treasure pays 1. A good agent scores about 0.7."""

    def __init__(self, size=5):
        self.size = size
        cell = gymnasium.spaces.Box(0, size - 1, (2,), np.int64)
        self.observation_space = gymnasium.spaces.Dict({"walker": cell, "treasure": cell})
        self.action_space = gymnasium.spaces.Discrete(len(MOVES))
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 4}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        cells = self.np_random.choice(self.size**2, 2, replace=False)
        self.walker, self.treasure = np.transpose(np.divmod(cells, self.size))
        return self._observe(), {}

    def step(self, action):
        self.walker = np.clip(self.walker + MOVES[action], 0, self.size - 1)
        found = bool((self.walker == self.treasure).all())
        return self._observe(), 1.0 if found else -0.1, found, False, {}

    def render(self):
        picture = np.full((self.size, self.size, 3), 30, np.uint8)
        picture[tuple(self.treasure)] = (250, 200, 40)
        picture[tuple(self.walker)] = (80, 160, 250)
        return picture.repeat(48, axis=0).repeat(48, axis=1)

    def _observe(self):
        return {"walker": self.walker, "treasure": self.treasure}
