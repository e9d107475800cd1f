"""Asking an environment what a step would have been worth, had the goal been another one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from asyncrl.envs.portable.infos import success_in
from asyncrl.envs.portable.wrapper_state import method_of
from asyncrl.errors import broken

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"


class Judge:
    """It calls the environment's methods for one step at a time, as `step` itself would."""

    def __init__(self, env: Any, name: str) -> None:
        self._name = name
        self._compute_reward = method_of(env, "compute_reward")
        self._compute_terminated = method_of(env, "compute_terminated")
        self._ends_at_goal = False
        """Without `compute_terminated`, this is learned from the real successes."""

    def __call__(self, steps: list[Any]) -> tuple[Any, Any] | None:
        """Each step has its achieved goal, some goals, its `info`, and whether it terminated.

        A step's first goal is the real one. Returns the reward and the termination for each goal
        of each step, or None if the environment has no `compute_reward`.
        """
        if self._compute_reward is None:
            return None
        judged = [self._judge(*step) for step in steps]
        return np.array([rewards for rewards, _ in judged]), np.array([ends for _, ends in judged])

    def _judge(self, achieved: Any, goals: list[Any], info: Any, terminated: bool) -> Any:
        rewards = [self._reward(achieved, goal, info) for goal in goals]
        ends = self._stated_endings(achieved, goals, info)
        if ends is None:
            best = self._reward(achieved, achieved, info)
            reached = [reward >= best for reward in rewards]
            stated = success_in(info) if isinstance(info, Mapping) else None
            if reached[0] if stated is None else stated:
                reached[0], self._ends_at_goal = True, terminated
            ends = [self._ends_at_goal and is_reached for is_reached in reached]
        has_failed = terminated and not ends[0]  # It would have ended whatever the goal was.
        return rewards, [has_failed or is_ending for is_ending in ends]

    def _reward(self, achieved: Any, goal: Any, info: Any) -> float:
        reward = np.asarray(self._compute_reward(achieved, goal, info))
        if reward.size != 1 or reward.dtype.kind not in "biuf" or not np.isfinite(reward).all():
            raise broken(self._name, f"compute_reward should give a finite number, not {reward!r}")
        return float(reward.item())

    def _stated_endings(self, achieved: Any, goals: list[Any], info: Any) -> list[bool] | None:
        if self._compute_terminated is None:
            return None
        try:
            return [bool(self._compute_terminated(achieved, goal, info)) for goal in goals]
        except NotImplementedError:  # As in the base class of Gymnasium-Robotics.
            return None
