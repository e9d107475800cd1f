"""An environment with one agent, and the built-in action repeat and step limit."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

from asyncrl.envs.portable.goals import Judge
from asyncrl.envs.portable.simulation import (
    MASK,
    About,
    Recipe,
    Simulation,
    draw,
    frame_rate,
    renders,
)
from asyncrl.envs.portable.space_codec import encode_both
from asyncrl.envs.portable.wrapper_state import WrapperState, attributes_of, layers_of, method_of


class Solo(Simulation):
    def __init__(self, env: Any, recipe: Recipe, origin: str) -> None:
        self._env = env
        self._recipe = recipe
        self._origin = origin
        self.wrappers = WrapperState(env)
        self.judge_goals = Judge(env, recipe.name)  # type: ignore[method-assign]
        self._steps = 0
        # Environments that are written for sb3-contrib give their masks through this method.
        self._masks = method_of(env, "action_masks") if recipe.masks else None
        if recipe.action_repeat == 1 and recipe.step_limit is None and self._masks is None:
            self.step = env.step  # type: ignore[method-assign]

    def about(self) -> About:
        env, recipe = self._env, self._recipe
        spaces = encode_both(env.observation_space, env.action_space)
        limits = [attributes_of(layer).get("_max_episode_steps") for layer in layers_of(env)]
        known = [math.ceil(x / recipe.action_repeat) for x in limits if isinstance(x, int)]
        limit = recipe.step_limit or min(known, default=None)
        rate = frame_rate(env, recipe.action_repeat)
        return About(recipe.name, self._origin, {"": spaces}, {}, limit, rate, renders(env))

    def reset(self, seed: int | None) -> Any:
        self._steps = 0
        result = self._env.reset(**self._recipe.reset_arguments(seed))
        is_pair = isinstance(result, tuple) and len(result) == 2
        return (result[0], self._with_mask(result[1])) if is_pair else result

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
        truncated = truncated or self._steps == self._recipe.step_limit
        if truncated:
            with suppress(Exception):  # No action follows, so it need not have a mask.
                info = self._with_mask(info)
        elif not terminated:
            info = self._with_mask(info)
        return observation, total, terminated, truncated, info

    def render(self) -> Any:
        return draw(self._env, layers_of(self._env)[-1])

    def close(self) -> None:
        self._env.close()

    def _with_mask(self, info: Any) -> Any:
        if self._masks is None or not isinstance(info, dict):
            return info
        return {MASK: self._masks(), **info}
