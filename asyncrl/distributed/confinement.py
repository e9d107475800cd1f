"""Moving a server from its TCP port to a Unix socket that only its owner can reach.

A `tf.distribute.Server` listens on every interface and runs any graph that it is sent. It has no
option against either, so its listener is found among this process's descriptors and replaced.
That rests on gRPC's internals, so the result is checked.
"""

import ctypes
import errno
import os
import re
import socket
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from asyncrl.distributed.transport import listen_at

_DESCRIPTORS = Path("/proc/self/fd")
_CLOSING_SECONDS = 10.0


class _EpollEvent(ctypes.Structure):
    """Python's `select.epoll` cannot set an event's data."""

    _pack_ = int(os.uname().machine == "x86_64")
    _fields_ = (("events", ctypes.c_uint32), ("data", ctypes.c_uint64))


def confine(port: int, path: Path) -> None:
    """Call it before the server is started. Raises `OSError` unless the port is then closed."""
    if not is_private(path.parent):
        raise PermissionError(f"other users can enter {path.parent}")
    listeners = [descriptor for descriptor, x in _sockets_on(port) if _is_listening(x)]
    if not listeners:
        raise OSError(f"its listener on port {port} was not found")
    with listen_at(path) as replacement:
        replacement.setblocking(False)
        for descriptor in listeners:
            _replace(descriptor, replacement)
    # The port closes once no thread is inside `accept`. After that, no connection can appear.
    deadline = time.monotonic() + _CLOSING_SECONDS
    while _answers(port) or _cut_connections(port):
        if time.monotonic() > deadline:
            raise OSError(f"port {port} stays open")
        time.sleep(0.01)


def is_private(path: Path) -> bool:
    status = path.lstat()
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def _replace(descriptor: int, replacement: socket.socket) -> None:
    """An epoll set forgets a socket that is closed, so the new one is added with the same data."""
    watchers = list(_watchers_of(descriptor))
    os.dup2(replacement.fileno(), descriptor, inheritable=False)
    libc, add = ctypes.CDLL(None, use_errno=True), 1
    for epoll, events, data in watchers:
        if libc.epoll_ctl(epoll, add, descriptor, ctypes.byref(_EpollEvent(events, data))):
            raise OSError(f"epoll_ctl failed: {os.strerror(ctypes.get_errno())}")


def _watchers_of(descriptor: int) -> Iterator[tuple[int, int, int]]:
    """Each epoll set that watches it, with the events and the data that it was given."""
    for entry in list(_DESCRIPTORS.with_name("fdinfo").iterdir()):
        with suppress(FileNotFoundError):
            pattern = rf"^tfd:\s*{descriptor}\s+events:\s*(\w+)\s+data:\s*(\w+)"
            if found := re.search(pattern, entry.read_text(), re.MULTILINE):
                yield int(entry.name), int(found[1], 16), int(found[2], 16)


def _answers(port: int) -> bool:
    with socket.socket() as trial:
        trial.settimeout(1.0)
        return trial.connect_ex(("127.0.0.1", port)) != errno.ECONNREFUSED


def _cut_connections(port: int) -> int:
    """Returns how many are left. gRPC drops the requests of each one before it closes it."""
    count = 0
    for _, connection in _sockets_on(port):
        count += 1
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
    return count


def _is_listening(candidate: socket.socket) -> bool:
    return bool(candidate.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN))


def _sockets_on(port: int) -> Iterator[tuple[int, socket.socket]]:
    """Each one's descriptor, and a copy of it."""
    for entry in list(_DESCRIPTORS.iterdir()):
        try:
            copy = os.dup(int(entry.name))
        except OSError:
            continue
        try:
            candidate = socket.socket(fileno=copy)
        except OSError:
            os.close(copy)
            continue
        with candidate:
            is_internet = candidate.family in (socket.AF_INET, socket.AF_INET6)
            if is_internet and candidate.getsockname()[1] == port:
                yield int(entry.name), candidate
