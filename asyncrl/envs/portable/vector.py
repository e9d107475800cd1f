"""A Gymnasium vector environment, whose three ways to reset are made to look alike."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from asyncrl.envs.portable.infos import numbers_in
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
from asyncrl.errors import InputError, broken

_NEXT_STEP, _SAME_STEP, _DISABLED = _MODES = ("NextStep", "SameStep", "Disabled")


class VectorStep(NamedTuple):
    observations: Any
    masks: Any
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    resetting: np.ndarray
    """The rows that spend their next step on a reset. Their observations and masks mean nothing."""
    finals: dict[int, tuple[Any, Any]]
    """The last observation and mask of each truncated row."""
    infos: dict[int, dict[str, float]]


def is_vector(env: Any) -> bool:
    return hasattr(env, "num_envs") and hasattr(env, "single_action_space")


class Vector(Simulation):
    """`reset` gives the observations and the masks, and `step` gives a `VectorStep`."""

    def __init__(self, env: Any, recipe: Recipe, origin: str) -> None:
        self._env, self._recipe, self._origin = env, recipe, origin
        self.wrappers = WrapperState(env)
        self._masks = method_of(env, "action_masks") if recipe.masks else None
        self._none = self._resetting = np.zeros(env.num_envs, bool)
        # The metadata may be a class's, which its other instances have changed.
        own = attributes_of(layers_of(env)[-1]).get("autoreset_mode")
        mode = own or (getattr(env, "metadata", None) or {}).get("autoreset_mode", _NEXT_STEP)
        self._mode = getattr(mode, "value", mode)
        if self._mode not in _MODES:
            raise InputError(f"{recipe.name} has the unknown autoreset_mode {mode!r}.")

    def about(self) -> About:
        env, name = self._env, self._recipe.name
        spaces = {"": encode_both(env.single_observation_space, env.single_action_space)}
        limit, rate = self._recipe.step_limit, frame_rate(env, 1)
        return About(name, self._origin, spaces, {}, limit, rate, renders(env), False, env.num_envs)

    def reset(self, seed: int | None) -> Any:
        self._resetting = self._none
        return self._reset(**self._recipe.reset_arguments(seed))

    def step(self, action: Any) -> VectorStep:
        result, shape = self._env.step(action), self._none.shape
        try:
            seen, rewards, terminated, truncated, info = result
            rewards = np.asarray(rewards, np.float64).reshape(shape)
            terminated = np.asarray(terminated, bool).reshape(shape)
            truncated = np.asarray(truncated, bool).reshape(shape) > terminated
            masks = self._masks_in(info)
        except (TypeError, ValueError, AttributeError):
            raise broken(
                self._recipe.name,
                f"step() should return the observations, {shape[0]} rewards, {shape[0]} flags for "
                "terminated and for truncated, and a dictionary",
            ) from None
        if self._resetting is not self._none and np.count_nonzero(rewards[self._resetting]):
            raise broken(
                self._recipe.name,
                "it gave a reward in the step after an episode's end, which should only reset. If "
                'it resets at once, set its metadata["autoreset_mode"] to AutoresetMode.SAME_STEP',
            )
        self._resetting, ended = self._none, terminated | truncated
        step = VectorStep(seen, masks, rewards, terminated, truncated, self._none, {}, {})
        if not self._recipe.autoresets:
            step.infos[0] = numbers_in(row_of(info, 0))
        return self._ending(step, ended, info) if np.count_nonzero(ended) else step

    def call(self, method: str, arguments: list[Any], keywords: dict[str, Any]) -> None:
        """Gymnasium's own vector environments pass a call on to their copies."""
        if method_of(self._env, method) is None and method_of(self._env, "call") is not None:
            method, arguments = "call", [method, *arguments]
        super().call(method, arguments, keywords)

    def render(self) -> Any:
        frames = draw(self._env, layers_of(self._env)[-1])
        return None if frames is None else frames[0]

    def close(self) -> None:
        self._env.close()

    def _ending(self, step: VectorStep, ended: np.ndarray, info: Any) -> VectorStep:
        is_same_step = self._mode == _SAME_STEP
        last_info = info.get("final_info", {}) if is_same_step else info
        for row in ended.nonzero()[0].tolist():
            last = row_of(last_info, row)
            step.infos[row] = numbers_in(last)
            if not step.truncated[row]:
                continue
            if not is_same_step:
                step.finals[row] = (row_of(step.observations, row), row_of(step.masks, row))
            elif "final_obs" in info:
                step.finals[row] = (row_of(info["final_obs"], row), last.get(MASK))
            else:
                raise broken(self._recipe.name, "it truncated an episode, and gave no final_obs")
        if self._mode == _NEXT_STEP:
            self._resetting = ended
        if self._mode != _DISABLED:
            return step._replace(resetting=self._resetting)
        step = step._replace(rewards=step.rewards.copy(), terminated=step.terminated.copy())
        options = self._recipe.reset_arguments(None).get("options", {})
        seen, masks = self._reset(options={**options, "reset_mask": ended})
        if masks is not None and step.masks is not None:  # A reset says nothing of the other rows.
            masks = [row_of(masks if x else step.masks, row) for row, x in enumerate(ended)]
        return step._replace(observations=seen, masks=masks)

    def _reset(self, **arguments: Any) -> tuple[Any, Any]:
        result = self._env.reset(**arguments)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise broken(self._recipe.name, "reset() should return (observations, info)")
        return result[0], self._masks_in(result[1])

    def _masks_in(self, info: Any) -> Any:
        masks = info.get(MASK)
        return self._masks() if masks is None and self._masks is not None else masks


def row_of(batch: Any, row: int) -> Any:
    """A copy of one row. In an `info`, the flags under `_NAME` say which rows have a `NAME`."""
    if isinstance(batch, Mapping):
        flagged = {f"_{key}" for key in batch}
        present = (k for k in batch if k not in flagged and row_of(batch.get(f"_{k}", True), row))
        return {key: row_of(batch[key], row) for key in present}
    if isinstance(batch, tuple):
        return tuple(row_of(part, row) for part in batch)
    if not (isinstance(batch, list) or getattr(batch, "ndim", 0) > 0) or row >= len(batch):
        return batch
    return batch[row].copy() if isinstance(batch[row], np.ndarray) else batch[row]
