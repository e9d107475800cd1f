"""The control messages between the master and the other tasks. They all travel as JSON."""

import os
import sysconfig
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from asyncrl import imports, variables
from asyncrl.config import resolve
from asyncrl.config.settings import Settings
from asyncrl.envs.policies import Policies
from asyncrl.envs.space_json import policies_from_json, policies_to_json
from asyncrl.errors import InputError

_PYTHON = sysconfig.get_python_version()


@dataclass(frozen=True)
class Assignment:
    """What the master tells workers and the learner to do, so that they need no flags or disk."""

    settings: Settings
    policies: Policies
    frame_stack: int
    wrapper_state: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        return {
            "settings": self.settings.model_dump(),
            "spaces": policies_to_json(self.policies),
            "pickled_objects": {
                name: b64encode(code).decode() for name, code in imports.pickled_objects.items()
            },
            "variables": variables.values_for(self.settings.model_dump()),
            "python": _PYTHON,
            "frame_stack": self.frame_stack,
            "wrapper_state": self.wrapper_state,
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Assignment":
        """It also gives this process the script's objects and the settings' variables."""
        if content["pickled_objects"] and content["python"] != _PYTHON:
            raise InputError(
                f"the script's objects come from Python {content['python']}, and cannot run under "
                f"{_PYTHON}. Move them into a module."
            )
        imports.pickled_objects.update(
            {name: b64decode(code) for name, code in content["pickled_objects"].items()}
        )
        for name, value in content["variables"].items():
            variables.held.setdefault(name, os.environ.get(name, value))
        settings = resolve.check(content["settings"])
        policies = policies_from_json(content["spaces"], settings.env)
        return cls(settings, policies, content["frame_stack"], content["wrapper_state"])


class Lease(NamedTuple):
    """The master's claim on a parameter server. The master renews it every second."""

    run_id: str
    master_id: str
    """It is new each time that a master starts."""
    serial: int
    generation: str | None
    """The name of the run's state on the parameter servers, once they hold any."""
    step: int
    wait_timeout: float
    ended: bool = False
    error: str | None = None


class Notice(NamedTuple):
    """A task's message to the master about itself."""

    task: str
    kind: Literal["alive", "resetting", "reset", "dropped", "refused", "fatal", "left"]
    """`resetting` and `reset` enclose a worker's first reset. `dropped` gives the fault that has
    ended an episode. The last three end the task."""
    text: str = ""
    """With `alive`, it is what the task has been waiting for, if anything."""
    steps: int = 0
    """With `alive`, the steps of a slow rollout so far, which the counters do not have yet."""


class Command(NamedTuple):
    """What a callback asks of the run. The master passes the first two kinds on to every task."""

    kind: Literal["call", "set", "stop"]
    content: Any = None
    """A method's name, arguments and keywords, or a layer of settings."""


class Report(NamedTuple):
    """What a task has done since its last report. Its first report says that it is ready."""

    task: str
    exploration: float | None = None
    """How much a worker will explore at the end of the run."""
    episodes: Sequence[tuple[int, float, int, str, dict[str, float]]] = ()
    """For each, the run's step count at its end, and then the fields of an `Episode`."""
    staleness: Sequence[int] = ()
    statistics: Mapping[str, float] = {}
    seconds: Mapping[str, float] = {}
    """The time spent on each activity."""
    counts: Mapping[str, int] = {}
    """As in `Learner.counts`."""
    replay_size: int | None = None
    wrappers: tuple[int, dict[str, Any]] | None = None
    """The number of rollouts that a worker has made, and the statistics in its wrappers."""
    paused: bool = False
    """Whether the task has stopped training, for now or for good."""
