"""A batch of environments with several agents. An agent's row is not `valid` while it is away."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from asyncrl.envs.batch import Step
from asyncrl.envs.intake import Misfit, as_number
from asyncrl.envs.portable.scene import Turn
from asyncrl.envs.simulated import SimulatedBatch
from asyncrl.envs.spaces import Observations
from asyncrl.errors import broken


class SceneBatch(SimulatedBatch):
    _present: list[list[str]]
    """In each copy, who acts next."""
    _is_over = False
    _agent = ""
    """The one whose values are being taken in."""

    def reset(self, seeds: Sequence[int]) -> dict[str, Observations]:
        self._present = [[] for _ in seeds]
        with self._blaming():
            for copy, seed in enumerate(seeds):
                self._show(copy, self._simulations[copy].reset(seed))
            for intake in self._intakes.values():
                intake.check()
        return {name: intake.observations for name, intake in self._intakes.items()}

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        chosen = {name: x.to_env_actions(actions[name]) for name, x in self.policies.items()}
        steps = {name: self._empty_step(name) for name in self.policies}
        with self._blaming():
            for copy, simulation in enumerate(self._simulations):
                rows = {agent: self._rows[copy][agent] for agent in self._present[copy]}
                turn = Turn(*simulation.step({k: chosen[p][row] for k, (p, row) in rows.items()}))
                for agent, (policy, row) in rows.items():
                    self._record(turn, agent, steps[policy], policy, row)
                self._show(copy, turn.seen)
                if copy == 0:
                    self._is_over = turn.is_over
                if self.on_progress is not None:
                    self.on_progress()
            for name, intake in self._intakes.items():
                intake.check(steps[name].rewards)
        return steps

    def is_over(self, steps: dict[str, Step]) -> bool:
        return self._is_over

    @cached_property
    def _rows(self) -> list[dict[str, tuple[str, int]]]:
        """For each copy, each agent's policy and row."""
        return [
            {
                agent: (name, copy * spaces.width + seat)
                for name, spaces in self.policies.items()
                for seat, agent in enumerate(spaces.agents)
            }
            for copy in range(self.size)
        ]

    def _empty_step(self, policy: str) -> Step:
        intake, size = self._intakes[policy], self.size * self.policies[policy].width
        terminated, truncated, valid = np.zeros((3, size), bool)
        seen, rewards = intake.observations, np.zeros(size)
        return Step(seen, rewards, terminated, truncated, intake.finals, valid, infos={})

    def _record(self, turn: Turn, agent: str, step: Step, policy: str, row: int) -> None:
        self._agent = agent
        step.valid[row] = True
        step.rewards[row] = as_number(turn.rewards[agent])
        if step.infos is not None and agent in turn.infos:
            step.infos[row] = turn.infos[agent]
        if agent not in turn.endings:
            return
        if turn.endings[agent] is None:
            step.terminated[row] = True
        else:
            step.truncated[row] = True
            self._intakes[policy].cut(row, *turn.endings[agent])

    def _show(self, copy: int, seen: dict[str, Any]) -> None:
        self._present[copy] = list(seen)
        for agent, sight in seen.items():
            self._agent = agent
            policy, row = self._rows[copy][agent]
            self._intakes[policy].show(row, *sight)
        self._agent = ""

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except Misfit as misfit:
            whose = f"for {self._agent}, " if self._agent else ""
            raise broken(self.about.name, f"{whose}{misfit}") from None
