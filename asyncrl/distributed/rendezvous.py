"""The rendezvous on each parameter server, through which tasks that know its address find the run.

Its names are the same in every run and version, so that a wrong task can be told what it has met.
"""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from asyncrl import timeouts
from asyncrl.backend import resources
from asyncrl.backend.framework import Tensor, tf
from asyncrl.distributed.cluster import Cluster, Task
from asyncrl.distributed.messages import Assignment, Command, Lease, Notice
from asyncrl.distributed.queues import MessageQueue, to_json_tensor
from asyncrl.distributed.rpc import UNGUARDED, Session, Unreachable
from asyncrl.distributed.server import open_session
from asyncrl.distributed.transport import SILENT, why_silent
from asyncrl.errors import InputError
from asyncrl.version import __version__

_IDENTITY, _LEASE, _ASSIGNMENT, _NOTICES = "identity", "lease", "assignment", "notices"
_COMMANDS = "commands"
ORDER, ORDER_ID, EVALUATOR = "order", "order_id", "evaluator"
"""The master's order for an evaluator task, that order's id, and the task's answer."""


class Rendezvous:
    """One thread's connection to one server's rendezvous. After a failure it connects again."""

    def __init__(
        self,
        cluster: Cluster,
        task: Task,
        guard: AbstractContextManager[Any] = UNGUARDED,
        seconds: float = timeouts.RPC,
    ) -> None:
        self.task = task
        self.name = cluster.describe(task)
        self._cluster = cluster
        self._guard, self._seconds = guard, seconds
        self._session: Session | None = None

    def create(self) -> None:
        """The server itself calls this. Other tasks wait until the identity is there."""
        blank = dict.fromkeys((_LEASE, _ASSIGNMENT, ORDER, ORDER_ID, EVALUATOR))
        for name, content in (blank | {_IDENTITY: self._identity()}).items():
            self.call(_build_write, name, to_json_tensor(content), check=False)

    def lease(self) -> Lease | None:
        content = self.read(_LEASE)
        return content and Lease(*content)

    def set_lease(self, lease: Lease) -> None:
        self.write(_LEASE, lease)

    def assignment(self) -> Assignment:
        return Assignment.from_json(self.read(_ASSIGNMENT))

    def set_assignment(self, assignment: Assignment) -> None:
        self.write(_ASSIGNMENT, assignment.to_json())

    def commands(self, start: int) -> list[Command]:
        """The master's commands, from this one on."""
        texts = self.call(_build_read_from, _COMMANDS, np.array(start, np.int32))[0]
        return [Command(*json.loads(text)) for text in texts]

    def set_commands(self, commands: list[Command], append: bool = False) -> None:
        texts = np.array([json.dumps(command).encode() for command in commands], object)
        self.call(_build_append if append else _build_write, _COMMANDS, texts)

    def send(self, notice: Notice) -> None:
        self.call(_build_send, _NOTICES, to_json_tensor(notice))

    def take_notices(self) -> list[Notice]:
        return [Notice(*json.loads(text)) for text in self.call(_build_take, _NOTICES)[0]]

    def probe(self, may_be_slow: bool = False) -> None:
        """Raise unless the server answers. Unlike a session, this is sure to return soon."""
        why = why_silent(self._cluster, self.task)
        if why is not None and not (may_be_slow and why == SILENT):
            raise Unreachable(why, self.name)

    def disconnect(self) -> None:
        if self._session is not None:
            self._session.abandon()
            self._session = None

    def write(self, name: str, content: Any) -> None:
        self.call(_build_write, name, to_json_tensor(content))

    def read(self, name: str) -> Any:
        return json.loads(self.call(_build_read, name)[0][0])

    def call(self, build: Callable[[str], Any], name: str, *arrays: Any, check: bool = True) -> Any:
        """Run the graph that `build` makes for the variable or the queue of this name."""
        session = self._session
        try:
            if session is None:
                self.probe()
                self._session = session = open_session(
                    self._cluster, self.task, [], self._seconds, self._guard
                )
                if check:
                    self._check(self.read(_IDENTITY))
            return session.call(build, (name,), *arrays)
        except (Unreachable, InputError) as error:
            if self._session is session:
                self.disconnect()
            if isinstance(error, InputError):
                raise
            raise Unreachable(error.why, self.name) from None

    def _identity(self) -> dict[str, Any]:
        """These keys stay as they are in every version."""
        spec = self._cluster.launch_id or self._cluster.jobs
        return {"version": __version__, "task": str(self.task), "spec": spec}

    def _check(self, theirs: dict[str, Any]) -> None:
        ours, server = self._identity(), self.name
        if theirs["version"] != ours["version"]:
            raise InputError(
                f"{server} runs asyncrl {theirs['version']}, and this task runs {__version__}. "
                "Install the same version everywhere."
            )
        if theirs != ours:
            difference = _difference(theirs["spec"], ours["spec"]) or f"it is {theirs['task']}"
            raise InputError(f"{server} belongs to another cluster: {difference}.")


def _difference(theirs: Any, ours: Any) -> str | None:
    if not (isinstance(theirs, dict) and isinstance(ours, dict)):
        return "another command started it"
    for job in sorted(theirs.keys() | ours.keys()):
        there, here = theirs.get(job, []), ours.get(job, [])
        if len(there) != len(here):
            return f"its spec has {len(there)} {job} task(s), and this one has {len(here)}"
        for number, (address, own) in enumerate(zip(there, here, strict=True)):
            if address != own:
                return f"its spec has {Task(job, number)} at {address}, and this one at {own}"
    return None


# The session sees one server alone, so these need no device.


def _variable(name: str) -> Tensor:
    return resources.variable(f"rendezvous/{name}", tf.string, [None])


def _build_read(name: str) -> Any:
    return [], [resources.read(_variable(name))]


def _build_write(name: str) -> Any:
    text = resources.placeholder(tf.string)
    return [text], [], [resources.assign(_variable(name), text)]


def _build_read_from(name: str) -> Any:
    start = resources.placeholder(tf.int32, [])
    return [start], [resources.read(_variable(name))[start:]]


def _build_append(name: str) -> Any:
    texts, handle = resources.placeholder(tf.string, [None]), _variable(name)
    return [texts], [], [resources.assign(handle, tf.concat([resources.read(handle), texts], 0))]


def _build_send(name: str) -> Any:
    text = resources.placeholder(tf.string, [1])
    return [text], [], [MessageQueue(name).send(text)]


def _build_take(name: str) -> Any:
    return [], MessageQueue(name).take_all()
