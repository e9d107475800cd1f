"""The state that all tasks share, as plain values."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

VECTORS = ("weights", "first_moment", "second_moment")
TARGET = "target"


def is_sync_due(steps: int, target_step: int, period: int) -> bool:
    """The counter moves in strides, so look for a crossed multiple rather than a hit one."""
    return steps // period > target_step // period


class Status(NamedTuple):
    """The counters and the master's heartbeat, which come back with every reply."""

    steps: int
    episodes: int
    updates: int
    target_step: int
    """The step count when the target networks were last copied; it is also their version."""
    seconds: float
    stop: bool
    master_age: float
    """The seconds since the master's last heartbeat, by the parameter server's clock."""
    commands: int = 0
    """How many commands the master has given to the tasks."""


class Reply(NamedTuple):
    weights: np.ndarray
    version: tuple[int, ...]
    """How many updates each server's slice of these weights has had."""
    status: Status


@dataclass(frozen=True)
class GroupState:
    """One optimizer group: its `VECTORS`, its `TARGET` if it has one, and its update count."""

    vectors: dict[str, np.ndarray]
    updates: int = 0


@dataclass(frozen=True)
class SharedState:
    groups: dict[str, GroupState]
    steps: int = 0
    episodes: int = 0
    target_step: int = 0
    seconds: float = 0.0
    normalizers: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """Running moments, into which every worker merges its own."""
    frozen: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    statistics: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    """These two are the weights that no optimizer trains."""

    @property
    def updates(self) -> int:
        return sum(group.updates for group in self.groups.values())
