"""The interface between asyncrl and any environment library."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from asyncrl.envs.policies import SOLE, Policies
from asyncrl.envs.spaces import Observations
from asyncrl.errors import InputError

Infos = dict[int, dict[str, float]]


class Step(NamedTuple):
    """One step of a policy's B rows. The arrays are only good until the next step.

    An environment whose episode ended resets itself, at once or during the next step. One
    that was made for evaluation need not.
    """

    observations: Observations
    """What to act on next."""
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    """The episode was stopped early, so its value is bootstrapped, unless it is `terminated`."""
    final_observations: Observations
    """The last observation of each truncated episode. Other rows mean nothing."""
    valid: np.ndarray
    """False for a reset, or an absent or waiting agent: no transition, no reward, no ending.

    The exception is an episode that is truncated while its agent waits for an outcome.
    """
    life_lost: np.ndarray | None = None
    infos: Infos | None = None
    """The numbers in the last `info` of each row whose episode has ended.

    Evaluation may truncate an episode itself, so there every row has them.
    """
    dropped: np.ndarray | None = None
    """Where a fault has ended an episode, which then has no score. These rows are not `valid`."""
    waiting: np.ndarray | None = None
    """Where an action is still under way. The observation stays, and the next action is ignored."""
    whole_infos: dict[int, Any] | None = None
    """After `keep_outcomes`, a copy of each valid row's `info`."""

    @property
    def restarted(self) -> np.ndarray:
        """Where the next observation does not follow from the last."""
        present = self.valid if self.waiting is None else self.valid | self.waiting
        return self.terminated | self.truncated | ~present


class Monitor:
    """Follows the copies of a batch. This one does nothing, and lets faults raise."""

    recovers = False
    """Whether a copy that fails is rebuilt."""
    leaves_behind = False
    """Whether the others go on while a copy is in a slow reset. That depends on the clock."""

    def progress(self, steps: int) -> None:
        """One copy has returned, after this many agents' steps."""

    def fault(self, text: str) -> None:
        """A copy has failed with this traceback or complaint, and will be rebuilt."""

    def building(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def closing(self) -> AbstractContextManager[Any]:
        return nullcontext()


class EnvBatch(ABC):
    """Copies of an environment that step together, with raw rewards and whole episodes.

    Dictionaries are by policy. A policy has a row for each of its agents, copy by copy.
    """

    policies: Policies
    size: int
    step_limit: int | None = None
    """The length at which episodes are known to be truncated."""
    frames_per_second: float = 30
    """Steps per second in real time."""
    may_wait = False
    """Whether its steps may have `waiting` rows."""

    @abstractmethod
    def reset(self, seeds: Sequence[int]) -> dict[str, Observations]:
        """Start an episode in each environment."""

    @abstractmethod
    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        """Apply the policies' actions, one for each row."""

    def is_over(self, steps: dict[str, Step]) -> bool:
        """Whether the latest step has ended the first environment's episode."""
        return bool(steps[SOLE].terminated[0] or steps[SOLE].truncated[0])

    def wrapper_state(self) -> dict[str, Any]:
        """The running statistics in the first environment's wrappers."""
        return {}

    def restore_wrappers(self, state: dict[str, Any]) -> None:  # noqa: B027
        """Give every environment's wrappers the statistics from `wrapper_state`."""

    def call(self, method: str, arguments: list[Any], keywords: dict[str, Any]) -> None:
        """Call a method of every copy, through its wrappers. The arguments are encoded."""
        raise InputError(
            f"this environment runs as one native vector environment, whose copies have no method "
            f"{method!r}. Make it in a function of your own to get single copies."
        )

    def keep_outcomes(self) -> None:
        """From now on, give `whole_infos`, and the final observation of a terminated episode.

        To say that it is there, such a step is `truncated` as well.
        """
        raise TypeError(f"{type(self).__name__} keeps no outcomes")

    def judge_goals(self, steps: list[Any]) -> Any:
        """As `portable.goals.Judge` does."""
        raise TypeError(f"{type(self).__name__} has no goals")

    def render(self) -> np.ndarray:
        """The first environment as an RGB image, in a batch that was made for rendering."""
        raise TypeError(f"{type(self).__name__} does not render")

    @abstractmethod
    def close(self) -> None:
        """Release whatever the environments hold."""


class BatchWrapper(EnvBatch):
    def __init__(self, inner: EnvBatch) -> None:
        self.inner = inner
        self.policies, self.size = inner.policies, inner.size
        self.may_wait = inner.may_wait
        self.step_limit, self.frames_per_second = inner.step_limit, inner.frames_per_second

    def reset(self, seeds: Sequence[int]) -> dict[str, Observations]:
        return self.inner.reset(seeds)

    def is_over(self, steps: dict[str, Step]) -> bool:
        return self.inner.is_over(steps)

    def wrapper_state(self) -> dict[str, Any]:
        return self.inner.wrapper_state()

    def restore_wrappers(self, state: dict[str, Any]) -> None:
        self.inner.restore_wrappers(state)

    def call(self, method: str, arguments: list[Any], keywords: dict[str, Any]) -> None:
        self.inner.call(method, arguments, keywords)

    def keep_outcomes(self) -> None:
        self.inner.keep_outcomes()

    def judge_goals(self, steps: list[Any]) -> Any:
        return self.inner.judge_goals(steps)

    def render(self) -> np.ndarray:
        return self.inner.render()

    def close(self) -> None:
        self.inner.close()
