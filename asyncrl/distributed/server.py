"""Starting a task's `tf.distribute.Server`, and opening sessions on the cluster."""

import os
from typing import Any

from asyncrl.backend.calls import session_config
from asyncrl.backend.framework import tf
from asyncrl.distributed import confinement
from asyncrl.distributed.cluster import PS, Cluster, Task
from asyncrl.errors import RunError

_PS_THREADS = 2
_servers: list[Any] = []
"""Kept from the garbage collector, which would try to stop them."""


def start_server(cluster: Cluster, task: Task, confined: bool) -> None:
    """Serve until this process ends: a TensorFlow server cannot be stopped."""
    _bypass_proxies(cluster)
    address = cluster.address(task)
    port = int(address.rpartition(":")[2])
    try:
        # It listens at once, but handles no request until it is started.
        server = tf.distribute.Server(
            cluster.jobs,
            job_name=task.job,
            task_index=task.number,
            config=session_config(_PS_THREADS if task.job == "ps" else 1),
            start=False,
        )
    except tf.errors.OpError:
        raise RunError(f"cannot listen on {address}: the port is taken.") from None
    _servers.append(server)
    if confined:
        confinement.confine(port)
    server.start()
    if confined:
        confinement.drop_foreign_connections(port)


def open_session(cluster: Cluster, task: Task | None = None) -> Any:
    """A session through `task`'s own server; for the master, which has none, on the `ps`."""
    _bypass_proxies(cluster)
    host = task or PS
    config = session_config()
    # Without filters a session waits for every task of the cluster, the dead ones included.
    config.device_filters.extend(["/job:ps", host.device])
    # These graphs are a handful of operations, and optimizing them only delays the start.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return tf.compat.v1.Session(f"grpc://{cluster.address(host)}", tf.Graph(), config)


def _bypass_proxies(cluster: Cluster) -> None:
    """gRPC follows proxy variables even to loopback."""
    exempt = os.environ.get("no_grpc_proxy", os.environ.get("no_proxy", "")).split(",")  # noqa: SIM112
    hosts = [address.rpartition(":")[0] for job in cluster.jobs.values() for address in job]
    os.environ["no_grpc_proxy"] = ",".join(dict.fromkeys(filter(None, exempt + hosts)))  # noqa: SIM112
