"""The raw scores of whole episodes, which are what people see."""

from collections.abc import Collection, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from asyncrl.envs.batch import Infos
from asyncrl.envs.portable.infos import MOST_NUMBERS


class Episode(NamedTuple):
    score: float
    length: int
    policy: str
    info: dict[str, float]
    """The numbers in the episode's last `info`."""


class EpisodeTracker:
    """Adds up the raw rewards of whole episodes."""

    def __init__(self, size: int, policy: str) -> None:
        self._policy = policy
        self._running = np.zeros((2, size))
        """The score and the length of each row's episode so far."""

    def record(
        self,
        rewards: np.ndarray,
        valid: np.ndarray,
        ended: np.ndarray,
        infos: Sequence[Infos | None],
    ) -> list[Episode]:
        """Count [T, B] steps, and return the episodes that they ended, oldest first."""
        episodes, uncounted = [], np.stack([rewards, valid])
        for t, row in np.argwhere(ended).tolist():
            steps = uncounted[:, : t + 1, row]
            score, length = (self._running[:, row] + steps.sum(axis=1)).tolist()
            info = (infos[t] or {}).get(row, {})
            episodes.append(Episode(score, int(length), self._policy, info))
            self._running[:, row] = steps[...] = 0
        self._running += uncounted.sum(axis=1)
        return episodes


def info_means(infos: Collection[dict[str, float]]) -> dict[str, float]:
    """The mean of each `info` value, over the episodes that have it."""
    names = sorted({name for info in infos for name in info})[:MOST_NUMBERS]
    return {name: fmean(info[name] for info in infos if name in info) for name in names}
