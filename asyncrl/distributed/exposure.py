"""Where a task of a user's cluster listens: checked before anything is started."""

import errno
import socket
import time

from asyncrl.distributed import addresses
from asyncrl.distributed.cluster import Cluster, Task
from asyncrl.errors import InputError

_NAME_PATIENCE = 60.0
"""A new machine may be up before its name is published, or while it leads to its predecessor."""
_PORT_PATIENCE = 2.0
"""A task that was just killed takes a moment to let go of its port."""


def find_host(cluster: Cluster, task: Task) -> str:
    """The address of this host that the spec gives the task."""
    host, _ = addresses.split(cluster.address(task))
    address = own_address(host, str(task), "--task")
    if address.is_loopback and task.job in ("ps", "learner"):  # Nothing calls the others.
        _check_peers_are_here(cluster, task)
    return str(address)


def own_address(host: str, who: str, flag: str) -> addresses.IpAddress:
    """The address of this host that the name stands for. The `flag` has given that name."""
    is_own_name = host.partition(".")[0] == socket.gethostname().lower().partition(".")[0]
    deadline = time.monotonic() + (_NAME_PATIENCE if is_own_name else 0)
    while True:
        resolved = addresses.resolve(host)
        own = list(filter(addresses.is_here, resolved))
        if own or time.monotonic() >= deadline:
            break
        time.sleep(0.5)
    if not resolved:
        raise InputError(f"{who}: its host name {host} is unknown here.")
    if not own:
        known = "" if host == str(resolved[0]) else f" ({resolved[0]})"
        raise InputError(
            f"{who}: {host}{known} is not an address of this host. Check {flag}; behind address "
            "translation, add --allow-open-ports."
        )
    # Peers try each address of a name, and more of them have IPv4 than IPv6.
    return min(own, key=lambda x: (x.is_loopback, x.version))


def _check_peers_are_here(cluster: Cluster, task: Task) -> None:
    """Debian's /etc/hosts maps a machine's own name to 127.0.1.1, where no peer can reach it."""
    peers = [t for job in cluster.jobs for t in cluster.tasks(job)]
    for host, peer in {addresses.split(cluster.address(t))[0]: t for t in peers}.items():
        resolved = addresses.resolve(host)
        if resolved and not any(map(addresses.is_here, resolved)):
            raise InputError(
                f"{task}: {cluster.address(task)} is a loopback address here, which "
                f"{cluster.describe(peer)} cannot reach. Put this host's network address in the "
                "spec, or mend /etc/hosts."
            )


def claim_port(cluster: Cluster, task: Task) -> socket.socket:
    """Reserve the task's port, also for the moments between a crash and a restart."""
    return claim("", cluster.address(task), str(task))


def claim(host: str, address: str, who: str) -> socket.socket:
    """Bind the port of `address` on this `host`, or with "" on all of this machine's addresses."""
    _, port = addresses.split(address)
    deadline = time.monotonic() + _PORT_PATIENCE
    while True:
        try:
            return addresses.bind(host, port)
        except OSError as error:
            taken = error.errno == errno.EADDRINUSE
            if not taken or time.monotonic() > deadline:
                why = "the port is taken" if taken else str(error.strerror).lower()
                raise InputError(f"{who}: cannot listen on {address}: {why}.") from None
        time.sleep(0.1)
