"""An environment with several agents, who may come and go."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from asyncrl.envs.portable.infos import numbers_in
from asyncrl.envs.portable.simulation import Recipe, Simulation
from asyncrl.errors import InputError


class SceneStep(NamedTuple):
    """What one step of a scene brings. Each dictionary is by agent."""

    seen: dict[str, Any]
    """For each agent that acts next, its observation and the action mask in its `info`."""
    rewards: dict[str, Any]
    """The reward of each agent whose action has had its outcome."""
    endings: dict[str, Any]
    """None for an agent that terminated, and the last observation and mask for a truncated one."""
    is_over: bool
    """Whether the episode of the whole scene has ended."""
    infos: dict[str, Any]
    """Each acting agent's `info`. `step` keeps only numbers, and in training only at an ending."""
    waiting: Sequence[str] = ()
    """The agents whose actions are still under way. They neither act next nor have a reward."""
    cut_off: Sequence[str] = ()
    """The agents that were waiting when the step limit ended their episodes."""


class Scene(Simulation):
    """`reset` returns the `seen` of a `SceneStep`. A scene resets when no agent is left."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._steps = 0

    @abstractmethod
    def begin(self, seed: int | None) -> dict[str, Any]: ...

    @abstractmethod
    def advance(self, actions: dict[str, Any]) -> SceneStep: ...

    def reset(self, seed: int | None) -> dict[str, Any]:
        self._steps = 0
        return self.begin(seed)

    def step(self, action: dict[str, Any]) -> SceneStep:
        result = self.advance(action)
        for _ in range(self.recipe.action_repeat - 1):
            if result.endings or result.waiting or result.seen.keys() != action.keys():
                break
            earlier, result = result.rewards, self.advance(action)
            result = result._replace(rewards={k: x + earlier[k] for k, x in result.rewards.items()})
        if result.waiting and self.recipe.action_repeat > 1:
            raise InputError(
                f"env.action_repeat must be 1, because the agents of {self.recipe.name} decide at "
                "different times."
            )
        self._steps = 0 if result.is_over else self._steps + 1
        if result.seen and self._steps != self.recipe.step_limit:
            reported = (
                result.endings if self.recipe.autoresets else [*result.rewards, *result.waiting]
            )
            return result._replace(infos={k: numbers_in(result.infos.get(k)) for k in reported})
        truncated = {k: result.seen[k] for k in result.rewards if k not in result.endings}
        # Before the reset, which may write into the same arrays.
        endings = copy.deepcopy({**truncated, **result.endings})
        infos = {
            agent: numbers_in(result.infos.get(agent)) for agent in [*endings, *result.waiting]
        }
        seen = self.reset(None) if self.recipe.autoresets else {}
        return SceneStep(seen, result.rewards, endings, True, infos, cut_off=result.waiting)
