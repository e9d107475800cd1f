"""Environments with the habits of real simulators. Each is a game of echoing a coin."""

import os
import socket
import time
import uuid
from pathlib import Path

import gymnasium
import numpy as np
import psutil
from gymnasium import spaces

HABITS = __name__


class Echo(gymnasium.Env):
    """It shows a coin and the time. Naming the coin pays `pay`, and an episode has 5 steps."""

    observation_space = spaces.Box(0, 9, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, pay=1.0):
        self.pay = pay

    def toss(self):
        self.coin = int(self.np_random.integers(2))
        return self.show()

    def show(self):
        return np.float32([self.coin, self.clock])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock, self.bonus = 0, (options or {}).pop("bonus", 0)
        return self.toss(), {}

    def step(self, action):
        reward = self.pay * (self.named(action) == self.coin) + self.bonus
        self.clock += 1
        return self.toss(), float(reward), False, self.clock == 5, {"pay": self.pay}

    def named(self, action):
        return action

    def set_pay(self, pay, times=1):
        self.pay = pay * times


class Boxed(Echo):
    observation_space = spaces.Discrete(2)

    def show(self):
        return np.array([self.coin])


class Talkative(Echo):
    observation_space = spaces.Dict(coin=Echo.observation_space, mission=spaces.Text(9))

    def show(self):
        return {"coin": super().show(), "mission": "echo"}


class Typed(Echo):
    def __init__(self, several, dtype):
        super().__init__()
        many = spaces.MultiDiscrete([2, 3], dtype=np.dtype(dtype), start=[0, 4])
        self.action_space = many if several else spaces.Discrete(2, dtype=np.dtype(dtype))

    def named(self, action):
        assert self.action_space.contains(action) and action.dtype == self.action_space.dtype
        return np.ravel(action)[0]


class MaskedByMethod(Echo):
    """One of three actions is illegal, which the coin decides. It has no mask after its end."""

    action_space = spaces.Discrete(3)

    def action_masks(self):
        assert self.clock < 5
        return [True, self.coin == 0, self.coin == 1]

    def named(self, action):
        assert self.action_masks()[action], "an illegal action"
        return action


class Unreliable(Echo):
    """Each copy has a fault in its step number `at`. Any use after that is an error."""

    def __init__(self, fault, at=8):
        super().__init__()
        self.fault, self.left = fault, at

    def reset(self, **arguments):
        assert self.left > 0
        if self.fault == "reset" and self.left == 3:
            raise OSError("no answer")
        return super().reset(**arguments)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.left -= 1
        if self.left or self.fault == "reset":
            return observation, reward, *rest
        if self.fault in ("raise", "exit"):
            raise KeyError("price") if self.fault == "raise" else SystemExit(3)
        wrong = {"nan": np.nan, "huge": 1e200}.get(self.fault)
        return (observation, np.inf, *rest) if wrong is None else ([0, wrong], reward, *rest)


_SHARED = {}


class SharesItsCoin(Echo):
    coin = property(lambda _: _SHARED["coin"], lambda _, coin: _SHARED.update(coin=coin))


class SharesAFile(Echo):
    coin = property(
        lambda _: int(Path("coin").read_text()), lambda _, coin: Path("coin").write_text(str(coin))
    )


class DrawsGlobally(Echo):
    """How many numbers it draws depends on its actions."""

    def named(self, action):
        np.random.random(1 + action)
        return action

    def toss(self):
        self.coin = np.random.randint(2)
        return self.show()


class Alternates(Echo):
    """Its pay changes with each seeded reset."""

    def reset(self, *, seed=None, options=None):
        self.pay *= 1 if seed is None else -1
        return super().reset(seed=seed)


class OnePerProcess(Echo):
    def __init__(self):
        super().__init__()
        if _SHARED.setdefault("owner", self) is not self:
            raise RuntimeError("the simulator is running already")


class Listens(Echo):
    """Its socket's name is the same on the whole machine."""

    def __init__(self, name, per_worker=False, worker_index=0):
        super().__init__()
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.bind(f"\0{name}{worker_index * per_worker}")

    def close(self):
        self.socket.close()


class Wanders(Echo):
    """It works in a subfolder, which it finds by a relative path."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__()
        os.chdir("simulator")

    def render(self):
        return np.zeros((16, 16, 3), np.uint8)


class Lingering(gymnasium.Wrapper):
    """It leaves a file behind unless it is closed. A worker's sound copy closes slowly."""

    def __init__(self, env):
        super().__init__(env)
        self.file = Path(f"{uuid.uuid4().hex}.open")
        self.file.touch()

    def close(self):
        time.sleep(0.5 * (self.env.left > 0 and psutil.Process().name() == "asyncrl-w0"))
        self.file.unlink()


class Waits(Echo):
    def __init__(self, seconds=0.005):
        super().__init__()
        self.seconds = seconds

    def named(self, action):
        time.sleep(self.seconds)
        return action


class WaitsForAFile(Waits):
    """It hands its coin to a simulator through one file. Copies in turn do not mind that."""

    def named(self, action):
        Path("input").write_text(str(self.coin))
        time.sleep(self.seconds)
        self.coin = int(Path("input").read_text() or 0)
        return action


class Meets(Echo):
    """A step returns only when all copies are in the same step."""

    def __init__(self, env_index, num_envs):
        super().__init__()
        self.index, self.count = env_index, num_envs

    def named(self, action):
        Path(f"step-{self.clock}-{self.index}").touch()
        deadline = time.monotonic() + 30
        while len(list(Path().glob(f"step-{self.clock}-*"))) < self.count:
            assert time.monotonic() < deadline, "the copies step in turn"
            time.sleep(0.001)
        return action


class HeldInReset(Echo):
    """The first copy's later resets last for as long as a file named `hold` is there."""

    def __init__(self, env_index):
        super().__init__()
        self.index = env_index

    def reset(self, *, seed=None, options=None):
        while seed is None and self.index == 0 and Path("hold").exists():
            time.sleep(0.001)
        return super().reset(seed=seed)


class ClosesSlowly(Echo):
    def close(self):
        time.sleep(0.3)
        Path(f"{uuid.uuid4().hex}.closed").touch()
