"""A batch of environments with several agents. An agent's row is not `valid` while it is away."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from asyncrl.envs.batch import Step
from asyncrl.envs.intake import Misfit, as_number
from asyncrl.envs.portable.scene import SceneStep
from asyncrl.envs.simulated import SimulatedBatch
from asyncrl.envs.spaces import Observations
from asyncrl.errors import broken


class SceneBatch(SimulatedBatch):
    _present: list[list[str]]
    """The agents that act next, for each copy."""
    _is_over = False
    _agent = ""
    """The agent whose values are being checked, which an error names."""

    def reset(self, seeds: Sequence[int]) -> dict[str, Observations]:
        self._present = [[] for _ in seeds]
        with self._naming_the_agent():
            for copy, seed in enumerate(seeds):
                self._show(copy, self._simulations[copy].reset(seed))
            for intake in self._intakes.values():
                intake.check()
        return {name: intake.observations for name, intake in self._intakes.items()}

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        chosen = {name: x.to_env_actions(actions[name]) for name, x in self.policies.items()}
        steps = {name: self._empty_step(name) for name in self.policies}
        with self._naming_the_agent():
            for copy, simulation in enumerate(self._simulations):
                rows = {agent: self._rows[copy][agent] for agent in self._present[copy]}
                by_agent = {agent: chosen[policy][row] for agent, (policy, row) in rows.items()}
                result = SceneStep(*simulation.step(by_agent))
                for agent, (policy, row) in rows.items():
                    self._record(result, agent, steps[policy], policy, row)
                self._show(copy, result.seen)
                if copy == 0:
                    self._is_over = result.is_over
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
        return Step(seen, rewards, terminated, truncated, intake.finals, valid, infos={})

    def _record(self, result: SceneStep, agent: str, step: Step, policy: str, row: int) -> None:
        self._agent = agent
        step.valid[row] = True
        step.rewards[row] = as_number(result.rewards[agent])
        if step.infos is not None and agent in result.infos:
            step.infos[row] = result.infos[agent]
        if agent not in result.endings:
            return
        if result.endings[agent] is None:
            step.terminated[row] = True
        else:
            step.truncated[row] = True
            self._intakes[policy].write_final(row, *result.endings[agent])

    def _show(self, copy: int, seen: dict[str, Any]) -> None:
        self._present[copy] = list(seen)
        for agent, observation_and_mask in seen.items():
            self._agent = agent
            policy, row = self._rows[copy][agent]
            self._intakes[policy].show(row, *observation_and_mask)
        self._agent = ""

    @contextmanager
    def _naming_the_agent(self) -> Iterator[None]:
        try:
            yield
        except Misfit as misfit:
            whose = f"for {self._agent}, " if self._agent else ""
            raise broken(self.about.name, f"{whose}{misfit}") from None
