"""A batch of environments with several agents. An agent's row is not `valid` while it is away."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from asyncrl.envs.batch import Step
from asyncrl.envs.copies import FAULTS
from asyncrl.envs.intake import Misfit, as_number
from asyncrl.envs.portable.scene import SceneStep
from asyncrl.envs.simulated import SimulatedBatch
from asyncrl.errors import RunError, broken


class SceneBatch(SimulatedBatch):
    _is_over = False
    _agent = ""
    """The agent whose values are being checked, which an error names."""

    def _step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        chosen = {name: x.actions.for_env(actions[name]) for name, x in self.policies.items()}
        steps = {name: self._empty_step(name) for name in self.policies}
        each = [
            {agent: chosen[rows[agent][0]][rows[agent][1]] for agent in present}
            for rows, present in zip(self._rows, self._present, strict=True)
        ]
        self.copies.start("step", enumerate(each))
        for copy, by_agent in enumerate(each):
            try:
                result = SceneStep(*self._simulations[copy].step(by_agent))
                for agent in (*by_agent, *self._waiting[copy]):
                    policy, row = self._rows[copy][agent]
                    self._record(result, agent, steps[policy], policy, row)
                self._begin(copy, result.seen)
                self._waiting[copy] = result.waiting
                if copy == 0:
                    self._is_over = result.is_over
            except FAULTS as error:
                self._recover(copy, error, steps)
            self._progress(len(by_agent))
        return steps

    def is_over(self, steps: dict[str, Step]) -> bool:
        return self._is_over

    @cached_property
    def _present(self) -> list[list[str]]:
        """The agents that act next, for each copy."""
        return [[] for _ in range(self.size)]

    @cached_property
    def _waiting(self) -> list[Sequence[str]]:
        """The agents whose actions are still under way, for each copy."""
        return [()] * self.size

    @cached_property
    def _rows(self) -> list[dict[str, tuple[str, int]]]:
        """For each copy, each agent's policy and row."""
        return [
            {
                agent: (name, copy * spaces.width + slot)
                for name, spaces in self.policies.items()
                for slot, agent in enumerate(spaces.agents)
            }
            for copy in range(self.size)
        ]

    def _empty_step(self, policy: str) -> Step:
        intake, size = self._intakes[policy], self.size * self.policies[policy].width
        terminated, truncated, valid = np.zeros((3, size), bool)
        seen, rewards = intake.observations, np.zeros(size)
        waiting = np.zeros(size, bool) if self.may_wait else None
        return Step(
            seen, rewards, terminated, truncated, intake.finals, valid, infos={}, waiting=waiting
        )

    def _record(self, result: SceneStep, agent: str, step: Step, policy: str, row: int) -> None:
        self._agent = agent
        if step.infos is not None and agent in result.infos:
            step.infos[row] = result.infos[agent]
        if step.waiting is not None and agent not in result.rewards:
            (step.truncated if agent in result.cut_off else step.waiting)[row] = True
            return
        step.valid[row] = True
        step.rewards[row] = as_number(result.rewards[agent])
        if agent not in result.endings:
            return
        if result.endings[agent] is None:
            step.terminated[row] = True
        else:
            step.truncated[row] = True
            self._intakes[policy].write_final(row, *result.endings[agent])

    def _begin(self, copy: int, first: dict[str, Any]) -> None:
        self._present[copy], self._waiting[copy] = list(first), ()
        for agent, observation_and_mask in first.items():
            self._agent = agent
            policy, row = self._rows[copy][agent]
            self._intakes[policy].show(row, *observation_and_mask)
        self._agent = ""

    def _broken(self, misfit: Misfit) -> RunError:
        whose = f"for {self._agent}, " if self._agent else ""
        return broken(self.about.name, f"{whose}{misfit}")
