"""Batches that step their simulations, in turn or side by side.

Gymnasium's SyncVectorEnv spends more on merging `info` than a small environment spends
on its step, and hands final observations over by reference, so these are plain loops.
"""

import logging
import time
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from asyncrl.envs.batch import EnvBatch, Infos, Step
from asyncrl.envs.copies import FAULTS, Copies
from asyncrl.envs.intake import Intake, Misfit, NotFinite, as_number
from asyncrl.envs.policies import SOLE, Policies
from asyncrl.envs.portable.infos import numbers_in
from asyncrl.envs.portable.simulation import MASK, About
from asyncrl.envs.spaces import Observations
from asyncrl.errors import InputError, RunError, broken

_A_MOMENT, _OVERDUE = 0.001, 5.0


class SimulatedBatch(EnvBatch):
    def __init__(self, copies: Copies, about: About, policies: Policies) -> None:
        self.copies, self.about = copies, about
        self._within = about.copies or 1
        """The environments in each simulation."""
        self.policies, self.size = policies, len(copies.simulations) * self._within
        self.step_limit, self.may_wait = about.step_limit, about.may_wait
        self.frames_per_second = about.frames_per_second or self.frames_per_second
        self._simulations, self._progress = copies.simulations, copies.monitor.progress
        self._intakes = {
            name: Intake(spaces, self.size * spaces.width, f"environment {about.name}")
            for name, spaces in policies.items()
        }

    @abstractmethod
    def _begin(self, copy: int, first: Any) -> None:
        """Store what a copy's reset has returned."""

    @abstractmethod
    def _step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        """Step every copy, and `_recover` any that fails."""

    def reset(self, seeds: Sequence[int]) -> dict[str, Observations]:
        try:
            seeded = list(enumerate(seeds[:: self._within]))
            self.copies.start("reset", seeded)
            for copy, seed in seeded:
                try:
                    self._begin(copy, self.copies.reset(copy, seed))
                except FAULTS as error:
                    self._recover(copy, error, {})
                self._progress(0)
            self._check({})
        except Misfit as misfit:
            raise self._broken(misfit) from None
        return {name: intake.observations for name, intake in self._intakes.items()}

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        self.copies.steps += 1
        try:
            steps = self._step(actions)
            self._check(steps)
        except Misfit as misfit:
            raise self._broken(misfit) from None
        if self.copies.is_failing:
            ended = (x.terminated | x.truncated for x in steps.values())
            self.copies.count_episodes(
                sum(int(x.reshape(self.size, -1).any(1).sum()) for x in ended)
            )
        return steps

    def call(self, method: str, arguments: list[Any], keywords: dict[str, Any]) -> None:
        self.copies.call(method, arguments, keywords)

    def wrapper_state(self) -> dict[str, Any]:
        return self.copies.wrapper_state()

    def restore_wrappers(self, state: dict[str, Any]) -> None:
        self.copies.restore_wrappers(state)

    def render(self) -> np.ndarray:
        frame = self._simulations[0].render()
        if not isinstance(frame, np.ndarray) or frame.ndim != 3 or frame.shape[2] not in (3, 4):
            raise InputError(
                f"{self.about.name} cannot be shown: with render_mode='rgb_array' its render() "
                "should return a (height, width, 3) array."
            )
        return np.ascontiguousarray(frame[..., :3], np.uint8)

    def close(self) -> None:
        self.copies.close()

    def _width_of(self, policy: str) -> int:
        """The rows of one simulation."""
        return self.policies[policy].width * self._within

    def _broken(self, misfit: Misfit) -> RunError:
        return broken(self.about.name, misfit)

    def _check(self, steps: dict[str, Step]) -> None:
        """Rebuild copies until every number is finite."""
        while True:
            try:
                for name, intake in self._intakes.items():
                    intake.check(steps[name].rewards if steps else None)
                return
            except NotFinite as error:
                self._recover(error.row // self._width_of(name), error, steps)

    def _recover(self, copy: int, error: BaseException, steps: dict[str, Step]) -> None:
        """Take a copy's rows out of the `steps`, and begin a new episode in a new copy."""
        for name, intake in self._intakes.items():
            width = self._width_of(name)
            intake.clear(rows := slice(copy * width, (copy + 1) * width))
            if step := steps.get(name):
                dropped = np.zeros_like(step.valid) if step.dropped is None else step.dropped
                dropped[rows], steps[name] = True, step._replace(dropped=dropped)
                for values in (step.rewards, step.terminated, step.truncated, step.valid):
                    values[rows] = 0
                if step.waiting is not None:
                    step.waiting[rows] = False
        while self.copies.count_fault(copy, error):
            try:
                seed = self.copies.rebuild(copy)
                self._begin(copy, self._simulations[copy].reset(seed))
                return
            except FAULTS as again:
                error = again
        raise error


class SoloBatch(SimulatedBatch):
    """A batch of environments that have one agent each."""

    _expects_no_mask = _keeps_outcomes = False

    def __init__(self, copies: Copies, about: About, policies: Policies) -> None:
        super().__init__(copies, about, policies)
        self._resetting: dict[int, float] = {}
        """When each copy began the reset that it is still in, beside the others."""
        self._slowest_reset = 0.0

    def keep_outcomes(self) -> None:
        self._keeps_outcomes = True

    def judge_goals(self, steps: list[Any]) -> Any:
        is_free = (x for row, x in enumerate(self._simulations) if row not in self._resetting)
        return next(is_free, self._simulations[0]).judge_goals(steps)

    def _begin(self, copy: int, first: Any) -> None:
        self._resetting.pop(copy, None)
        observation, mask = unpack_reset(first)
        self._intakes[SOLE].show(copy, observation, mask)
        self._expects_no_mask = mask is None and self.policies[SOLE].mask == "none"

    def _step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        intake, spaces, rewards = self._intakes[SOLE], self.policies[SOLE], np.empty(self.size)
        terminated, truncated = np.zeros(self.size, bool), np.zeros(self.size, bool)
        has_mask, autoresets, info = spaces.mask == "info", self.copies.recipe.autoresets, None
        seen, valid, infos = intake.observations, np.ones(self.size, bool), Infos()
        step = Step(seen, rewards, terminated, truncated, intake.finals, valid, None, infos)
        whole: dict[int, Any] | None = {} if self._keeps_outcomes else None
        steps = {SOLE: step if whole is None else step._replace(whole_infos=whole)}
        chosen, began = list(enumerate(spaces.actions.for_env(actions[SOLE]))), time.monotonic()
        if self._resetting:
            chosen = [(row, action) for row, action in chosen if row not in self._resetting]
            valid[list(self._resetting)], rewards[:] = False, 0
        self.copies.start("step", chosen)
        for row, action in chosen:
            simulation = self._simulations[row]
            try:
                result = simulation.step(action)
                try:
                    observation, reward, is_terminal, is_truncated, info = result
                    mask = info.get(MASK) if has_mask else None
                except (TypeError, ValueError, AttributeError):
                    raise Misfit(
                        "step() should return (observation, reward, terminated, truncated, info)"
                    ) from None
                rewards[row] = reward if type(reward) is float else as_number(reward)
                if whole is not None:
                    whole[row] = _copy_of(info)
                if is_terminal:
                    terminated[row] = True
                if (whole is not None) if is_terminal else is_truncated:
                    truncated[row] = True
                    intake.write_final(row, observation, mask)
                if is_terminal or is_truncated or not autoresets:
                    infos[row] = numbers_in(info)
                if not (is_terminal or is_truncated):
                    intake.show(row, observation, mask)
                elif autoresets and self.copies.are_side_by_side:
                    simulation.start("reset", None)
                    self._resetting[row] = time.monotonic()
                elif autoresets:
                    intake.show(row, *unpack_reset(simulation.reset(None)))
            except FAULTS as error:
                self._recover(row, error, steps)
            self._progress(1)
        if self._resetting:
            self._collect_resets(steps, time.monotonic() - began)
        if self._expects_no_mask and isinstance(info, dict) and MASK in info:
            self._expects_no_mask = False
            logging.getLogger("asyncrl").warning(
                f"warning: environment {self.about.name}: its {MASK} is ignored, because reset() "
                "gives none. Return a mask in the info of reset() too."
            )
        return steps

    def _collect_resets(self, steps: dict[str, Step], step_seconds: float) -> None:
        """Wait for them only as long as that costs less than the steps that they would miss."""
        share = len(self._resetting) / self.size
        deadline = time.monotonic() + max(_A_MOMENT, step_seconds * share)
        # A reset that never ends has to hold up the batch, where the watchdog sees it.
        overdue = max(_OVERDUE, 3 * max([self._slowest_reset, *self.copies.reset_seconds]))
        while True:
            for row, since in list(self._resetting.items()):
                now = time.monotonic()
                may_stay = self.copies.monitor.leaves_behind and now - since < overdue
                seconds = max(0.0, deadline - now) if steps[SOLE].valid[row] else 0.0
                if not may_stay or self._simulations[row].is_ready(seconds):
                    self._finish_reset(row, since, steps)
            if len(self._resetting) < self.size:
                return
            time.sleep(_A_MOMENT)

    def _finish_reset(self, row: int, since: float, steps: dict[str, Step]) -> None:
        try:
            self._begin(row, self._simulations[row].reset(None))
        except FAULTS as error:
            self._recover(row, error, steps)
        self._slowest_reset = max(self._slowest_reset, time.monotonic() - since)
        self._progress(0)


def _copy_of(info: Any) -> Any:
    """The environment may reuse its dictionaries and arrays. Other objects may not be copyable."""
    if isinstance(info, dict):
        return {key: _copy_of(value) for key, value in info.items()}
    return info.copy() if isinstance(info, np.ndarray | list) else info


def unpack_reset(result: Any) -> tuple[Any, Any]:
    """The observation and the action mask in the result of a single-agent `reset`."""
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise Misfit("reset() should return (observation, info)")
    return result[0], result[1].get(MASK)
