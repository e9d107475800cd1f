"""Environments that wait, as a remote simulator does."""

import time
from pathlib import Path

import gymnasium
import numpy as np


class Waits(gymnasium.Env):
    """Repeat a bit, ten times. Each step waits 30 ms, so one copy makes 33.3 steps a second."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._show(), {}

    def step(self, action):
        time.sleep(0.03)
        reward, self.steps = float(action == self.bit), self.steps + 1
        return self._show(), reward, self.steps == 10, False, {}

    def _show(self):
        self.bit = int(self.np_random.integers(2))
        return np.float32([self.bit])


class Wait(gymnasium.Wrapper):
    def __init__(self, env, seconds):
        super().__init__(env)
        self._seconds = seconds

    def step(self, action):
        time.sleep(self._seconds)
        return self.env.step(action)


class StartTogether(gymnasium.Wrapper):
    """No worker steps until all are ready. Else the first few would solve a small problem alone."""

    def __init__(self, env, folder, worker_index, worker_count):
        super().__init__(env)
        self._folder, self._index, self._count = Path(folder), worker_index, worker_count
        self._is_waiting = Path("/proc/self/comm").read_text().startswith("asyncrl-w")

    def step(self, action):
        while self._is_waiting:
            (self._folder / str(self._index)).touch()
            self._is_waiting = len(list(self._folder.iterdir())) < self._count
            time.sleep(0.05)
        return self.env.step(action)
