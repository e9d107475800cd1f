"""The board on each parameter server: how tasks that know only an address find their run.

Its names belong to no run and no version, so that a stranger can be told what it has met.
"""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar

from asyncrl.backend.framework import tf
from asyncrl.distributed import remote
from asyncrl.distributed.cluster import Cluster, Task
from asyncrl.distributed.mailbox import Mailbox, encode
from asyncrl.distributed.remote import UNGUARDED, Remote, Unreachable
from asyncrl.distributed.server import open_session
from asyncrl.distributed.transport import SILENT, why_silent
from asyncrl.errors import InputError
from asyncrl.version import __version__

Result = TypeVar("Result")

CALL_SECONDS = 8.0
_IDENTITY, _NOTICE, _ASSIGNMENT = "identity", "notice", "assignment"


class Notice(NamedTuple):
    """The master's word, which it renews every second."""

    run_id: str
    master: str
    """Differs each time that a master starts."""
    serial: int
    epoch: str | None
    """The name of the run's state on the parameter servers, once it has any."""
    step: int
    wait_timeout: float
    ended: bool = False
    error: str | None = None

    def ending(self, error: str | None) -> "Notice":
        return self._replace(ended=True, error=error)


class Board:
    """One thread's handle on one server's board. After a failure it connects anew."""

    def __init__(
        self, cluster: Cluster, task: Task, guard: AbstractContextManager[Any] = UNGUARDED
    ) -> None:
        self.task = task
        self.name = cluster.describe(task)
        self._cluster = cluster
        self._guard = guard
        self._connection: _Connection | None = None

    def put_up(self) -> None:
        """For the server itself. Visitors wait until the identity is there."""
        for name, content in ((_NOTICE, None), (_ASSIGNMENT, None), (_IDENTITY, self._identity())):
            self._use(_Connection.write, name, content, check=False)

    def notice(self) -> Notice | None:
        content = self._use(_Connection.read, _NOTICE)
        return content and Notice(**content)

    def post(self, notice: Notice) -> None:
        self._use(_Connection.write, _NOTICE, notice._asdict())

    def assignment(self) -> Any:
        """What the workers are to do. It changes with the epoch."""
        return self._use(_Connection.read, _ASSIGNMENT)

    def assign(self, assignment: Any) -> None:
        self._use(_Connection.write, _ASSIGNMENT, assignment)

    def send(self, message: Any) -> None:
        self._use(lambda connection: connection.mailbox.send(message))

    def take_messages(self) -> list[Any]:
        return self._use(lambda connection: connection.mailbox.take())

    def probe(self, may_be_slow: bool = False) -> None:
        """Raise unless a server answers. Unlike a session, this is sure to return soon."""
        why = why_silent(self._cluster, self.task)
        if why is not None and not (may_be_slow and why == SILENT):
            raise Unreachable(why, self.name)

    def disconnect(self) -> None:
        if self._connection is not None:
            self._connection.remote.abandon()
            self._connection = None

    def _use(self, call: Callable[..., Result], *arguments: Any, check: bool = True) -> Result:
        connection = self._connection
        try:
            if connection is None:
                self.probe()
                session = open_session(self._cluster, self.task, [], CALL_SECONDS)
                self._connection = connection = _Connection(Remote(session, self._guard))
                if check:
                    self._check(connection.read(_IDENTITY))
            return call(connection, *arguments)
        except (Unreachable, InputError) as error:
            if self._connection is connection:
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


class _Connection:
    """Its session sees one server alone, so nothing needs a device."""

    def __init__(self, calls: Remote) -> None:
        self.remote = calls
        self.mailbox = Mailbox(calls, "board-messages", "")

    def read(self, name: str) -> Any:
        return json.loads(bytes(self.remote.call(self._build_read, (name,))[0]))

    def write(self, name: str, content: Any) -> None:
        self.remote.call(self._build_write, (name,), encode(content))

    def _build_read(self, name: str) -> Any:
        return [], [remote.read(remote.variable(f"board/{name}", tf.string, []))]

    def _build_write(self, name: str) -> Any:
        text = remote.placeholder(tf.string)
        return [text], [], [remote.assign(remote.variable(f"board/{name}", tf.string, []), text)]
