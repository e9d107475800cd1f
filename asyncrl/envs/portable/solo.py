"""An environment with one agent, and the built-in action repeat and step limit."""

from __future__ import annotations

import math
from typing import Any

from asyncrl.envs.portable.simulation import About, Recipe, Simulation, draw, frame_rate
from asyncrl.envs.portable.space_codec import encode
from asyncrl.envs.portable.wrapper_state import WrapperState, attributes_of, layers_of


class Solo(Simulation):
    def __init__(self, env: Any, recipe: Recipe, origin: str) -> None:
        self._env = env
        self._recipe = recipe
        self._origin = origin
        self.wrappers = WrapperState(env)
        self._steps = 0
        if recipe.action_repeat == 1 and recipe.step_limit is None:
            self.step = env.step  # type: ignore[method-assign]

    def about(self) -> About:
        env, recipe = self._env, self._recipe
        spaces = [encode(env.observation_space, "observation"), encode(env.action_space, "action")]
        limits = [attributes_of(layer).get("_max_episode_steps") for layer in layers_of(env)]
        known = [math.ceil(x / recipe.action_repeat) for x in limits if isinstance(x, int)]
        limit = recipe.step_limit or min(known, default=None)
        rate = frame_rate(env, recipe.action_repeat)
        return About(recipe.name, self._origin, {"": spaces}, {}, limit, rate)

    def reset(self, seed: int | None) -> Any:
        self._steps = 0
        return self._env.reset(seed=seed)

    def step(self, action: Any) -> Any:
        total = 0.0
        for _ in range(self._recipe.action_repeat):
            result = self._env.step(action)
            try:
                observation, reward, terminated, truncated, info = result
                total = total + reward
            except (TypeError, ValueError):
                return result  # The batch says what is wrong with it.
            if terminated or truncated:
                break
        self._steps += 1
        return (
            observation,
            total,
            terminated,
            truncated or self._steps == self._recipe.step_limit,
            info,
        )

    def render(self) -> Any:
        return draw(self._env, layers_of(self._env)[-1])

    def close(self) -> None:
        self._env.close()
