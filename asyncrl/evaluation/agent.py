"""A trained policy that takes an environment's observations and gives its actions."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Tuple

from asyncrl.envs.intake import Intake, Misfit
from asyncrl.envs.policies import SOLE
from asyncrl.envs.portable.wrapper_state import WrapperState
from asyncrl.envs.spaces import Observations, Spaces
from asyncrl.envs.stacking import Stack
from asyncrl.errors import InputError, did_you_mean
from asyncrl.evaluation.policies import TrainedPolicies
from asyncrl.learning.loop import Policy
from asyncrl.rl.distributions import distribution_of

_ROWS_AT_ONCE = 1024


class Agent:
    """What `asyncrl.load` returns."""

    def __init__(self, trained: TrainedPolicies, seed: int | None) -> None:
        self._trained = trained
        self._rng = np.random.default_rng(seed)
        self._policy_of = {
            agent: name for name, spaces in trained.spaces.items() for agent in spaces.agents
        }
        self._intakes = {name: Intake(x, 1, "act()") for name, x in trained.spaces.items()}
        self._episodes: dict[str | None, tuple[Policy, Stack]] = {}

    def act(self, observation: Any, *, action_mask: Any = None, agent: Any = None) -> Any:
        """The action for one observation, ready for the environment's `step`.

        `action_mask` comes from the `info`. With several agents, `agent` names the one that acts.
        """
        agent = None if agent is None else str(agent)
        policy = self._policy(agent)
        spaces, intake = self._trained.spaces[policy], self._intakes[policy]
        _check_mask(spaces, action_mask, "act() {} action_mask")
        try:
            intake.show(0, observation, action_mask)
            intake.check()
        except Misfit as misfit:
            raise InputError(f"{misfit}.") from None
        if is_new := agent not in self._episodes:
            self._episodes[agent] = (self._trained.start(policy, 1, self._rng), Stack(spaces, 1))
        (acting, stack), observations = self._episodes[agent], intake.observations
        if spaces.depth > 1:
            observations = stack.push(observations, np.array([is_new]))
        return spaces.actions.for_env(acting.act(observations))[0]

    def act_batch(self, observations: Any, *, action_masks: Any = None, agent: Any = None) -> Any:
        """An array with an action for each observation of a batch, or one for each part of those.

        A batch is a list or an array of observations, or a dictionary or tuple with a batch of each
        part. Each observation is taken as the first of an episode, and `act` is not disturbed.
        """

        def act(name: str, seen: Observations, rows: int) -> Any:
            return self._trained.start(name, rows, self._rng).act(seen)

        actions = self._trained.spaces[self._policy(agent)].actions
        return actions.for_vector_env(self._ask(act, observations, action_masks, agent))

    def values(self, observations: Any, *, action_masks: Any = None, agent: Any = None) -> Any:
        """The discounted return that the agent expects from each observation of a batch."""
        return self._ask(
            lambda name, seen, _: self._trained.values(name, seen),
            observations,
            action_masks,
            agent,
        )

    def probabilities(
        self, observations: Any, *, action_masks: Any = None, agent: Any = None
    ) -> Any:
        """For each observation of a batch, the chance that the agent takes each discrete action.

        If an action is several choices, their options stand side by side in the row.
        """

        def probabilities(name: str, seen: Observations, rows: int) -> np.ndarray:
            spaces = self._trained.spaces[name]
            if spaces.actions.continuous:
                raise InputError("continuous actions have no probabilities. Use act_batch().")
            policy = self._trained.start(name, rows, np.random.default_rng(0))
            policy.act(seen)
            distribution: Any = distribution_of(policy.outputs)
            choices = distribution.choices if spaces.actions.mixed else distribution
            chances = choices.probabilities(policy.behaviour)
            exists = np.arange(spaces.actions.branches.max()) < spaces.actions.branches[:, None]
            return chances.reshape(rows, -1)[:, exists.ravel()]

        return self._ask(probabilities, observations, action_masks, agent)

    def reset(self, agent: Any = None) -> None:
        """Forget the episode so far, or one agent's. Call it whenever the environment is reset."""
        if agent is None:
            self._episodes.clear()
        else:
            self._policy(agent)
            self._episodes.pop(str(agent), None)

    def restore_wrappers(self, env: Any) -> None:
        """Give the wrappers of `env` the running statistics that they had in training."""
        WrapperState(env).restore(self._trained.wrapper_state)

    def _ask(self, answer: Callable[..., Any], batch: Any, masks: Any, agent: Any) -> np.ndarray:
        name = self._policy(agent)
        spaces, answers = self._trained.spaces[name], []
        _check_mask(spaces, masks, "this call {} action_masks")
        try:
            rows = _rows_of(spaces, batch, masks)
            for start in range(0, len(rows) or 1, _ROWS_AT_ONCE):
                some = rows[start : start + _ROWS_AT_ONCE]
                intake = Intake(spaces, size := len(some) or 1, "a batch")
                for row, (observation, mask) in enumerate(some):
                    intake.show(row, observation, mask)
                intake.check()
                seen = intake.observations
                seen = Stack(spaces, size).push(seen, slice(None)) if spaces.depth > 1 else seen
                answers.append(answer(name, seen, size)[: len(some)])
        except Misfit as misfit:
            raise InputError(f"{misfit}. A batch has one row for each observation.") from None
        return np.concatenate(answers)

    def _policy(self, agent: Any) -> str:
        agent = None if agent is None else str(agent)
        if agent is None and not self._policy_of:
            return SOLE
        if agent in self._policy_of:
            return self._policy_of[agent]
        known = ", ".join(self._policy_of) or "None"
        hint = did_you_mean(agent or "", self._policy_of)
        raise InputError(f"agent should be one of {known}, not {agent!r}.{hint}")


def _check_mask(spaces: Spaces, mask: Any, complaint: str) -> None:
    if (mask is None) == (spaces.mask == "info"):
        needs = "needs the" if mask is None else "takes no"
        raise InputError(f"{complaint.format(needs)}: this agent has {spaces.describe()}.")


def _rows_of(spaces: Spaces, batch: Any, masks: Any) -> list[tuple[Any, Any]]:
    """Each observation with its mask."""
    try:
        observations = _split(spaces.observation, batch)
        masks = [None] * len(observations) if masks is None else masks
        return list(zip(observations, masks, strict=True))
    except (LookupError, TypeError, ValueError) as error:
        raise Misfit(f"this is no batch of {spaces.observation} ({error})") from None


def _split(space: Any, batch: Any) -> list[Any]:
    if isinstance(space, Dict) and isinstance(batch, Mapping):
        keys: list[Any] = [key for key in space if key in batch]
    elif isinstance(space, Tuple) and isinstance(batch, tuple):
        keys = list(range(len(space)))
    else:
        return batch if isinstance(batch, list) else list(np.asarray(batch))
    columns = [_split(space[key], batch[key]) for key in keys]
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]
