"""Starting a task's `tf.distribute.Server`, and opening sessions on the cluster."""

import os
import threading
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

from asyncrl.backend.calls import session_config
from asyncrl.backend.framework import tf
from asyncrl.backend.process import hide_gpus
from asyncrl.distributed import addresses, transport
from asyncrl.distributed.cluster import Cluster, Task
from asyncrl.distributed.confinement import confine
from asyncrl.distributed.rpc import UNGUARDED, Session
from asyncrl.errors import RunError

_CHANNEL_OPTIONS = {
    # A call that has heard nothing for 5 s sends a ping, and fails if that goes unanswered.
    "grpc.keepalive_time_ms": 5_000,
    "grpc.keepalive_timeout_ms": 10_000,
    "grpc.http2.ping_timeout_ms": 10_000,
}
_servers: dict[Task, Any] = {}
"""This process's servers. The garbage collector would otherwise try to stop them."""
_proxies: set[int] = set()
"""The ids of the processes that have started their proxy."""
_configuring = threading.Lock()


def start_server(
    cluster: Cluster, task: Task, threads: int = 1, say: Callable[[str], None] = print
) -> None:
    """Serve until this process ends, because a server cannot stop."""
    hide_gpus(from_everything=task.job == "ps")
    _configure_channels(cluster)
    if task.job != "worker":
        transport.allow_many_connections()
    jobs = {
        job: ["localhost:0" if x == task else f"{x.name}:1" for x in cluster.tasks(job)]
        for job in cluster.jobs
    }
    # It listens at once, on any free port, but it handles no request until it is started.
    _servers[task] = server = tf.distribute.Server(
        jobs, task.job, task.number, config=session_config(threads), start=False
    )
    try:
        confine(addresses.split(server.target)[1], cluster.socket_path(task.name))
    except OSError as error:
        raise RunError(
            f"its server could not be closed to other users, so it will not serve: {error}."
        ) from None
    server.start()
    if cluster.endpoint is not None:
        transport.start_tls_listener(cluster, say)


def open_session(
    cluster: Cluster, through: Task, others: Iterable[Task], seconds: float, guard: Any = UNGUARDED
) -> Session:
    """A session on one task's server that also sees `others`. Most calls fail after `seconds`."""
    _configure_channels(cluster)
    config = session_config()
    # Without filters a session waits for every task of the cluster, the dead ones included.
    config.device_filters.extend(task.device for task in (through, *others))
    config.operation_timeout_in_ms = round(1000 * seconds)
    # These graphs are a handful of operations, and optimizing them only delays the start.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    # With its own server's target, a session calls that server directly and uses no socket.
    target = _servers[through].target if through in _servers else f"grpc://{through.name}:1"
    return Session(tf.compat.v1.Session(target, tf.Graph(), config), guard)


def _configure_channels(cluster: Cluster) -> None:
    """TensorFlow reads these when it first dials. A later option wins, and the proxy must."""
    with _configuring:
        if os.getpid() not in _proxies:
            _start_proxy(cluster)
            _proxies.add(os.getpid())


def _start_proxy(cluster: Cluster) -> None:
    proxy = quote(f"unix:{transport.start_proxy(cluster)}", safe="")
    options = [f"{name}={value}" for name, value in _CHANNEL_OPTIONS.items()]
    options.append(os.environ.get("TF_GRPC_DEFAULT_OPTIONS", ""))
    options += ["grpc.enable_http_proxy=1", f'grpc.http_proxy="http://{proxy}"']
    os.environ["TF_GRPC_DEFAULT_OPTIONS"] = ",".join(filter(None, options))
