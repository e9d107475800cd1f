"""How bytes get from one task to another: through Unix sockets, or between machines over TLS.

TensorFlow can only dial host names, without credentials. So each process runs an HTTP proxy for
itself, which dials the task that gRPC asks for. In a user's cluster, each task also has a TLS
listener that passes connections on to its server.
"""

import os
import resource
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from asyncrl.distributed import addresses, tls
from asyncrl.distributed.cluster import Cluster, Task
from asyncrl.errors import InputError

SILENT = "it does not answer"
_PROBE_SECONDS = 3.0
HANDSHAKE_SECONDS = 10.0
_MOST_HANDSHAKES = 256
_UNACKNOWLEDGED_MILLISECONDS = 10_000
"""By default, the kernel would give a machine that has vanished a quarter of an hour."""
_CHUNK_BYTES = 1 << 20
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
"""The connection preface and an empty SETTINGS frame (RFC 9113, section 3.4)."""
_SETTINGS_FRAME = b"\x04"
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


def listen_at(path: Path) -> socket.socket:
    """In place of any socket that an earlier life of the task has left there."""
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen(socket.SOMAXCONN)
    return listener


def dial(cluster: Cluster, task: Task, seconds: float) -> socket.socket:
    endpoint = cluster.endpoint
    if endpoint is not None and task != endpoint.task:
        return dial_tls(cluster.address(task), endpoint.key_file, seconds)
    if cluster.gateway is not None and task.job != "worker":
        with ExitStack() as unless_it_works:
            connection = unless_it_works.enter_context(dial_tls(*cluster.gateway, seconds))
            connection.sendall(f'{{"task": "{task.name}"}}\n'.encode())
            unless_it_works.pop_all()
        return connection
    with socket.socket(socket.AF_UNIX) as local:
        local.settimeout(seconds)
        local.connect(str(cluster.socket_path(task.name)))
        return socket.socket(fileno=local.detach())


def dial_tls(address: str, key_file: Path, seconds: float) -> ssl.SSLSocket:
    with socket.create_connection(addresses.split(address), seconds) as plain:
        return tls.context(key_file, is_server=False).wrap_socket(_tuned(plain))


def why_silent(cluster: Cluster, task: Task) -> str | None:
    """Why the task's server does not answer, or None if it does.

    A connection alone proves nothing: a tunnel accepts it, and so does a frozen server's kernel.
    grpcio could make this probe, but starts threads that an environment's fork would inherit.
    """
    try:
        with dial(cluster, task, _PROBE_SECONDS) as connection:
            connection.settimeout(_PROBE_SECONDS)
            connection.sendall(_HTTP2_GREETING)
            with connection.makefile("rb") as stream:
                header = stream.read(4)
    except OSError as error:
        if isinstance(error, ssl.SSLCertVerificationError) and cluster.endpoint is not None:
            raise another_key(cluster.describe(task), cluster.endpoint.key_file) from None
        return why_failed(error)
    return None if header[3:] == _SETTINGS_FRAME else "it is not running"


def another_key(who: str, key_file: Path) -> InputError:
    return InputError(f"{who} has another cluster key. {tls.advice(key_file)}")


def why_failed(error: OSError) -> str:
    """What a connection's error says about its other end."""
    if isinstance(error, TimeoutError | BlockingIOError):
        return SILENT
    if isinstance(error, socket.gaierror):
        return "its host name is unknown"
    if isinstance(error, ConnectionError | FileNotFoundError | ssl.SSLEOFError):
        return "it is not running"
    if isinstance(error, ssl.SSLError):
        return "another program, or an older asyncrl, has its port"
    return str(error.strerror or error).lower()


def start_proxy(cluster: Cluster) -> Path:
    """Returns its socket."""
    tasks = {task.name: task for job in cluster.jobs for task in cluster.tasks(job)}

    def answer(client: socket.socket) -> None:
        with client.makefile("rb") as request:  # gRPC sends no more until it has the reply.
            task = tasks.get(request.readline().decode().removeprefix("CONNECT ").split(":")[0])
            while request.readline().strip():
                pass
        if task is not None:
            with dial(cluster, task, HANDSHAKE_SECONDS) as server:
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                relay(client, server)

    path = cluster.socket_path(f"proxy-{os.getpid()}")
    serve(listen_at(path), answer)
    return path


class Handshakes:
    """Nothing that a visitor sends is read before the visitor has proved its key."""

    def __init__(self, key_file: Path, say: Callable[[str], None]) -> None:
        self._key_file, self._say = key_file, say
        self._under_way, self._has_complained = threading.Semaphore(_MOST_HANDSHAKES), False

    def admit(self, visitor: socket.socket) -> ssl.SSLSocket:
        """Raises `OSError` for any visitor that is not let in."""
        if not self._under_way.acquire(blocking=False):
            raise ConnectionRefusedError
        try:
            peer = addresses.parse_ip(visitor.getpeername()[0])
            visitor.settimeout(HANDSHAKE_SECONDS)
            return tls.context(self._key_file, is_server=True).wrap_socket(_tuned(visitor), True)
        except ssl.SSLError as error:
            if error.reason == "TLSV1_ALERT_UNKNOWN_CA" and not self._has_complained:
                self._has_complained = True
                self._say(str(another_key(f"A task on {peer}", self._key_file)))
            raise
        finally:
            self._under_way.release()


def start_tls_listener(cluster: Cluster, say: Callable[[str], None]) -> None:
    assert cluster.endpoint is not None
    task, host, key_file = cluster.endpoint
    handshakes = Handshakes(key_file, say)

    def answer(visitor: socket.socket) -> None:
        with handshakes.admit(visitor) as client, dial(cluster, task, HANDSHAKE_SECONDS) as server:
            relay(client, server)

    listener = addresses.bind(host, addresses.split(cluster.address(task))[1])
    listener.listen(socket.SOMAXCONN)
    serve(listener, answer)


def relay(one: socket.socket, other: socket.socket) -> None:
    """Copy both ways until a side closes. One thread does it, as a TLS socket requires."""
    peers = {one: other, other: one}
    buffers = {end: memoryview(bytearray(_CHUNK_BYTES)) for end in peers}
    unsent = {end: buffer[:0] for end, buffer in buffers.items()}  # By where it came from.
    for end in peers:
        end.setblocking(False)
    while True:
        awaited = dict.fromkeys(peers, 0)
        for source, sink in peers.items():
            try:
                if not unsent[source]:
                    unsent[source] = buffers[source][: source.recv_into(buffers[source])]
                    if not unsent[source]:
                        return
                unsent[source] = unsent[source][sink.send(unsent[source]) :]
            except _NOT_YET:
                pass
            if unsent[source]:
                awaited[sink] |= select.POLLOUT
            else:
                awaited[source] |= select.POLLIN
        # A read takes one whole TLS record, so nothing waits where `poll` could not see it.
        poll = select.poll()
        for end in filter(awaited.get, peers):
            poll.register(end, awaited[end])
        poll.poll()


def _tuned(connection: socket.socket) -> socket.socket:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MILLISECONDS)
    return connection


def serve(listener: socket.socket, answer: Callable[[socket.socket], None]) -> None:
    """Each connection gets a thread. One that fails is closed, and gRPC dials again."""

    def handle(connection: socket.socket) -> None:
        with connection, suppress(OSError):
            answer(connection)

    def accept() -> None:
        while True:
            try:
                threading.Thread(target=partial(handle, listener.accept()[0]), daemon=True).start()
            except (OSError, RuntimeError):  # Out of descriptors or threads, for now.
                time.sleep(0.1)

    threading.Thread(target=accept, daemon=True).start()


def allow_many_connections() -> None:
    """A relayed connection takes three descriptors, and a server has two for each worker."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
