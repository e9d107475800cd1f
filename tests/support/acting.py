import numpy as np

from asyncrl.config import resolve
from asyncrl.config.layers import merge, parse_assignment
from asyncrl.envs.factory import make_batch
from asyncrl.training.acting import Actor


def make_actor(assignments, size, length, policy=None, state=None):
    """An actor without a network: by default, every action is as good as any other."""
    words = f"{assignments} algo.rollout_length={length}".split()
    settings = resolve.check(merge(*map(parse_assignment, words)))
    envs = make_batch(settings.env, size)
    flat = {"preferences": np.zeros((size, envs.spaces.action_size))}
    return Actor(envs, policy or (lambda *_: flat), state or {}, settings, np.random.default_rng(0))
