"""From a policy's outputs to actions, the same way in training and in evaluation."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from asyncrl.rl.noise import Noise

POLICIES = ("softmax", "gaussian", "greedy")
ILLEGAL = -1e9
"""The preference for an option that is masked. It is finite, so that 0 times it is 0."""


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
        return _choose_options(preferences, behaviour, rng)
    squashed = "unsquashed_mean" in outputs
    actions = outputs["unsquashed_mean" if squashed else "mean"]
    if behaviour.policy == "gaussian":
        sample = rng.standard_normal(actions.shape, np.float32) if noise is None else noise.sample()
        width = np.exp(outputs["log_std"]) if "log_std" in outputs else 1.0
        actions = actions + behaviour.noise * width * sample
    if squashed:
        actions = np.tanh(actions)
    if behaviour.epsilon:
        random = rng.uniform(-1, 1, actions.shape).astype(np.float32)
        actions = np.where(rng.random((len(actions), 1)) < behaviour.epsilon, random, actions)
    return actions


def _choose_options(
    preferences: np.ndarray, behaviour: Behaviour, rng: np.random.Generator
) -> np.ndarray:
    scores = preferences
    if behaviour.policy == "softmax":
        # The largest of logits plus Gumbel noise is a sample of their softmax.
        scores = preferences + rng.gumbel(size=preferences.shape)
    actions = scores.argmax(axis=-1)
    if behaviour.epsilon:
        rows = (rng.random(len(actions)) < behaviour.epsilon).nonzero()[0]
        legal = preferences[rows] > ILLEGAL
        actions[rows] = (legal + rng.random(legal.shape)).argmax(axis=-1)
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
