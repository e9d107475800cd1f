"""The one port through which other machines join a run. They only dial out, and it never does.

Each connection proves the cluster key, and then sends a line of JSON. One that names a task is
passed on to that task's server. Any other is a command that offers workers. It gets an order, stays
connected for as long as its workers take part, and is told when the run has ended.
"""

import json
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from asyncrl import timeouts
from asyncrl.distributed import transport
from asyncrl.distributed.cluster import PS, Cluster, Task
from asyncrl.distributed.messages import Notice
from asyncrl.distributed.rendezvous import Rendezvous
from asyncrl.distributed.rpc import Unreachable
from asyncrl.errors import InputError

Message = dict[str, Any]
_SENDING_SECONDS = 120.0
"""An order carries the user's modules."""


class Channel:
    """Lines of JSON on a TLS connection, for one thread. Any call may raise `OSError`."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection, self._received = connection, bytearray()
        for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL):  # To notice a lost machine.
            connection.setsockopt(socket.IPPROTO_TCP, option, int(timeouts.REMOTE_HEARTBEAT))

    def send(self, message: Message) -> None:
        self.connection.settimeout(_SENDING_SECONDS)
        self.connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, seconds: float) -> Message | None:
        """Each message is sent in TLS records of its own, so this never reads past one."""
        self.connection.settimeout(seconds)
        while not self._received.endswith(b"\n"):
            try:
                more = self.connection.recv(1 << 20)
            except TimeoutError as error:
                if error.errno is None:  # Otherwise the kernel has given up on the connection.
                    return None
                raise
            if not more:
                raise ConnectionResetError
            self._received += more
        line, self._received = self._received, bytearray()
        try:
            return dict(json.loads(line))
        except (ValueError, TypeError):
            raise ConnectionAbortedError from None

    def close(self) -> None:
        self.connection.close()


class Gateway:
    def __init__(self, listener: socket.socket, key_file: Path, say: Callable[[str], None]) -> None:
        self._listener, self._handshakes = listener, transport.Handshakes(key_file, say)
        self._early: list[tuple[Channel, Message]] = []
        self._guests: list[threading.Thread] = []
        self._ending: Message | None = None
        listener.listen(socket.SOMAXCONN)

    def await_guest(self, seconds: float) -> tuple[Channel, Message] | None:
        """Before it is `open`, and without a thread, since the tasks have yet to be forked."""
        with suppress(OSError):
            self._listener.settimeout(seconds)
            with self._listener.accept()[0] as visitor:
                channel = Channel(self._handshakes.admit(visitor))
            if (hello := channel.receive(transport.HANDSHAKE_SECONDS)) is not None:
                self._early.append((channel, hello))
                return channel, hello
        return None

    def open(self, cluster: Cluster, order_for: Callable[[Message], Message]) -> None:
        """`order_for` answers a guest's hello. The order lists the numbers of its `workers`."""
        self._cluster, self._order_for = cluster, order_for
        transport.allow_many_connections()
        for guest in self._early:
            threading.Thread(target=self._host, args=guest, daemon=True).start()
        self._early = []
        self._listener.settimeout(None)
        transport.serve(self._listener, self._answer)

    def end(self, error: str | None) -> None:
        """Tell the guests that the run has ended. Without this they wait for it to come back."""
        self._ending, deadline = {"ended": error}, time.monotonic() + timeouts.GRACE
        for channel, _ in self._early:
            with suppress(OSError):
                channel.send(self._ending)
        for guest in list(self._guests):
            guest.join(max(0.0, deadline - time.monotonic()))

    def _answer(self, visitor: socket.socket) -> None:
        with self._handshakes.admit(visitor) as connection:
            channel = Channel(connection)
            if (hello := channel.receive(transport.HANDSHAKE_SECONDS)) is None:
                return
            if "task" not in hello:
                return self._host(channel, hello)
            for task in self._cluster.tasks("ps") + self._cluster.tasks("learner"):
                if task.name == hello["task"]:
                    with transport.dial(self._cluster, task, transport.HANDSHAKE_SECONDS) as server:
                        transport.relay(connection, server)

    def _host(self, channel: Channel, hello: Message) -> None:
        self._guests.append(threading.current_thread())
        try:
            order = self._order_for(hello)
        except InputError as error:
            order = {"refused": str(error)}
        with suppress(OSError):
            channel.send(order)
            while not self._ending:
                channel.receive(timeouts.POLL)
            channel.send(self._ending)
        self._guests.remove(threading.current_thread())
        if not self._ending:
            self._announce_departure(order.get("workers", []))

    def _announce_departure(self, workers: list[int]) -> None:
        server = Rendezvous(self._cluster, PS)
        with suppress(Unreachable):
            for number in workers:
                server.send(Notice(str(Task("worker", number)), "left"))
        server.disconnect()
