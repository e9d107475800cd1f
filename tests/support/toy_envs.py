"""Tiny environments with known values, and some that misbehave."""

import ctypes
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import psutil
from gymnasium import spaces


class Counter(gymnasium.Env):
    """Shows 100 at the reset and 5 × the step count after. Every step pays `reward`."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, length=5, terminate=True, truncate=False, reward=1.0):
        self.length, self.terminate, self.truncate, self.reward = (
            length,
            terminate,
            truncate,
            reward,
        )
        self.shown = np.zeros(1, np.float32)  # One array, reused as some simulators do.

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.shown[0] = 100
        return self.shown, {}

    def step(self, action):
        self.t += 1
        self.shown[0] = 5 * self.t
        end = self.t >= self.length
        return self.shown, self.reward, end and self.terminate, end and self.truncate, {}


gymnasium.register("ToyCounter-v0", Counter)


class Informative(Counter):
    """Its one `info` is reused, and holds more than numbers."""

    def reset(self, **options):
        self.info = getattr(self, "info", {})
        self.info.clear()
        return super().reset(**options)

    def step(self, action):
        result = super().step(action)
        self.info |= {"is_success": np.bool_(self.t > 2), "cost": {"fuel": np.array([self.t])}}
        self.info |= {"word": "3", "lost": np.nan, "huge": 10**400, "path": np.zeros(2)}
        return *result[:4], self.info


class TwoFaced(Counter):
    """One step, which pays 1 in training, and 100 or 101 in evaluation.

    With `fault`, the first evaluation raises and the second hangs.
    """

    def __init__(self, run_mode, fault=False):
        super().__init__(length=1)
        self.is_exam, self.fault = run_mode == "eval", fault
        self.has_stepped = False

    def step(self, action):
        self.reward = 100.0 + action if self.is_exam else 1.0
        if self.is_exam and self.fault and not Path("failed").exists():
            if not Path("raised").exists():
                Path("raised").touch()
                raise ZeroDivisionError("the exam blew up")
            if self.has_stepped:
                Path("failed").touch()
                ctypes.PyDLL(None).sleep(600)
            self.has_stepped = True
        return super().step(action)

    def render(self):
        return np.zeros((16, 16, 3), np.uint8)


class SmoothCounter(Counter):
    action_space = spaces.Box(-1, 1, (1,))


class Treadmill(Counter):
    """Always shows the same, so its value depends only on how its episodes end."""

    def reset(self, **options):
        return super().reset(**options)[0] * 0 + 1, {}

    def step(self, action):
        shown, *rest = super().step(action)
        return shown * 0 + 1, *rest


class SmoothTreadmill(Treadmill):
    action_space = spaces.Box(-1, 1, (1,))


class Hoarder(Counter):
    """Pays for each item of a list that it was given, and adds to."""

    def __init__(self, hoard, max_episode_steps):
        hoard.append(max_episode_steps)
        super().__init__(reward=len(hoard))


gymnasium.register("ToyHoarder-v0", Hoarder)


class Aim(gymnasium.Env):
    """One step that pays more the nearer the action is to 12, 0.5 and -2."""

    observation_space = spaces.Discrete(2, start=7)
    action_space = spaces.Box(np.float32([10, 0, -4]), np.float32([20, 1, 4]))

    def reset(self, *, seed=None, options=None):
        return 8, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return 7, -float(np.abs((action - [12, 0.5, -2]) / [5, 0.5, 4]).sum()), True, False, {}


class Homing(gymnasium.Env):
    """Three steps of up to 0.4 from -1 or 1, and then the distance from 0 is the cost."""

    observation_space = spaces.Box(-3, 3, (2,))

    def __init__(self, discrete=False):
        self.action_space = spaces.Discrete(3, start=-1) if discrete else spaces.Box(-1, 1, ())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.left = self.np_random.choice([-1.0, 1.0]), 3
        return [self.place, self.left], {}

    def step(self, action):
        self.place, self.left = self.place + 0.4 * action, self.left - 1
        return [self.place, self.left], -abs(self.place) * (not self.left), not self.left, False, {}


class Dice(gymnasium.Env):
    """Pays from every generator there is, and draws from them all when it renders."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        print("chatter from the environment")
        return np.zeros(1), {}

    def roll(self):
        return self.np_random.random() + np.random.rand() + random.random()

    def step(self, action):
        return np.zeros(1), self.roll() + action, self.np_random.random() < 0.2, False, {}

    def render(self):
        return np.full((31, 41, 3), int(80 * self.roll()), np.uint8)


class Faulty(Counter):
    """Goes wrong after `after` steps. With `once`, only the copy that creates that file does.

    By default it spares the random play before a run, so that a worker meets the fault.
    """

    def __init__(self, fault, after=40, once=None, spared="asyncrl-probe"):
        super().__init__()
        self.fault, self.left, self.once, self.spared = fault, after, once, spared

    def step(self, action):
        result = list(super().step(action))
        self.left -= 1
        if self.left != 0 or psutil.Process().name() == self.spared:
            return result
        if self.once:
            try:
                Path(self.once).touch(exist_ok=False)
            except FileExistsError:
                return result
        if self.fault == "raise":
            raise ZeroDivisionError("the simulator blew up")
        if self.fault == "sys-exit":
            sys.exit(0)
        if self.fault == "exit":
            os._exit(0)
        if self.fault == "hang":  # With a child of its own, and without letting go of the GIL.
            subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            print("hanging", flush=True)
            while True:
                ctypes.PyDLL(None).sleep(600)
        if self.fault == "short-step":
            return result[:3]
        index, value = {
            "nan-reward": (1, float("nan")),
            "infinite-reward": (1, np.float32("-inf")),
            "no-reward": (1, None),
            "nan-observation": (0, np.array([np.nan])),
            "wrong-shape": (0, [3.0, 3.0]),
        }[self.fault]
        result[index] = value
        return result


class Heavy(Counter):
    def __init__(self):
        super().__init__()
        self.table = np.ones(200_000_000, np.uint8)

    def close(self):
        del self.table


class Slow(Counter):
    """In a worker, one of its methods takes a minute."""

    def __init__(self, method):
        super().__init__()
        if psutil.Process().name() != "asyncrl-probe":
            setattr(self, method, lambda *_, **__: time.sleep(60))


class Guarded(Counter):
    """Needs its password and its URL, and quotes them if it has others or is told to `fail`."""

    def __init__(self, password, url, fail=False):
        if fail or (password, url) != ("hunter2", "db://me:s3cret@host/x"):
            raise ConnectionError(f"cannot log in to {url} with {password}")
        super().__init__()


def unbuildable():
    raise KeyError("no licence server")


def not_an_env():
    return 42


class Unhurried(gymnasium.Wrapper):
    """For tests that wait on a run. It leaves the processor to the other tests."""

    def step(self, action):
        time.sleep(0.002)
        return self.env.step(action)
