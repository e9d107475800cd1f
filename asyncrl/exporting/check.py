"""The export check, which compares an exported policy with the agent that it came from."""

import copy
import math
from typing import Any

import numpy as np

from asyncrl.envs.portable.simulation import MASK
from asyncrl.envs.spaces import Observations, Spaces
from asyncrl.evaluation.policies import TrainedPolicies
from asyncrl.exporting.formats import Function
from asyncrl.exporting.standalone import (
    ACTION,
    NEXT_STATE,
    RANDOM,
    SAMPLED_ACTION,
    STATE,
    input_names,
    input_types,
    observed_moments,
)
from asyncrl.rl.distributions import distribution_of
from asyncrl.rl.trajectory import Named
from asyncrl.runs.checkpoint import Checkpoint

ROWS, STEPS = 4, 3


def largest_error(
    checkpoint: Checkpoint, policy: str, exported: Function, inputs: dict[str, Any]
) -> float:
    """The largest relative difference between the export and the agent on random observations.

    It compares continuous actions, or else logits or Q-values. `inputs` are the Keras model's.
    """
    spaces, types = checkpoint.policies[policy], input_types(checkpoint, policy)
    names, rng = input_names(spaces), np.random.default_rng(0)
    agent = TrainedPolicies(checkpoint, "greedy", 0.0).start(policy, ROWS, rng)
    state = {STATE: np.zeros((ROWS, inputs[STATE].shape[1]), np.float32)} if STATE in inputs else {}
    errors = []
    for _ in range(STEPS):
        observations = _random_observations(spaces, observed_moments(checkpoint, policy), rng)
        observations = {key: x.astype(types[key]) for key, x in observations.items()}
        agent.act(observations)
        given = {names[part]: x for part, x in observations.items()} | state
        if RANDOM in inputs:
            given[RANDOM] = rng.uniform(0.001, 0.999, (ROWS, *inputs[RANDOM].shape[1:])).astype("f")
        found = {name: np.asarray(x) for name, x in exported(given).items()}
        if RANDOM in inputs:
            noisy = {"preferences": found["logits"] - np.log(-np.log(given[RANDOM]))}
            is_right = np.array_equal(_greedy(spaces, noisy), found.pop(SAMPLED_ACTION))
            errors.append(0.0 if is_right else math.inf)
        state = {STATE: found[NEXT_STATE]} if state else {}
        errors.append(_error(spaces, agent.outputs, found))
    return float(np.max(errors))


def _error(spaces: Spaces, wanted: Named, found: Named) -> float:
    """Where options tie, rounding may pick either, so an action must fit the export's scores."""
    if spaces.continuous:
        scale = spaces.action_scale
        size = (np.abs(scale.centre) + np.maximum(scale.linear, 1 - scale.bounded)).reshape(
            spaces.action.shape or ()
        )
        reference = _greedy(spaces, wanted).astype(np.float64)
        gaps = np.abs(reference - found[ACTION]) - np.issubdtype(found[ACTION].dtype, np.integer)
        return float(np.max(gaps.clip(0) / np.maximum(np.abs(reference), size)))
    [key] = found.keys() - {ACTION, NEXT_STATE}
    if not np.array_equal(_greedy(spaces, {"preferences": found[key]}), found[ACTION]):
        return math.inf
    reference = wanted[distribution_of(wanted).keys[0]]
    return float(np.max(np.abs(reference - found[key]) / np.maximum(np.abs(reference), 1)))


def _greedy(spaces: Spaces, outputs: Named) -> np.ndarray:
    return np.asarray(spaces.to_env_actions(distribution_of(outputs).mode()))


def _random_observations(spaces: Spaces, moments: Named, rng: np.random.Generator) -> Observations:
    batch = spaces.allocate(ROWS)
    for name, part in spaces.parts.items():
        space = copy.deepcopy(part.space)
        space.seed(int(rng.integers(2**31)))
        if name == MASK:
            batch[name][...] = rng.random(batch[name].shape) < 0.5
            batch[name][..., np.cumsum(spaces.branches) - 1] = 1
        elif name in moments and batch[name].dtype.kind == "f":
            mean, variance = moments[name][..., 1], moments[name][..., 2]
            batch[name][...] = rng.normal(mean, np.sqrt(variance), batch[name].shape)
        else:  # The largest float often stands for no bound.
            samples = np.array([space.sample() for _ in range(ROWS * part.depth)], np.float64)
            samples = np.where(np.abs(samples) < 1e6, samples, 0 if part.box else samples)
            batch[name][...] = samples.reshape(batch[name].shape)
    return batch
