"""How much a worker explores, and the schedules by which that and other values change."""

import math
from typing import NamedTuple

_LATE_SHARE = 0.25
"""The last share of a run, in which a late schedule changes its value."""


class Behaviour(NamedTuple):
    policy: str
    """One of softmax, gaussian and greedy."""
    epsilon: float = 0.0
    """The chance of a uniformly random action."""
    noise: float = 1.0
    """The factor on a Gaussian's width."""

    @property
    def exploration(self) -> float:
        """A number by which the workers of one run can be ranked."""
        return self.noise if self.policy == "gaussian" else self.epsilon


def final_epsilon(least: float, spread: float, worker: int, workers: int) -> float:
    """A worker's final ε. It is `least` for the first worker, and grows quadratically."""
    position = worker / max(workers - 1, 1)
    return least + (1 - least) * spread * position**2


def ladder_share(ratio: float, worker: int, workers: int) -> float:
    """Ape-X's exploration factor, geometric from 1 / `ratio` (first worker) to 1 (last).

    A single worker gets the middle value.
    """
    position = worker / (workers - 1) if workers > 1 else 0.5
    return ratio ** (position - 1)


def anneal(
    start: float, end: float, progress: float, shape: str = "linear", stages: int = 2
) -> float:
    """From `start` at progress 0 to `end` at 1, and level after that.

    A stepwise schedule spends an equal share on each of its `stages`, which are evenly spaced.
    """
    progress = min(progress, 1.0)
    if shape == "constant" or start == end:
        return start
    if shape == "exponential":
        return start * (end / start) ** progress
    if shape == "late":
        progress = max(1 - (1 - progress) / _LATE_SHARE, 0.0)
    if shape == "stepwise":
        progress = min(math.floor(progress * stages) / (stages - 1), 1.0)
    return start + (end - start) * progress
