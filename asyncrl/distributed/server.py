"""Starting a task's `tf.distribute.Server`, and opening sessions on the cluster."""

import os
from collections.abc import Iterable
from typing import Any

from asyncrl.backend.calls import session_config
from asyncrl.backend.framework import tf
from asyncrl.distributed import addresses, confinement
from asyncrl.distributed.cluster import Cluster, Task
from asyncrl.errors import InputError

_CHANNEL_OPTIONS = {
    # gRPC follows proxy variables even to loopback.
    "grpc.enable_http_proxy": 0,
    # A call that has heard nothing for 5 s sends a ping, and fails if that or any data goes
    # unanswered for 10 s. Else a machine that vanished would be given a quarter of an hour.
    "grpc.keepalive_time_ms": 5_000,
    "grpc.keepalive_timeout_ms": 10_000,
    "grpc.http2.ping_timeout_ms": 10_000,
    # A host name may pass to a new machine.
    "grpc.dns_min_time_between_resolutions_ms": 1000,
}
_servers: list[Any] = []
"""Kept from the garbage collector, which would try to stop them."""


def start_server(cluster: Cluster, task: Task, device: str | None, threads: int = 1) -> None:
    """Serve on one interface, or with None on all, until this process ends: it cannot stop."""
    _configure_channels()
    address = cluster.address(task)
    _, port = addresses.split(address)
    try:
        # It listens at once, but handles no request until it is started.
        server = tf.distribute.Server(
            cluster.jobs,
            job_name=task.job,
            task_index=task.number,
            config=session_config(threads),
            start=False,
        )
    except tf.errors.OpError:
        raise InputError(f"cannot listen on {address}: the port is taken.") from None
    _servers.append(server)
    if device is not None:
        confinement.confine(port, device)
    server.start()
    if device is not None:
        confinement.drop_foreign_connections(port, device)


def open_session(cluster: Cluster, through: Task, others: Iterable[Task], seconds: float) -> Any:
    """A session on one task's server that also sees `others`. Most calls fail after `seconds`."""
    _configure_channels()
    config = session_config()
    # Without filters a session waits for every task of the cluster, the dead ones included.
    config.device_filters.extend(task.device for task in (through, *others))
    config.operation_timeout_in_ms = round(1000 * seconds)
    # These graphs are a handful of operations, and optimizing them only delays the start.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return tf.compat.v1.Session(f"grpc://{cluster.route(through)}", tf.Graph(), config)


def _configure_channels() -> None:
    """TensorFlow reads these when it first dials. The user's own options come last, and win."""
    ours = ",".join(f"{name}={value}" for name, value in _CHANNEL_OPTIONS.items())
    theirs = os.environ.get("TF_GRPC_DEFAULT_OPTIONS", "")
    if not theirs.startswith(ours):
        os.environ["TF_GRPC_DEFAULT_OPTIONS"] = f"{ours},{theirs}".rstrip(",")
    os.environ.setdefault("GRPC_DNS_RESOLVER", "native")  # The one that our own checks ask.
