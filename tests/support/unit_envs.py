"""Problems in other units, and ordinary spaces that are easy to misread."""

import time

import gymnasium
import numpy as np
from gymnasium import spaces

UNITS = {
    "LargeRewards": {"rewards": 1000.0},
    "SmallRewards": {"rewards": 0.001},
    "OtherObservations": {"scales": [1e-4, 1e6, 15.0, 1.0], "shifts": [0.0, -3e6, 1.7e9, 273.0]},
    "ConstantFeatures": {"constants": [0.0, 1.0, -7.0, 0.1, 1e6, 1e-4, 1.7e9, 273.15]},
    "LargeActions": {"actions": 500.0},
}


class InOtherUnits(gymnasium.Wrapper):
    """The same problem. The `scales` and `shifts` repeat if there are more observed numbers."""

    def __init__(self, env, rewards=1.0, scales=1.0, shifts=0.0, constants=(), actions=1.0):
        super().__init__(env)
        [size] = env.observation_space.shape
        self._scales, self._shifts = np.resize(scales, size), np.resize(shifts, size)
        self._rewards, self._constants, self._actions = rewards, constants, actions
        self.observation_space = spaces.Box(-np.inf, np.inf, (size + len(constants),), np.float64)
        if isinstance(env.action_space, spaces.Box):
            low, high = env.action_space.low, env.action_space.high
            self.action_space = spaces.Box(low * actions, high * actions)

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        return self._converted(observation), info

    def step(self, action):
        action = action / self._actions if isinstance(self.action_space, spaces.Box) else action
        observation, reward, *rest = self.env.step(action)
        return self._converted(observation), reward * self._rewards, *rest

    def _converted(self, observation):
        return np.append(np.float64(observation) * self._scales + self._shifts, self._constants)


def converted(name, **units):
    return InOtherUnits(gymnasium.make(name), **units)


for _base in ("CartPole", "Pendulum"):
    for _name, _units in UNITS.items():
        gymnasium.register(
            f"{_base}{_name}-v0", converted, kwargs={"name": f"{_base}-v1", **_units}
        )


class Echo(gymnasium.Env):
    """For ten steps a bit is shown, and repeating it pays 1. Chance scores 5."""

    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Discrete(2)
    keeps_its_bit = False

    def observe(self):
        return np.float32([self.bit, 1 - self.bit])

    def reward(self, action):
        return float(action == self.bit)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.bit = 0, int(self.np_random.integers(2))
        return self.observe(), {}

    def step(self, action):
        reward, self.time = self.reward(action), self.time + 1
        if not self.keeps_its_bit:
            self.bit = int(self.np_random.integers(2))
        return self.observe(), reward, False, self.time >= 10, {}


class SlowEcho(Echo):
    def step(self, action):
        time.sleep(0.02)
        return super().step(action)


class PriceTable(Echo):
    """Assets, days and features, in the shape of an image."""

    observation_space = spaces.Box(-np.inf, np.inf, (7, 10, 8))

    def observe(self):
        return np.float32(100 + 10 * self.bit + self.np_random.normal(size=(7, 10, 8)))


class ColourAndDepth(Echo):
    """The bit is in the colours, and the depth has a range that is 5,000 times theirs."""

    HIGH = np.float32(np.full((16, 16, 4), [1, 1, 1, 5000]))
    observation_space = spaces.Box(0 * HIGH, HIGH)

    def observe(self):
        picture = self.np_random.uniform(0.3, 0.6, (16, 16, 4))
        picture[:, 8 * self.bit : 8 * self.bit + 8, :3] += 0.4
        return np.float32(picture * self.HIGH)


class MinimumOrder(Echo):
    """The action has only a lower bound, and is best at `best`."""

    def __init__(self, low=10.0, high=np.inf, best=12.0, tolerance=2.0):
        self.action_space = spaces.Box(low, high, (1,))
        self.best, self.tolerance = best, tolerance

    def reward(self, action):
        return 1 - abs(float(action[0]) - self.best) / self.tolerance


class Gauge(Echo):
    """Reads 100 or 101 for a whole episode."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    keeps_its_bit = True

    def observe(self):
        return np.float32([100 + self.bit])


def normalized_gauge():
    """Its wrapper has statistics, without which one episode's readings all look like 0."""
    return gymnasium.wrappers.NormalizeObservation(Gauge())


class Lopsided(gymnasium.Env):
    """One step from a state that never changes. It pays most for 0.9 and 5."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Box(np.float32([0, -3]), np.float32([1, 7]))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), -float(np.square(action - [0.9, 5]).sum()), True, False, {}


class FarGoal(gymnasium.Env):
    """A walk to a goal that is 60 full steps away. Continuous moves cost a little."""

    observation_space = spaces.Box(-100, 100, (1,))

    def __init__(self, discrete=False):
        self.action_space = spaces.Discrete(3, start=-1) if discrete else spaces.Box(-1, 1, ())
        self.cost = 0.0 if discrete else 0.01

    def reset(self, *, seed=None, options=None):
        self.place, self.time = 0.0, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.place, self.time = max(self.place + float(action), -10.0), self.time + 1
        arrived = self.place >= 60
        reward = 10.0 * arrived - self.cost * float(action) ** 2
        return np.float32([self.place]), reward, arrived, self.time >= 200, {}
