"""Hindsight experience replay (Andrychowicz et al. 2017), with the strategy called "future".

An actor has the environment, so it chooses the goals and asks for their rewards. A replay then
needs no environment, and what it stores can be saved like any other step.
"""

import copy
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from asyncrl.config.settings import Settings
from asyncrl.envs.goals import Goals
from asyncrl.envs.policies import SOLE
from asyncrl.envs.scoring import Episode
from asyncrl.learning.loop import EnvironmentLoop
from asyncrl.learning.rollouts import RolloutRecorder
from asyncrl.rl.n_step import n_step_transitions
from asyncrl.rl.trajectory import REWARDS, TERMINATED, Named, Trajectory

_HORIZON = 500
"""A step waits at most this many steps for the end of its episode."""


class _Held(NamedTuple):
    trajectory: Trajectory
    continues: bool
    infos: list[Any]
    achieved: Named
    """[T * B, ...]: after each step."""
    desired: Named
    """[T * B, ...]: before each step."""


class HindsightRecorder(RolloutRecorder):
    """It holds each rollout back until the rest of its episodes is known."""

    def __init__(self, loop: EnvironmentLoop, settings: Settings, rng: np.random.Generator) -> None:
        super().__init__(loop, settings, records_policy=False)
        loop.envs.keep_outcomes()
        self._goals, self._rng = Goals(loop.envs.policies[SOLE]), rng
        self._count = settings.replay.hindsight_goals
        self._held: deque[_Held] = deque()
        self._continues = True

    @property
    def continues(self) -> bool:
        return self._continues

    def unroll(self) -> tuple[dict[str, Trajectory], list[Episode]]:
        """At least one new rollout is taken each time, so actors and learner keep in step."""
        episodes = self._take_rollout()
        while (last_steps := self._last_steps()) is None:
            episodes += self._take_rollout()
        hindsight = self._relabel(last_steps)
        trajectory, self._continues, *_ = self._held.popleft()
        return {SOLE: trajectory._replace(hindsight=hindsight)}, episodes

    def _take_rollout(self) -> list[Episode]:
        trajectories, episodes = super().unroll()
        trajectory, infos = copy.deepcopy(trajectories[SOLE]), list(self._buffers[SOLE].whole_infos)
        steps = n_step_transitions(trajectory, 1, 1.0)
        goals = (
            self._goals.achieved(steps.next_observations),
            self._goals.desired(steps.observations),
        )
        self._held.append(_Held(trajectory, super().continues, infos, *goals))
        return episodes

    def _last_steps(self) -> np.ndarray | None:
        """For each step of the oldest rollout, the time of its episode's last one, once known."""
        stops = np.concatenate([x.trajectory.truncated for x in self._held])
        is_gap = ~np.concatenate([x.trajectory.valid for x in self._held])
        stops |= is_gap
        stops[:-1] |= is_gap[1:]
        if len(stops) < self._length + _HORIZON and not stops[self._length - 1 :].any(axis=0).all():
            return None
        times = np.where(stops, np.arange(len(stops))[:, None], len(stops) - 1)
        return np.minimum.accumulate(times[::-1])[::-1][: self._length]

    def _relabel(self, last_steps: np.ndarray) -> Named:
        trajectory, _, infos, achieved, desired = self._held[0]
        length, width = trajectory.valid.shape
        shape, first_steps = (length, width, self._count), np.arange(length)[:, None, None]
        times = self._rng.integers(first_steps, last_steps[..., None], shape, endpoint=True)
        goals, steps = self._achieved_at(times), []
        for t, row in np.argwhere(trajectory.valid).tolist():
            outcome, real = (self._goals.for_env(x, t * width + row) for x in (achieved, desired))
            others = [self._goals.for_env(goals, t, row, k) for k in range(self._count)]
            steps.append(
                (outcome, [real, *others], infos[t][row], bool(trajectory.terminated[t, row]))
            )
        rewards, terminated = np.zeros(shape), np.zeros(shape, bool)
        if steps:
            judged = self._loop.envs.judge_goals(steps)
            rewards[trajectory.valid], terminated[trajectory.valid] = (x[:, 1:] for x in judged)
        return goals | {REWARDS: self._buffers[SOLE].shaped(rewards), TERMINATED: terminated}

    def _achieved_at(self, times: np.ndarray) -> Named:
        numbers, rows = np.divmod(times, self._length)
        places = rows * times.shape[1] + np.arange(times.shape[1])[:, None]
        examples = self._held[0].achieved.items()
        goals = {name: np.empty((*times.shape, *x.shape[1:]), x.dtype) for name, x in examples}
        for number in np.unique(numbers).tolist():
            is_there = numbers == number
            for name, values in self._held[number].achieved.items():
                goals[name][is_there] = values[places[is_there]]
        return goals
