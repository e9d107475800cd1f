"""Batches that step their simulations one after another.

Gymnasium's SyncVectorEnv spends more on merging `info` than a small environment spends
on its step, and hands final observations over by reference, so these are plain loops.
"""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from asyncrl.envs.batch import EnvBatch, Step
from asyncrl.envs.intake import Intake, Misfit, as_number
from asyncrl.envs.policies import SOLE, Policies
from asyncrl.envs.portable.infos import numbers_in
from asyncrl.envs.portable.simulation import MASK, About, Simulation
from asyncrl.envs.spaces import Observations
from asyncrl.errors import InputError, broken


class SimulatedBatch(EnvBatch):
    def __init__(
        self,
        simulations: list[Simulation],
        about: About,
        policies: Policies,
        close: Callable[[], None],
        autoresets: bool,
    ) -> None:
        self.about = about
        self.policies, self.size = policies, len(simulations)
        self.step_limit = about.step_limit
        self.frames_per_second = about.frames_per_second or self.frames_per_second
        self._simulations = simulations
        self._close = close
        self._autoresets = autoresets
        self._intakes = {
            name: Intake(spaces, self.size * spaces.width, f"environment {about.name}")
            for name, spaces in policies.items()
        }

    def wrapper_state(self) -> dict[str, Any]:
        return self._simulations[0].wrapper_state()

    def restore_wrappers(self, state: dict[str, Any]) -> None:
        for simulation in self._simulations:
            simulation.restore_wrappers(state)

    def render(self) -> np.ndarray:
        frame = self._simulations[0].render()
        if not isinstance(frame, np.ndarray) or frame.ndim != 3 or frame.shape[2] not in (3, 4):
            raise InputError(
                f"{self.about.name} cannot be shown: with render_mode='rgb_array' its render() "
                "should return a (height, width, 3) array."
            )
        return np.ascontiguousarray(frame[..., :3], np.uint8)

    def close(self) -> None:
        self._close()


class SoloBatch(SimulatedBatch):
    """A batch of environments that have one agent each."""

    _expects_no_mask = False

    def reset(self, seeds: Sequence[int]) -> dict[str, Observations]:
        intake = self._intakes[SOLE]
        try:
            for row, seed in enumerate(seeds):
                observation, mask = unpack_reset(self._simulations[row].reset(seed))
                intake.show(row, observation, mask)
                self._expects_no_mask = mask is None and self.policies[SOLE].mask == "none"
            intake.check()
        except Misfit as misfit:
            raise broken(self.about.name, misfit) from None
        return {SOLE: intake.observations}

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        try:
            return {SOLE: self._step(self.policies[SOLE].to_env_actions(actions[SOLE]))}
        except Misfit as misfit:
            raise broken(self.about.name, misfit) from None

    def _step(self, actions: Any) -> Step:
        intake, rewards = self._intakes[SOLE], np.empty(self.size)
        terminated, truncated = np.zeros(self.size, bool), np.zeros(self.size, bool)
        has_mask, infos = self.policies[SOLE].mask == "info", {}
        for row, action in enumerate(actions):
            simulation = self._simulations[row]
            result = simulation.step(action)
            try:
                observation, reward, is_terminal, is_truncated, info = result
                mask = info.get(MASK) if has_mask else None
            except (TypeError, ValueError, AttributeError):
                raise Misfit(
                    "step() should return (observation, reward, terminated, truncated, info)"
                ) from None
            rewards[row] = reward if type(reward) is float else as_number(reward)
            if is_terminal:
                terminated[row] = True
            elif is_truncated:
                truncated[row] = True
                intake.write_final(row, observation, mask)
            if is_terminal or is_truncated or not self._autoresets:
                infos[row] = numbers_in(info)
            if not (is_terminal or is_truncated):
                intake.show(row, observation, mask)
            elif self._autoresets:
                intake.show(row, *unpack_reset(simulation.reset(None)))
            if self.on_progress is not None:
                self.on_progress()
        intake.check(rewards)
        if self._expects_no_mask and isinstance(info, dict) and MASK in info:
            self._expects_no_mask = False
            logging.getLogger("asyncrl").warning(
                f"warning: environment {self.about.name}: its {MASK} is ignored, because reset() "
                "gives none. Return a mask in the info of reset() too."
            )
        seen, valid = intake.observations, np.ones(self.size, bool)
        return Step(seen, rewards, terminated, truncated, intake.finals, valid, infos=infos)


def unpack_reset(result: Any) -> tuple[Any, Any]:
    """The observation and the action mask in the result of a single-agent `reset`."""
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise Misfit("reset() should return (observation, info)")
    return result[0], result[1].get(MASK)
