"""From a policy's outputs to actions, the same way in training and in evaluation."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

POLICIES = ("softmax", "gaussian", "greedy")


class Behaviour(NamedTuple):
    policy: str
    epsilon: float = 0.0
    """The chance of a uniformly random action."""


def choose_actions(
    outputs: Mapping[str, np.ndarray], behaviour: Behaviour, rng: np.random.Generator
) -> np.ndarray:
    """Indices from `preferences` (logits or Q-values), or vectors from `mean` and `log_std`."""
    if "preferences" in outputs:
        preferences = outputs["preferences"]
        if behaviour.policy == "softmax":
            # The largest of logits plus Gumbel noise is a sample of their softmax.
            preferences = preferences + rng.gumbel(size=preferences.shape)
        actions = preferences.argmax(axis=-1)
        if behaviour.epsilon:
            random = rng.integers(preferences.shape[-1], size=actions.shape)
            actions = np.where(rng.random(actions.shape) < behaviour.epsilon, random, actions)
        return actions
    actions = outputs["mean"]
    if behaviour.policy == "gaussian":
        noise = rng.standard_normal(actions.shape, np.float32)
        actions = actions + np.exp(outputs["log_std"]) * noise
    if behaviour.epsilon:
        random = rng.uniform(-1, 1, actions.shape).astype(np.float32)
        actions = np.where(rng.random((len(actions), 1)) < behaviour.epsilon, random, actions)
    return actions


def final_epsilon(least: float, spread: float, worker: int, workers: int) -> float:
    """A ladder from `least` for the first worker, with its rungs closest at the greedy end."""
    rung = worker / max(workers - 1, 1)
    return least + (1 - least) * spread * rung**2


def anneal(start: float, end: float, progress: float) -> float:
    """A straight line from `start` at progress 0 to `end` at 1, and level after that."""
    return start + (end - start) * min(progress, 1.0)
