"""A trained policy that takes an environment's observations and gives its actions."""

from typing import Any

import numpy as np

from asyncrl.envs.intake import Intake, Misfit
from asyncrl.envs.policies import SOLE
from asyncrl.envs.portable.wrapper_state import WrapperState
from asyncrl.envs.stacking import Stack
from asyncrl.errors import InputError, did_you_mean
from asyncrl.evaluation.policies import TrainedPolicies
from asyncrl.learning.loop import Policy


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
        if (action_mask is None) == (spaces.mask == "info"):
            needs = "needs the" if action_mask is None else "takes no"
            raise InputError(f"act() {needs} action_mask: this agent has {spaces.describe()}.")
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
        return spaces.to_env_actions(acting.act(observations))[0]

    def reset(self, agent: Any = None) -> None:
        """Forget the episode so far, or one agent's. Call it whenever the environment is reset."""
        if agent is None:
            self._episodes.clear()
        else:
            self._policy(str(agent))
            self._episodes.pop(str(agent), None)

    def restore_wrappers(self, env: Any) -> None:
        """Give the wrappers of `env` the running statistics that they had in training."""
        WrapperState(env).restore(self._trained.wrapper_state)

    def _policy(self, agent: str | None) -> str:
        if agent is None and not self._policy_of:
            return SOLE
        if agent in self._policy_of:
            return self._policy_of[agent]
        known = ", ".join(self._policy_of) or "None"
        hint = did_you_mean(agent or "", self._policy_of)
        raise InputError(f"agent should be one of {known}, not {agent!r}.{hint}")
