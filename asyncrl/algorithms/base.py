"""What the runtime asks of an algorithm. It knows no processes, sessions, files or storage."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

from asyncrl.backend.framework import Tensor, keras
from asyncrl.config.settings import Settings
from asyncrl.envs.spaces import Spaces
from asyncrl.networks.local import Models
from asyncrl.rl.exploration import Behaviour
from asyncrl.rl.trajectory import Named

MAIN = "main"
"""The optimizer group of an algorithm that has only one."""


class Loss(NamedTuple):
    value: Tensor
    statistics: dict[str, Tensor]
    """Scalars for the metrics."""
    priorities: Tensor | None = None
    """One for each transition of the batch, for a prioritized replay."""


class Algorithm(ABC):
    target_groups: ClassVar[tuple[str, ...]] = ()
    """The groups that have a target network, copied every `target_sync_steps`."""
    target_sync_steps: int = 0
    n_step: int | None = None
    """If set, batches are `Transitions` of up to this many steps; else whole `Trajectory`s."""

    def __init__(self, settings: Settings, spaces: Spaces) -> None:
        self.settings = settings
        self.spaces = spaces

    @abstractmethod
    def build(self) -> Models:
        """New networks. Each takes a list of the observation's parts and gives a dictionary."""

    @abstractmethod
    def policy(self, online: Models, observations: Named, state: Named) -> Named:
        """What `choose_actions` needs, and the next value of each array in `state`."""

    def initial_state(self, size: int) -> Named:
        """The recurrent state of `size` environments at an episode's start."""
        return {}

    @abstractmethod
    def behaviour(self, progress: float, worker: int) -> Behaviour:
        """How a worker explores when this share of the budget is spent."""

    @abstractmethod
    def evaluation_behaviours(self) -> list[Behaviour]:
        """The ways to play a trained agent, the default first."""

    def updates(self, batch: Any) -> Iterator[tuple[str, Any]]:
        """The updates that a batch gives, in order: an optimizer group and its data."""
        yield MAIN, batch

    @abstractmethod
    def loss(self, group: str, online: Models, targets: Models, batch: Any) -> Loss:
        """What one of those updates minimizes."""

    def apply(self, model: keras.Model, observations: Named) -> Named:
        """A model's outputs for [N, ...] observations."""
        return model([observations[name] for name in self.spaces.parts])
