"""Trying an exported policy beside the agent that it came from."""

import copy

import numpy as np

from asyncrl.envs.portable.simulation import MASK
from asyncrl.envs.spaces import Observations, Spaces
from asyncrl.evaluation.player import Player
from asyncrl.exporting.formats import Function
from asyncrl.exporting.standalone import ACTION, NEXT_STATE, STATE, input_names
from asyncrl.rl.exploration import Behaviour, choose_actions
from asyncrl.runs.checkpoint import Checkpoint

ROWS, STEPS = 4, 3


def largest_error(checkpoint: Checkpoint, policy: str, exported: Function, memory: int) -> float:
    """Over random observations: in actions, or in the scores that choose them. Above 1, relative.

    `memory` is the width of the exported state, or 0.
    """
    spaces, player = checkpoint.policies[policy], Player(checkpoint, "greedy", 0.0)
    names, rng = input_names(spaces), np.random.default_rng(0)
    state = player.initial_state(policy, ROWS)
    carried = {STATE: np.zeros((ROWS, memory), np.float32)} if memory else {}
    errors = []
    for _ in range(STEPS):
        seen = _random_observations(spaces, rng)
        wanted = player.outputs[policy](seen, state)
        found = exported({**{names[part]: x for part, x in seen.items()}, **carried})
        state = {name: wanted[name] for name in state}
        carried = {name: np.asarray(found[NEXT_STATE]) for name in carried}
        if spaces.continuous:
            actions = spaces.to_env_actions(choose_actions(wanted, Behaviour("greedy"), rng))
            ours, theirs = actions, found[ACTION]
        else:  # Where two options tie, rounding may pick either.
            [scores] = found.keys() - {ACTION, NEXT_STATE}
            ours, theirs = wanted.get("preferences", wanted.get("branches")), found[scores]
        errors.append(np.max(np.abs(ours - np.asarray(theirs)) / np.maximum(np.abs(ours), 1)))
    return float(np.max(errors))


def _random_observations(spaces: Spaces, rng: np.random.Generator) -> Observations:
    batch = spaces.allocate(ROWS)
    for name, part in spaces.parts.items():
        space = copy.deepcopy(part.space)
        space.seed(int(rng.integers(2**31)))
        if name == MASK:
            batch[name][...] = 1
        else:  # The largest float often stands for no bound.
            samples = np.array([space.sample() for _ in range(ROWS * part.depth)], np.float64)
            samples = np.where(np.abs(samples) < 1e6, samples, 0 if part.box else samples)
            batch[name][...] = samples.reshape(batch[name].shape)
    return batch
