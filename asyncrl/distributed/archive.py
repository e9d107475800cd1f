"""How a saved replay travels between the tasks and the master, who alone has the run directory.

Neither dials the other, so they meet at `ps:0`. Requests share one queue with the records, so an
answer includes whatever a task sent before it died.
"""

import time
import uuid
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from asyncrl import timeouts
from asyncrl.backend import resources
from asyncrl.backend.framework import tf
from asyncrl.distributed.cluster import PS, Cluster
from asyncrl.distributed.queues import MessageQueue
from asyncrl.distributed.rendezvous import Rendezvous
from asyncrl.distributed.rpc import Unreachable
from asyncrl.learning.archiving import Archive
from asyncrl.rl.serialization import deserialize, serialize

_MOST_WAITING = 512
"""Each task sends about one message a second. Beyond this, new ones are dropped."""
_PAUSE = 0.02


class RemoteArchive:
    """A task's end. Any call may raise `Unreachable`."""

    def __init__(self, cluster: Cluster, run_id: str, guard: AbstractContextManager[Any]) -> None:
        self._server = Rendezvous(cluster, PS, guard, timeouts.LONG_TRANSFER)
        self._master, self._run_id = cluster.describe_master(), run_id

    def write(self, data: bytes) -> None:
        self._send({"data": np.frombuffer(data, np.uint8)})

    def read(self, task: int, start: int) -> tuple[bytes, int | None]:
        request, deadline = uuid.uuid4().hex, time.monotonic() + timeouts.LONG_TRANSFER
        self._send({"request": request, "task": task, "start": start})
        while time.monotonic() < deadline:
            for answer in _take(self._server, _queue(self._run_id, task)):
                if answer["request"] == request:
                    return answer["data"].tobytes(), answer["next"]
            time.sleep(_PAUSE)
        raise Unreachable("it has not sent the saved replay", self._master)

    def _send(self, message: dict[str, Any]) -> None:
        _send(self._server, _queue(self._run_id), message)


def serve_once(server: Rendezvous, run_id: str, archive: Archive) -> bool:
    """The master's end, which handles all that is waiting. Returns whether it has answered."""
    has_answered = False
    for message in _take(server, _queue(run_id)):
        if "data" in message:
            archive.write(message["data"].tobytes())
            continue
        data, following = archive.read(message["task"], message["start"])
        answer = {"data": np.frombuffer(data, np.uint8), "next": following}
        _send(server, _queue(run_id, message["task"]), answer | {"request": message["request"]})
        has_answered = True
    return has_answered


def _queue(run_id: str, task: int | str = "master") -> str:
    """A master that has met another run's server must not take that run's steps."""
    return f"archive-{run_id.encode().hex()}-{task}"


def _take(server: Rendezvous, queue: str) -> list[dict[str, Any]]:
    return [deserialize(message) for message in server.call(_build_take, queue)[0]]


def _send(server: Rendezvous, queue: str, message: dict[str, Any]) -> None:
    server.call(_build_send, queue, np.array([serialize(message)], object))


def _build_send(queue: str) -> Any:
    message = resources.placeholder(tf.string, [1])
    return [message], [], [MessageQueue(queue, _MOST_WAITING).send(message)]


def _build_take(queue: str) -> Any:
    return [], MessageQueue(queue, _MOST_WAITING).take_all()
