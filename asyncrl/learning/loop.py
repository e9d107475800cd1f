"""The acting loop. Training, evaluation and `Agent` all choose their actions here."""

from collections.abc import Callable

import numpy as np

from asyncrl.envs.batch import EnvBatch, Step
from asyncrl.learning.timings import Timings
from asyncrl.rl.distributions import distribution_of
from asyncrl.rl.exploration import Behaviour
from asyncrl.rl.noise import Noise
from asyncrl.rl.trajectory import Named

Forward = Callable[[Named, Named], Named]
"""From observations and a recurrent state to a distribution's parameters and the next state."""


class Policy:
    """Chooses actions for a fixed number of rows, and carries their recurrent state and noise."""

    behaviour: Behaviour
    outputs: Named
    actions: np.ndarray
    """The latest ones, like `outputs`."""

    def __init__(
        self, forward: Forward, state: Named, rng: np.random.Generator, noise: Noise | None = None
    ) -> None:
        self.state = self._initial_state = state
        self.noise = noise
        self._forward = forward
        self._rng = rng
        self._waiting: np.ndarray | None = None

    def act(self, observations: Named) -> np.ndarray:
        """A waiting row keeps the action that is under way, and the outputs behind that."""
        outputs = self._forward(observations, self.state)
        if self.state:
            self._state_before = self.state
            self.state = {name: outputs.pop(name) for name in self.state}
        actions = distribution_of(outputs).sample(self.behaviour, self._rng, self.noise)
        if self._waiting is not None:
            outputs, actions = select_rows(self._waiting, self.outputs, outputs), actions.copy()
            actions[self._waiting] = self.actions[self._waiting]
        self.outputs, self.actions = outputs, actions
        return actions

    def observe(self, step: Step) -> None:
        """Reset the rows in which an episode begins. A lost life resets nothing."""
        if self.noise is not None:
            self.noise.reset(step.restarted)
        if self.state:
            self.state = select_rows(step.restarted, self._initial_state, self.state)
            if step.waiting is not None:  # The state advances once, when the outcome arrives.
                self.state = select_rows(step.waiting, self._state_before, self.state)
        self._waiting = step.waiting


class EnvironmentLoop:
    """Steps a batch of environments with one `Policy` for each of the batch's policies."""

    def __init__(
        self, envs: EnvBatch, seeds: list[int], policies: dict[str, Policy], timings: Timings
    ) -> None:
        self.envs, self.policies = envs, policies
        self.observations = dict(envs.reset(seeds))
        """What the next step acts on. The environments may overwrite these arrays in that step."""
        self._timings = timings

    def step(self) -> dict[str, Step]:
        actions = {name: x.act(self.observations[name]) for name, x in self.policies.items()}
        self._timings.lap("act")
        steps = self.envs.step(actions)
        self._timings.lap("environment")
        for name, step in steps.items():
            self.observations[name] = step.observations
            self.policies[name].observe(step)
        return steps


def select_rows(rows: np.ndarray, chosen: Named, others: Named) -> Named:
    """A copy of `others`, with the `rows` of `chosen`."""
    merged = {name: values.copy() for name, values in others.items()}
    for name, values in merged.items():
        values[rows] = chosen[name][rows]
    return merged
