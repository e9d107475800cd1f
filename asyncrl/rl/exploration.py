"""From a policy's outputs to actions, the same way in training and in evaluation."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from asyncrl.rl.noise import Noise

POLICIES = ("softmax", "gaussian", "greedy")
ILLEGAL = -1e9
"""The preference for an option that is masked. It is finite, so that 0 times it is 0."""
_TINY = 1e-300
_erf = np.vectorize(math.erf, [np.float32])


class Behaviour(NamedTuple):
    policy: str
    epsilon: float = 0.0
    """The chance of a uniformly random action."""
    noise: float = 1.0
    """The factor on a Gaussian's width."""

    @property
    def exploration(self) -> float:
        """For telling which of a run's workers explores least."""
        return self.noise if self.policy == "gaussian" else self.epsilon


def choose_actions(
    outputs: Mapping[str, np.ndarray],
    behaviour: Behaviour,
    rng: np.random.Generator,
    noise: Noise | None = None,
) -> np.ndarray:
    """Indices from `preferences` or `branches` (logits or Q-values), or else vectors."""
    preferences = outputs.get("preferences", outputs.get("branches"))
    if preferences is not None:
        shape = (len(preferences), 1 + preferences[0].size)
        numbers = rng.random(shape) if noise is None else noise.sample()
        return _choose_options(preferences, behaviour, numbers)
    squashed = "unsquashed_mean" in outputs
    actions = outputs["unsquashed_mean" if squashed else "mean"]
    if behaviour.policy == "gaussian" or behaviour.epsilon:
        sample = rng.standard_normal(actions.shape, np.float32) if noise is None else noise.sample()
    if behaviour.policy == "gaussian":
        width = np.exp(outputs["log_std"]) if "log_std" in outputs else 1.0
        actions = actions + behaviour.noise * width * sample
    if squashed:
        actions = np.tanh(actions)
    if behaviour.epsilon:
        # A standard normal sample becomes a uniform one, and stays as correlated as it was.
        random = _erf(sample / math.sqrt(2))
        actions = np.where(rng.random((len(actions), 1)) < behaviour.epsilon, random, actions)
    return actions


def _choose_options(
    preferences: np.ndarray, behaviour: Behaviour, numbers: np.ndarray
) -> np.ndarray:
    """A row's uniform `numbers` are one that decides whether to explore, and one per option."""
    scores, draws = preferences, numbers[:, 1:].reshape(preferences.shape)
    if behaviour.policy == "softmax":
        # The largest of logits plus Gumbel noise is a sample of their softmax.
        scores = preferences - np.log(-np.log(draws + _TINY))
    actions = scores.argmax(axis=-1)
    if behaviour.epsilon:
        rows = (numbers[:, 0] < behaviour.epsilon).nonzero()[0]
        actions[rows] = ((preferences[rows] > ILLEGAL) + draws[rows]).argmax(axis=-1)
    return actions


def final_epsilon(least: float, spread: float, worker: int, workers: int) -> float:
    """A ladder from `least` for the first worker, with its rungs closest at the greedy end."""
    rung = worker / max(workers - 1, 1)
    return least + (1 - least) * spread * rung**2


def ladder_share(ratio: float, worker: int, workers: int) -> float:
    """Ape-X's ladder: geometric, from 1 / `ratio` for the first worker to 1 for the last.

    A lone worker stands in the middle.
    """
    rung = worker / (workers - 1) if workers > 1 else 0.5
    return ratio ** (rung - 1)
