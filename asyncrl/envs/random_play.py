"""A short run of a random policy, which gives a baseline score and the time of a step."""

import time
from collections import defaultdict
from contextlib import closing
from statistics import median_low
from typing import NamedTuple

import numpy as np

from asyncrl.config.settings import EnvSettings
from asyncrl.envs.factory import Context, make_batch
from asyncrl.envs.portable.simulation import MASK
from asyncrl.envs.scoring import EpisodeTracker
from asyncrl.envs.spaces import Observations, Spaces

_SECONDS = 0.5
_MOST_EPISODES = 100


class RandomPlay(NamedTuple):
    scores: list[float]
    """The scores of the episodes that ended during the run."""
    step_seconds: float


def play_randomly(settings: EnvSettings, context: Context) -> RandomPlay:
    rng, scores = np.random.default_rng(0), list[float]()
    durations: dict[bool, list[float]] = defaultdict(list)  # By whether there was a reset too.
    with closing(make_batch(settings, 1, context=context)) as envs:
        seen = envs.reset([0])
        trackers = {name: EpisodeTracker(x.width, name) for name, x in envs.policies.items()}
        deadline = np.inf
        while len(scores) < _MOST_EPISODES and time.perf_counter() < deadline:
            actions = {
                name: random_actions(x, seen[name], rng) for name, x in envs.policies.items()
            }
            began = time.perf_counter()
            steps = envs.step(actions)
            durations[envs.is_over(steps)].append(time.perf_counter() - began)
            deadline = min(deadline, time.perf_counter() + _SECONDS)
            for name, step in steps.items():
                rows = (step.rewards, step.valid, step.terminated | step.truncated)
                rewards, valid, ended = (x[None] for x in rows)
                scores += [x.score for x in trackers[name].record(rewards, valid, ended, [None])]
                seen[name] = step.observations
    # Medians leave out a first step that compiles something, and the pauses of a busy machine.
    seconds = sum(len(alike) * median_low(alike) for alike in durations.values())
    return RandomPlay(scores, seconds / sum(map(len, durations.values())))


def random_actions(spaces: Spaces, seen: Observations, rng: np.random.Generator) -> np.ndarray:
    draws = rng.random((spaces.width, spaces.action_size))
    if spaces.continuous:
        return 2 * draws - 1
    if MASK in seen:
        draws += seen[MASK][:, -1] if spaces.depth > 1 else seen[MASK]
    if not spaces.branched:
        return draws.argmax(axis=1)
    choices = np.split(draws, np.cumsum(spaces.branches)[:-1], axis=1)
    return np.stack([options.argmax(axis=1) for options in choices], axis=1)
