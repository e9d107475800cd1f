"""The export check, which compares an exported policy with the agent that it came from."""

import copy
import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from asyncrl.envs.portable.simulation import MASK
from asyncrl.envs.spaces import Observations, Spaces
from asyncrl.evaluation.policies import TrainedPolicies
from asyncrl.exporting.formats import Function
from asyncrl.exporting.standalone import (
    ACTION,
    LOGITS,
    NEXT_STATE,
    Q_VALUES,
    RANDOM,
    SAMPLED_ACTION,
    STATE,
    input_names,
    input_types,
    observed_moments,
    output_names,
)
from asyncrl.rl.distributions import distribution_of
from asyncrl.rl.trajectory import Named
from asyncrl.runs.checkpoint import Checkpoint

ROWS, STEPS = 4, 3


def largest_error(
    checkpoint: Checkpoint, policy: str, exported: Function, inputs: dict[str, Any]
) -> float:
    """The largest relative difference between the export and the agent on random observations.

    It compares the actions, and any logits or Q-values. `inputs` are the Keras model's.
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
        wanted, scores = dict(agent.outputs), found.get(LOGITS, found.get(Q_VALUES))
        key = distribution_of(wanted).keys[0]
        if scores is not None:
            errors.append(np.max(np.abs(wanted[key] - scores) / np.maximum(np.abs(wanted[key]), 1)))
            wanted[key] = scores  # Where options tie, rounding may pick either.
        errors.append(_action_error(spaces, wanted, found, ACTION))
        if RANDOM in inputs:
            wanted[key] = scores - np.log(-np.log(given[RANDOM]))
            errors.append(_action_error(spaces, wanted, found, SAMPLED_ACTION))
        state = {STATE: found[NEXT_STATE]} if state else {}
    return float(np.max(errors))


def _action_error(spaces: Spaces, outputs: Named, found: Named, root: str) -> float:
    """How far the `found` action is from the mode of these `outputs`."""
    actions, errors = spaces.actions, []
    wanted, scale = actions.for_vector_env(distribution_of(outputs).mode()), actions.scale
    sizes = np.abs(scale.centre) + np.maximum(scale.linear, 1 - scale.bounded)
    for name, part in output_names(spaces, root).items():
        if isinstance(part.space, Box):
            reference = part.pick(wanted).astype(np.float64)
            size = sizes[actions.columns[part.path]].reshape(part.shape)
            gaps = np.abs(reference - found[name]) - (found[name].dtype.kind != "f")
            errors.append(np.max(gaps.clip(0) / np.maximum(np.abs(reference), size)))
        else:
            errors.append(0.0 if np.array_equal(part.pick(wanted), found[name]) else math.inf)
    return float(np.max(errors))


def _random_observations(spaces: Spaces, moments: Named, rng: np.random.Generator) -> Observations:
    batch = spaces.allocate(ROWS)
    for name, part in spaces.parts.items():
        space = copy.deepcopy(part.space)
        space.seed(int(rng.integers(2**31)))
        if name == MASK:
            batch[name][...] = rng.random(batch[name].shape) < 0.5
            batch[name][..., np.cumsum(spaces.actions.branches) - 1] = 1
        elif name in moments and batch[name].dtype.kind == "f":
            mean, variance = moments[name][..., 1], moments[name][..., 2]
            batch[name][...] = rng.normal(mean, np.sqrt(variance), batch[name].shape)
        else:  # The largest float often stands for no bound.
            samples = np.array([space.sample() for _ in range(ROWS * part.depth)], np.float64)
            samples = np.where(np.abs(samples) < 1e6, samples, 0 if part.box else samples)
            batch[name][...] = samples.reshape(batch[name].shape)
    return batch
