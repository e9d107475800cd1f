"""Raw scores for people, shaped rewards for the learner."""

from typing import NamedTuple

import numpy as np

from asyncrl.config.settings import EnvSettings
from asyncrl.envs.batch import Step


class Episode(NamedTuple):
    score: float
    length: int


class ScoreKeeper:
    """Adds up the raw rewards of whole episodes."""

    def __init__(self, size: int) -> None:
        self._scores = np.zeros(size)
        self._started_at = [0] * size
        self._steps = 0

    def record(self, step: Step) -> list[Episode]:
        """Count a step, and return the episodes that it ended."""
        self._scores += step.rewards
        self._steps += 1
        ended = []
        for row in (step.terminated | step.truncated).nonzero()[0].tolist():
            ended.append(Episode(float(self._scores[row]), self._steps - self._started_at[row]))
            self._scores[row] = 0
            self._started_at[row] = self._steps
        return ended


def shape(step: Step, settings: EnvSettings) -> Step:
    """The step as the learner sees it."""
    rewards = step.rewards.clip(-1, 1) if settings.clip_rewards else step.rewards
    terminated, truncated = step.terminated, step.truncated
    if settings.end_on_life_loss and step.life_lost is not None:
        terminated = terminated | step.life_lost
        truncated = truncated & ~terminated
    rewards = rewards * settings.reward_scale
    return Step(step.observations, rewards, terminated, truncated, step.final_observations)
