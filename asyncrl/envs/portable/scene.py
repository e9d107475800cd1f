"""An environment with several agents, who may come and go."""

from __future__ import annotations

import copy
from abc import abstractmethod
from typing import Any, NamedTuple

from asyncrl.envs.portable.infos import numbers_in
from asyncrl.envs.portable.simulation import Recipe, Simulation


class Turn(NamedTuple):
    """What one step of a scene brings. Each dictionary is by agent."""

    seen: dict[str, Any]
    """The observation of those who act next, and the action mask in their `info`."""
    rewards: dict[str, Any]
    """Of those who acted."""
    endings: dict[str, Any]
    """None for those who terminated, and the last that was seen by those who were cut off."""
    is_over: bool
    """Whether the episode of the whole scene has ended."""
    infos: dict[str, Any]
    """Of those who acted. `step` keeps only the numbers, and in training only at an ending."""


class Scene(Simulation):
    """`reset` gives what is `seen`, and `step` a `Turn`. When no agent is left, it starts anew."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._steps = 0

    @abstractmethod
    def begin(self, seed: int | None) -> dict[str, Any]: ...

    @abstractmethod
    def advance(self, actions: dict[str, Any]) -> Turn: ...

    def reset(self, seed: int | None) -> dict[str, Any]:
        self._steps = 0
        return self.begin(seed)

    def step(self, action: dict[str, Any]) -> Turn:
        turn = self.advance(action)
        for _ in range(self.recipe.action_repeat - 1):
            if turn.endings or turn.seen.keys() != action.keys():
                break
            earlier, turn = turn.rewards, self.advance(action)
            turn = turn._replace(rewards={k: x + earlier[k] for k, x in turn.rewards.items()})
        self._steps = 0 if turn.is_over else self._steps + 1
        if turn.seen and self._steps != self.recipe.step_limit:
            told = turn.endings if self.recipe.starts_anew else action
            return turn._replace(infos={k: numbers_in(turn.infos.get(k)) for k in told})
        cut = {agent: turn.seen[agent] for agent in action if agent not in turn.endings}
        # Before the reset, which may write into the same arrays.
        endings = copy.deepcopy({**cut, **turn.endings})
        infos = {agent: numbers_in(turn.infos.get(agent)) for agent in endings}
        seen = self.reset(None) if self.recipe.starts_anew else {}
        return Turn(seen, turn.rewards, endings, True, infos)
