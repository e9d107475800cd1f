"""Recording agents that decide at different times, as those of a Unity scene may.

Each row's transitions fill its own column, at its own pace. The rollout ends when one column is
full. A shorter one ends with a truncation, and its remaining rows are not valid.
"""

import numpy as np

from asyncrl.config.settings import Settings
from asyncrl.envs.batch import Step
from asyncrl.envs.portable.simulation import MASK
from asyncrl.envs.scoring import Episode
from asyncrl.errors import InputError
from asyncrl.learning.loop import EnvironmentLoop
from asyncrl.learning.rollouts import Buffer
from asyncrl.rl.trajectory import Named, Trajectory


class StaggeredRecorder:
    """While no agent waits, it records what `RolloutRecorder` does."""

    def __init__(self, loop: EnvironmentLoop, settings: Settings, records_policy: bool) -> None:
        self._loop = loop
        self._has_burn_in = settings.burn_in > 0
        self._buffers = {
            name: _Columns(name, loop, settings, records_policy) for name in loop.policies
        }

    @property
    def continues(self) -> bool:
        """Whether each row of the latest trajectories goes on from where the earlier ones ended."""
        return all(buffer.continues for buffer in self._buffers.values())

    def unroll(self) -> tuple[dict[str, Trajectory], list[Episode]]:
        """Each policy's trajectory, which the next call overwrites, and the episodes that ended."""
        buffers, seen = self._buffers.items(), self._loop.observations
        for _, buffer in buffers:
            buffer.begin()
        while not any(buffer.is_full for _, buffer in buffers):
            for name, buffer in buffers:
                buffer.note_observations(seen[name])
            steps = self._loop.step()
            is_in_step = not any(x.waiting is not None and x.waiting.any() for x in steps.values())
            if self._has_burn_in and not is_in_step:
                raise InputError(
                    "these agents decide at different times, so their rollouts do not join up "
                    "for a burn-in. Set algo.burn_in=0."
                )
            for name, buffer in buffers:
                buffer.append(steps[name], is_in_step)
        episodes = [x for name, buffer in buffers for x in buffer.finish(seen[name])]
        return {name: buffer.trajectory() for name, buffer in buffers}, episodes


class _Columns(Buffer):
    """A waiting row keeps its observation, action, outputs and state until its outcome arrives.

    So every step is written at each column's cursor, and only a cursor that moves keeps it.
    """

    continues = True
    _ends_in_gap = False

    @property
    def is_full(self) -> bool:
        return bool(self._cursors.max() == len(self._rewards))

    def begin(self) -> None:
        length, size = self._rewards.shape
        self._start_state = self._policy.state
        self._cursors, self._rows = np.zeros(size, int), np.arange(size)
        self._finals: dict[tuple[int, int], Named] = {}
        """The observation after each truncation, by its step and its row."""
        self._infos = [None] * length
        for values in (self._rewards, self._terminated, self._truncated, self._valid):
            values[:] = 0
        self.dropped[:] = self._cut_short[:] = False
        self.continues, self._ends_in_gap = not self._ends_in_gap, False

    def note_observations(self, observations: Named) -> None:
        for name, values in observations.items():
            self._observations[name][self._cursors, self._rows] = values

    def append(self, step: Step, is_in_step: bool) -> None:
        """An absent agent takes up a row only if all agents are in step, which keeps them level."""
        at = (self._cursors, self._rows)
        self._actions[at], self._rewards[at] = self._policy.actions, step.rewards
        self._terminated[at], self._truncated[at] = step.terminated, step.truncated
        self._valid[at], self._restarts[at] = step.valid, self._restarted
        for name, values in self._policy.outputs.items() if self._records_policy else ():
            if name not in self._outputs:
                self._outputs[name] = np.stack([values] * len(self._rewards))
            self._outputs[name][at] = values
        if step.dropped is not None:
            self.dropped[at] = step.dropped
        has_no_outcome = self.dropped[at] | (step.truncated & ~step.valid)
        for row in (step.terminated | step.truncated | has_no_outcome).nonzero()[0].tolist():
            t = int(self._cursors[row])
            self._infos[t] = {**(self._infos[t] or {}), row: (step.infos or {}).get(row, {})}
            if has_no_outcome[row]:
                self._truncate_before(t, row)
            elif step.truncated[row]:
                finals = step.final_observations
                self._finals[t, row] = {name: x[row].copy() for name, x in finals.items()}
        self._cursors = self._cursors + (step.valid | has_no_outcome | is_in_step)
        waiting = False if step.waiting is None else step.waiting
        self._restarted = np.where(waiting, self._restarted, step.restarted)

    def finish(self, observations: Named) -> list[Episode]:
        """Close the columns, given what each row acts on next. Returns the episodes that ended."""
        length = len(self._rewards)
        for row in (self._cursors < length).nonzero()[0].tolist():
            self._pad(int(self._cursors[row]), row, observations)
        episodes = [episode for episode in self.episodes() if episode.length]
        self._truncated &= self._valid
        for row in self._rows.tolist():
            following = {name: x[row] for name, x in observations.items()}
            self._finals.setdefault((length - 1, row), following)
        finals = [self._finals[place] for place in sorted(self._finals)]
        self._bootstraps = {0: {name: np.stack([x[name] for x in finals]) for name in observations}}
        return episodes

    def _pad(self, t: int, row: int, observations: Named) -> None:
        for name, values in observations.items():
            self._observations[name][t:, row] = values[row]
        if not self._restarted[row]:
            self._truncate_before(t, row)
            self._ends_in_gap = True
        # The losses are computed for these rows too, so each action has to be a possible one.
        if MASK in observations:
            self._observations[MASK][t:, row] = 1
        self._actions[t:, row], self._restarts[t:, row] = self._policy.actions[row], True
        for name, values in self._outputs.items():
            values[t:, row] = self._policy.outputs[name][row]

    def _truncate_before(self, t: int, row: int) -> None:
        """No return may reach step `t`, whose observation is the one to bootstrap from."""
        last = (t - 1, row)
        if t == 0:
            self.continues = False
        elif self._valid[last] and not (self._terminated[last] or self._truncated[last]):
            self._cut_short[last] = True
            self._finals[last] = {name: x[t, row].copy() for name, x in self._observations.items()}
