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
from contextlib import suppress
from functools import partial
from pathlib import Path

from asyncrl.distributed import addresses, tls
from asyncrl.distributed.cluster import Cluster, Task
from asyncrl.errors import InputError

SILENT = "it does not answer"
_PROBE_SECONDS = 3.0
_HANDSHAKE_SECONDS = 10.0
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
        with socket.create_connection(addresses.split(cluster.address(task)), seconds) as plain:
            return tls.context(endpoint.key_file, is_server=False).wrap_socket(_tuned(plain))
    with socket.socket(socket.AF_UNIX) as local:
        local.settimeout(seconds)
        local.connect(str(cluster.socket_path(task.name)))
        return socket.socket(fileno=local.detach())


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
    except ssl.SSLCertVerificationError:
        assert cluster.endpoint is not None
        advice = tls.advice(cluster.endpoint.key_file)
        raise InputError(f"{cluster.describe(task)} has another cluster key. {advice}") from None
    except (TimeoutError, BlockingIOError):
        return SILENT
    except socket.gaierror:
        return "its host name is unknown"
    except (ConnectionError, FileNotFoundError, ssl.SSLEOFError):
        return "it is not running"
    except ssl.SSLError:
        return "another program, or an older asyncrl, has its port"
    except OSError as error:
        return str(error.strerror or error).lower()
    return None if header[3:] == _SETTINGS_FRAME else "it is not running"


def start_proxy(cluster: Cluster) -> Path:
    """Returns its socket."""
    tasks = {task.name: task for job in cluster.jobs for task in cluster.tasks(job)}

    def answer(client: socket.socket) -> None:
        with client.makefile("rb") as request:  # gRPC sends no more until it has the reply.
            task = tasks.get(request.readline().decode().removeprefix("CONNECT ").split(":")[0])
            while request.readline().strip():
                pass
        if task is not None:
            with dial(cluster, task, _HANDSHAKE_SECONDS) as server:
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                relay(client, server)

    path = cluster.socket_path(f"proxy-{os.getpid()}")
    _serve(listen_at(path), answer)
    return path


def start_tls_listener(cluster: Cluster, say: Callable[[str], None]) -> None:
    """Nothing that a visitor sends reaches the server before the visitor has proved its key."""
    assert cluster.endpoint is not None
    task, host, key_file = cluster.endpoint
    handshakes, has_complained = threading.Semaphore(_MOST_HANDSHAKES), threading.Event()

    def answer(visitor: socket.socket) -> None:
        if not handshakes.acquire(blocking=False):
            return
        try:
            peer = addresses.parse_ip(visitor.getpeername()[0])
            visitor.settimeout(_HANDSHAKE_SECONDS)
            client = tls.context(key_file, is_server=True).wrap_socket(_tuned(visitor), True)
        except ssl.SSLError as error:
            if error.reason == "TLSV1_ALERT_UNKNOWN_CA" and not has_complained.is_set():
                has_complained.set()
                say(f"A task on {peer} has another cluster key. {tls.advice(key_file)}")
            return
        finally:
            handshakes.release()
        with client, dial(cluster, task, _HANDSHAKE_SECONDS) as server:
            relay(client, server)

    listener = addresses.bind(host, addresses.split(cluster.address(task))[1])
    listener.listen(socket.SOMAXCONN)
    _serve(listener, answer)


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


def _serve(listener: socket.socket, answer: Callable[[socket.socket], None]) -> None:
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
