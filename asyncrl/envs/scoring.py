"""Raw scores for people, shaped rewards for the learner."""

from collections.abc import Collection
from statistics import fmean
from typing import NamedTuple

import numpy as np

from asyncrl.config.settings import EnvSettings
from asyncrl.envs.batch import Step
from asyncrl.envs.portable.figures import MOST_FIGURES


class Episode(NamedTuple):
    score: float
    length: int
    policy: str
    figures: dict[str, float]
    """The numbers in its last `info`."""


class ScoreKeeper:
    """Adds up the raw rewards of whole episodes."""

    def __init__(self, size: int, policy: str) -> None:
        self._policy = policy
        self._scores = np.zeros(size)
        self._lengths = np.zeros(size, np.int64)

    def record(self, step: Step) -> list[Episode]:
        """Count a step, and return the episodes that it ended."""
        self._scores += step.rewards
        self._lengths += step.valid
        ended = []
        for row in (step.terminated | step.truncated).nonzero()[0].tolist():
            score, length = float(self._scores[row]), int(self._lengths[row])
            ended.append(Episode(score, length, self._policy, (step.figures or {}).get(row, {})))
            self._scores[row] = self._lengths[row] = 0
        return ended


def info_means(infos: Collection[dict[str, float]]) -> dict[str, float]:
    """Each figure's, over the episodes that have it."""
    names = sorted({name for info in infos for name in info})[:MOST_FIGURES]
    return {name: fmean(info[name] for info in infos if name in info) for name in names}


def shape(step: Step, settings: EnvSettings) -> Step:
    """The step as the learner sees it."""
    rewards = step.rewards.clip(-1, 1) if settings.clip_rewards else step.rewards
    terminated, truncated = step.terminated, step.truncated
    if settings.end_on_life_loss and step.life_lost is not None:
        terminated = terminated | step.life_lost
        truncated = truncated & ~terminated
    rewards = rewards * settings.reward_scale
    return step._replace(rewards=rewards, terminated=terminated, truncated=truncated)
