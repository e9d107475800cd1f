"""A short run of a random policy, which gives a baseline score and the time of a step."""

import time
from collections import defaultdict
from contextlib import closing
from typing import NamedTuple

import numpy as np

from asyncrl.config.settings import EnvSettings
from asyncrl.envs.factory import Context, make_batch
from asyncrl.envs.scoring import EpisodeTracker
from asyncrl.envs.spaces import random_actions

SLOW_STEP = 0.001
"""About ten times what it costs to pass a step to another process and back."""
_SECONDS = 0.5
_MOST_EPISODES = 100


class RandomPlay(NamedTuple):
    scores: list[float]
    """The scores of the episodes that ended during the run."""
    step_seconds: float
    """With its share of the resets."""
    idle_seconds: float = 0.0
    """The part of that in which this process did not compute."""

    @property
    def waits(self) -> bool:
        """Whether a step is mostly a wait, for example for another program."""
        return self.idle_seconds > max(SLOW_STEP, self.step_seconds / 2)


def play_randomly(settings: EnvSettings, context: Context) -> RandomPlay:
    rng, scores = np.random.default_rng(0), list[float]()
    durations: dict[bool, list[np.ndarray]] = defaultdict(list)  # By whether there was a reset.
    with closing(make_batch(settings, 1, context=context)) as envs:
        seen = envs.reset([0])
        trackers = {name: EpisodeTracker(x.width, name) for name, x in envs.policies.items()}
        deadline = np.inf
        while len(scores) < _MOST_EPISODES and time.perf_counter() < deadline:
            actions = {
                name: random_actions(x, seen[name], rng) for name, x in envs.policies.items()
            }
            began = _clocks()
            steps = envs.step(actions)
            durations[envs.is_over(steps)].append(_clocks() - began)
            deadline = min(deadline, time.perf_counter() + _SECONDS)
            for name, step in steps.items():
                rows = (step.rewards, step.valid, step.terminated | step.truncated)
                rewards, valid, ended = (x[None] for x in rows)
                scores += [x.score for x in trackers[name].record(rewards, valid, ended, [None])]
                seen[name] = step.observations
    # Medians leave out a first step that compiles something, and the pauses of a busy machine.
    totals = sum(len(x) * np.quantile(x, 0.5, axis=0, method="lower") for x in durations.values())
    return RandomPlay(scores, *(np.array(totals) / sum(map(len, durations.values()))).tolist())


def _clocks() -> np.ndarray:
    """The time, and the time without computing."""
    now = time.perf_counter()
    return np.array([now, now - time.process_time()])
