"""Recording the acting loop's steps as trajectories."""

from itertools import compress
from typing import Any

import numpy as np

from asyncrl.config.settings import Settings
from asyncrl.envs.batch import Infos, Step
from asyncrl.envs.scoring import Episode, EpisodeTracker
from asyncrl.learning.loop import EnvironmentLoop, select_rows
from asyncrl.rl.noise import Held, Pink, parts_of
from asyncrl.rl.trajectory import Named, Trajectory


class RolloutRecorder:
    def __init__(self, loop: EnvironmentLoop, settings: Settings, records_policy: bool) -> None:
        self._loop = loop
        self._length = settings.algo.rollout_length
        self._buffers = {
            name: Buffer(name, loop, settings, records_policy) for name in loop.policies
        }

    @property
    def continues(self) -> bool:
        """Whether each row of the latest trajectories goes on from where the earlier ones ended."""
        return not any(buffer.dropped[0].any() for buffer in self._buffers.values())

    def unroll(self) -> tuple[dict[str, Trajectory], list[Episode]]:
        """Each policy's trajectory, which the next call overwrites, and the episodes that ended."""
        buffers = self._buffers.items()
        for t in range(self._length):
            for name, buffer in buffers:
                buffer.before_step(t, self._loop.observations[name])
            steps = self._loop.step()
            for name, buffer in buffers:
                buffer.after_step(t, steps[name])
        episodes = [episode for _, buffer in buffers for episode in buffer.episodes()]
        return {name: buffer.trajectory() for name, buffer in buffers}, episodes


class Buffer:
    """One policy's rows. Each step only copies, and all else is done once for the rollout."""

    def __init__(
        self, name: str, loop: EnvironmentLoop, settings: Settings, records_policy: bool
    ) -> None:
        spaces = loop.envs.policies[name]
        rows = (settings.algo.rollout_length, size := loop.envs.size * spaces.width)
        self._policy = loop.policies[name]
        self._records_policy = records_policy
        self._env_settings = settings.env
        self._tracker = EpisodeTracker(size, name)
        self._restarted = np.ones(size, bool)
        self._observations = spaces.allocate(*rows)
        self._actions = spaces.actions.allocate(*rows)
        self._outputs: Named = {}
        self._rewards = np.zeros(rows)
        self._terminated, self._truncated, self._valid = np.zeros((3, *rows), bool)
        self._life_lost, self._restarts = np.zeros((2, *rows), bool)
        self.dropped, self._cut_short = np.zeros((2, *rows), bool)
        """Where a fault has ended an episode, and the last sound step before that."""
        self._infos: list[Infos | None] = [None] * rows[0]
        self.whole_infos: list[Any] = [None] * rows[0]

    def before_step(self, t: int, observations: Named) -> None:
        if t == 0:
            self._start_state = self._policy.state
            self._bootstraps: dict[int, Named] = {}
            self.dropped[:] = self._cut_short[:] = False
        for name, values in observations.items():
            self._observations[name][t] = values

    def after_step(self, t: int, step: Step) -> None:
        self._actions[t] = self._policy.actions
        self._rewards[t] = step.rewards
        self._terminated[t] = step.terminated
        self._truncated[t] = step.truncated
        self._valid[t] = step.valid
        self._infos[t], self.whole_infos[t] = step.infos, step.whole_infos
        if step.life_lost is not None and self._env_settings.end_on_life_loss:
            self._life_lost[t] = step.life_lost
        if self._start_state:
            self._restarts[t], self._restarted = self._restarted, step.restarted
        for name, values in self._policy.outputs.items() if self._records_policy else ():
            if name not in self._outputs:
                self._outputs[name] = np.stack([values] * len(self._rewards))
            self._outputs[name][t] = values
        if step.dropped is not None:
            self._drop(t, step.dropped)
        is_last = t == len(self._rewards) - 1
        if is_last or np.count_nonzero(step.truncated):
            finals, rows = step.final_observations, step.truncated & ~self._life_lost[t]
            if is_last:
                self._bootstraps[t] = select_rows(rows, finals, step.observations)
            else:
                self._bootstraps[t] = {name: x[rows] for name, x in finals.items()}

    def _drop(self, t: int, rows: np.ndarray) -> None:
        """The step before a fault counts as truncated, so no return reaches past it."""
        self.dropped[t] = rows
        if t > 0:
            truncated = self._truncated[t - 1]
            self._cut_short[t - 1] = (
                rows & self._valid[t - 1] & ~truncated & ~self._terminated[t - 1]
            )
            finals = {name: x[t].copy() for name, x in self._observations.items()}
            for name, earlier in self._bootstraps.get(t - 1, {}).items():
                finals[name][truncated] = earlier
            kept = truncated | self._cut_short[t - 1]
            self._bootstraps[t - 1] = {name: x[kept] for name, x in finals.items()}

    def episodes(self) -> list[Episode]:
        """The episodes that ended in this rollout, with their raw scores."""
        ended = self._terminated | self._truncated
        over = ended | self.dropped
        episodes = self._tracker.record(self._rewards, self._valid, over, self._infos)
        episodes = list(compress(episodes, ended[over]))
        for noise in parts_of(self._policy.noise):
            if isinstance(noise, Pink):
                noise.note_rewards(self._actions[self._valid], self._rewards[self._valid])
            if isinstance(noise, Held | Pink):
                for row, episode in zip(ended.nonzero()[1].tolist(), episodes, strict=True):
                    noise.note_score(row, episode.score)
        return episodes

    def shaped(self, rewards: np.ndarray) -> np.ndarray:
        settings = self._env_settings
        rewards = rewards.clip(-1, 1) if settings.clip_rewards else rewards
        return (rewards * settings.reward_scale).astype(np.float32)

    def trajectory(self) -> Trajectory:
        """As the learner sees it: with shaped rewards, and an ending at each lost life."""
        bootstraps = [self._bootstraps[t] for t in sorted(self._bootstraps)]
        return Trajectory(
            self._observations,
            self._actions,
            self.shaped(self._rewards),
            self._terminated | self._life_lost,
            (self._truncated | self._cut_short) & ~self._life_lost,
            self._valid,
            {k: np.concatenate([x[k] for x in bootstraps]) for k in self._observations},
            self._start_state,
            self._restarts,
            self._outputs,
            np.ones(self._rewards.shape[1], np.float32),
        )
