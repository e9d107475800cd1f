"""The acting loop: environments and policies in, trajectories out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from asyncrl.config.settings import Settings
from asyncrl.envs.batch import EnvBatch, Figures, Step
from asyncrl.envs.scoring import Episode, ScoreKeeper
from asyncrl.envs.spaces import Spaces
from asyncrl.rl.exploration import Behaviour, choose_actions
from asyncrl.rl.noise import Held, Noise, Pink
from asyncrl.rl.trajectory import Named, Trajectory
from asyncrl.training.meter import Meter


class Mind(NamedTuple):
    """How one policy acts in all its rows."""

    policy: Callable[[Named, Named], Named]
    initial_state: Named
    noise: Noise | None = None
    records_policy: bool = False


class Actor:
    def __init__(
        self,
        envs: EnvBatch,
        seeds: list[int],
        minds: dict[str, Mind],
        settings: Settings,
        rng: np.random.Generator,
        meter: Meter,
    ) -> None:
        """The `seeds` are the environments', and `rng` chooses the actions."""
        self._envs = envs
        self._meter = meter
        self._length = settings.algo.rollout_length
        first = envs.reset(seeds)
        self._tracks = {
            name: _Track(name, spaces, minds[name], first[name], settings, rng)
            for name, spaces in envs.policies.items()
        }

    def unroll(
        self, behaviours: dict[str, Behaviour]
    ) -> tuple[dict[str, Trajectory], list[Episode]]:
        """Each policy's rollout, good until the next one, and the episodes that ended meanwhile."""
        tracks = self._tracks.items()
        for t in range(self._length):
            actions = {name: track.choose(t, behaviours[name]) for name, track in tracks}
            self._meter.lap("act")
            steps = self._envs.step(actions)
            self._meter.lap("environment")
            for name, track in tracks:
                track.record(t, steps[name])
        episodes = [episode for _, track in tracks for episode in track.episodes()]
        return {name: track.trajectory() for name, track in tracks}, episodes


class _Track:
    """One policy's rows. A step only copies, since a NumPy call costs the same for a rollout."""

    def __init__(
        self,
        name: str,
        spaces: Spaces,
        mind: Mind,
        first: Named,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        size = len(next(iter(first.values())))
        rows = (settings.algo.rollout_length, size)
        self._mind = mind
        self._env_settings = settings.env
        self._rng = rng
        self._scores = ScoreKeeper(size, name)
        self._current, self._state = first, mind.initial_state
        self._restarted = np.ones(size, bool)
        self._observations = spaces.allocate(*rows)
        self._actions = spaces.allocate_actions(*rows)
        self._outputs: Named = {}
        self._rewards = np.zeros(rows)
        self._terminated, self._truncated, self._valid = np.zeros((3, *rows), bool)
        self._life_lost, self._restarts = np.zeros((2, *rows), bool)
        self._figures: list[Figures | None] = [None] * rows[0]

    def choose(self, t: int, behaviour: Behaviour) -> np.ndarray:
        if t == 0:
            self._start_state = self._state
            self._after_cuts: list[Named] = []
        for name, values in self._current.items():
            self._observations[name][t] = values
        outputs = self._mind.policy(self._current, self._state)
        if self._state:
            self._restarts[t] = self._restarted
            self._state = {name: outputs.pop(name) for name in self._state}
        self._actions[t] = choose_actions(outputs, behaviour, self._rng, self._mind.noise)
        if self._mind.records_policy:
            if not self._outputs:
                self._outputs = {k: np.stack([x] * len(self._rewards)) for k, x in outputs.items()}
            for name, rows in self._outputs.items():
                rows[t] = outputs[name]
        return self._actions[t]

    def record(self, t: int, step: Step) -> None:
        self._rewards[t] = step.rewards
        self._terminated[t] = step.terminated
        self._truncated[t] = step.truncated
        self._valid[t] = step.valid
        self._figures[t] = step.figures
        if step.life_lost is not None and self._env_settings.end_on_life_loss:
            self._life_lost[t] = step.life_lost
        self._current = step.observations
        if self._mind.noise is not None:
            self._mind.noise.reset(step.restarted)
        if self._state:  # A lost life is an ending for the learner, but not for the memory.
            self._restarted = step.restarted
            self._state = _where(self._restarted, self._mind.initial_state, self._state)
        is_last = t == len(self._rewards) - 1
        if is_last or np.count_nonzero(step.truncated):
            finals, cut = step.final_observations, step.truncated & ~self._life_lost[t]
            if is_last:
                self._after_cuts.append(_where(cut, finals, self._current))
            else:
                self._after_cuts.append({name: x[cut] for name, x in finals.items()})

    def episodes(self) -> list[Episode]:
        """Those that ended in this rollout, with their raw scores."""
        ended = self._terminated | self._truncated
        episodes = self._scores.record(self._rewards, self._valid, ended, self._figures)
        if isinstance(self._mind.noise, Pink):
            self._mind.noise.note_rewards(self._actions[self._valid], self._rewards[self._valid])
        if isinstance(self._mind.noise, Held | Pink):
            for row, episode in zip(ended.nonzero()[1].tolist(), episodes, strict=True):
                self._mind.noise.note_score(row, episode.score)
        return episodes

    def trajectory(self) -> Trajectory:
        """As the learner sees it: with shaped rewards, and an ending at each lost life."""
        settings = self._env_settings
        rewards = self._rewards.clip(-1, 1) if settings.clip_rewards else self._rewards
        return Trajectory(
            self._observations,
            self._actions,
            (rewards * settings.reward_scale).astype(np.float32),
            self._terminated | self._life_lost,
            self._truncated & ~self._life_lost,
            self._valid,
            {k: np.concatenate([cut[k] for cut in self._after_cuts]) for k in self._current},
            self._start_state,
            self._restarts,
            self._outputs,
            np.ones(self._rewards.shape[1], np.float32),
        )


def _where(rows: np.ndarray, chosen: Named, others: Named) -> Named:
    merged = {name: values.copy() for name, values in others.items()}
    for name, values in merged.items():
        values[rows] = chosen[name][rows]
    return merged
