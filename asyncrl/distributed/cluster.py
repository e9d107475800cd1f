"""Which tasks a run has, and where they listen."""

import socket
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

LOOPBACK = "127.0.0.1"


class Task(NamedTuple):
    job: str
    number: int

    def __str__(self) -> str:
        return f"{self.job}:{self.number}"

    @property
    def device(self) -> str:
        return f"/job:{self.job}/task:{self.number}"


PS = Task("ps", 0)


@dataclass(frozen=True)
class Cluster:
    jobs: dict[str, list[str]]
    """TensorFlow's cluster spec: the `host:port` of each task of each job."""
    run_id: str
    """Part of the name of everything shared, so a task of another run finds nothing."""

    def address(self, task: Task) -> str:
        return self.jobs[task.job][task.number]


@contextmanager
def local_cluster(workers: int) -> Iterator[Cluster]:
    """A cluster on free loopback ports, which stay reserved while the context lasts.

    A socket that is bound but not listening keeps the kernel from handing its port to anybody
    else, while SO_REUSEADDR still lets the task's server bind it.
    """
    with ExitStack() as reservations:
        addresses = []
        for _ in range(1 + workers):
            holder = reservations.enter_context(_wildcard_socket())
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("", 0))
            addresses.append(f"{LOOPBACK}:{holder.getsockname()[1]}")
        yield Cluster({"ps": addresses[:1], "worker": addresses[1:]}, uuid.uuid4().hex)


def _wildcard_socket() -> socket.socket:
    """A socket that covers the same addresses as a TensorFlow server's: all of them."""
    if not socket.has_dualstack_ipv6():
        return socket.socket(socket.AF_INET)
    holder = socket.socket(socket.AF_INET6)
    holder.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    return holder
