"""The last few observations as one. An episode's stack starts out as its first, repeated."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asyncrl.envs.batch import BatchWrapper, EnvBatch, Step
from asyncrl.envs.spaces import Observations, Spaces


class Stack:
    def __init__(self, spaces: Spaces, size: int) -> None:
        self._frames = spaces.allocate(size)

    def with_newest(self, observations: Observations) -> Observations:
        """The stacks as they would be with these observations."""
        return {
            name: np.concatenate([frames[:, 1:], observations[name][:, None]], axis=1)
            for name, frames in self._frames.items()
        }

    def push(
        self,
        observations: Observations,
        restarted: np.ndarray | slice,
        waiting: np.ndarray | None = None,
    ) -> Observations:
        before, self._frames = self._frames, self.with_newest(observations)
        for name, frames in self._frames.items():
            frames[restarted, :-1] = frames[restarted, -1:]
            if waiting is not None:
                frames[waiting] = before[name][waiting]
        return self._frames


class StackedBatch(BatchWrapper):
    def __init__(self, inner: EnvBatch, depth: int) -> None:
        super().__init__(inner)
        self.policies = {name: replace(x, depth=depth) for name, x in inner.policies.items()}
        self._stacks = {name: Stack(x, self.size * x.width) for name, x in self.policies.items()}

    def reset(self, seeds: Sequence[int]) -> dict[str, Observations]:
        first = self.inner.reset(seeds)
        return {name: stack.push(first[name], slice(None)) for name, stack in self._stacks.items()}

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        stacked = {}
        for name, step in self.inner.step(actions).items():
            stack = self._stacks[name]
            finals = stack.with_newest(step.final_observations) if step.truncated.any() else None
            seen = stack.push(step.observations, step.restarted, step.waiting)
            stacked[name] = step._replace(observations=seen, final_observations=finals or seen)
        return stacked
