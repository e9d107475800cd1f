"""Environments and the acting loop, without a network."""

import numpy as np

from asyncrl.config import resolve
from asyncrl.config.layers import merge, parse_assignment
from asyncrl.config.settings import EnvSettings
from asyncrl.envs.factory import make_batch
from asyncrl.envs.policies import SOLE
from asyncrl.learning.loop import EnvironmentLoop, Policy
from asyncrl.learning.rollouts import RolloutRecorder
from asyncrl.learning.timings import Timings

TOYS, OWN = "tests.support.toy_envs", "tests.support.own_envs"


def started(name, size=1, **settings):
    envs = make_batch(EnvSettings(name=name, **settings), size)
    envs.reset(list(range(size)))
    return envs


class Sole:
    """A batch, as its only policy sees it."""

    def __init__(self, envs):
        self.envs = envs

    def step(self, actions):
        return self.envs.step({SOLE: np.asarray(actions)})[SOLE]


class SoleRecorder(RolloutRecorder):
    def unroll(self, behaviour):
        self._loop.policies[SOLE].behaviour = behaviour
        trajectories, episodes = super().unroll()
        return trajectories[SOLE], episodes


def make_actor(assignments, size, length, policy=None, state=None, noise=None, seed=0):
    """By default, every action is as good as any other."""
    words = f"{assignments} algo.rollout_length={length}".split()
    settings = resolve.check(merge(*map(parse_assignment, words)))
    envs = make_batch(settings.env, size)
    spaces = envs.policies[SOLE]
    flat = {"preferences": np.zeros((size * spaces.width, spaces.actions.size))}
    rng = np.random.default_rng(seed)
    seeds = rng.integers(2**31, size=size).tolist()
    acting = Policy(policy or (lambda *_: flat), state or {}, rng, noise)
    return SoleRecorder(EnvironmentLoop(envs, seeds, {SOLE: acting}, Timings()), settings, False)
