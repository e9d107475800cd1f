"""A launch with `--hosts`, which starts a remote supervisor on each host and stays in touch."""

import itertools
import math
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from asyncrl import timeouts
from asyncrl.config.presets import Layer
from asyncrl.config.settings import Settings
from asyncrl.distributed.cluster import PS, Cluster, Task, private_folder
from asyncrl.distributed.modules import Modules, local_modules
from asyncrl.distributed.ssh import Disconnected, Host, Login, parse_hosts, temporary_path
from asyncrl.errors import InputError, RunError
from asyncrl.launch.local import Launch
from asyncrl.launch.request import Request
from asyncrl.master.plan import Plan
from asyncrl.processes.child import Child
from asyncrl.processes.signals import StopSignals
from asyncrl.processes.supervisor import Event, Supervisor

_STEADY_SECONDS = 10.0
"""A login that lasted this long counts as a recovery."""


class HostOrder(NamedTuple):
    """The one message that a remote supervisor gets. With an `assignment`, it only checks that."""

    folder: str
    """The directory for sockets that it is to make."""
    tunnels: dict[str, str]
    workers: list[int]
    modules: Modules
    assignment: dict[str, Any] | None = None
    jobs: Mapping[str, list[str]] = {}
    launch_id: str | None = None
    convolutions: bool = False


class SshLaunch(Launch):
    spans_machines = True

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        numbers = itertools.count()
        hosts = parse_hosts(str(request.hosts), request.remote_python)
        self._workers = {host: [next(numbers) for _ in range(host.workers)] for host in hosts}
        self._remote = {host: x for host, x in self._workers.items() if not host.is_here}

    def constrain(self, given: Layer) -> Layer:
        return self.fix_workers(sum(host.workers for host in self._workers), "--hosts")

    def tasks_here(self, settings: Settings) -> list[Task]:
        remote = {Task("worker", number) for numbers in self._remote.values() for number in numbers}
        return [task for task in super().tasks_here(settings) if task not in remote]

    def check(self, plan: Plan, signals: StopSignals) -> list[str]:
        """The error names every host that cannot take part."""
        assignment, seconds = (
            plan.assignment.to_json(),
            timeouts.LOGIN + plan.settings.stall_timeout,
        )
        children, errors = {}, []
        listening = super().check(plan, signals)
        if self._remote and self.gateway is None:  # With a gateway, they have just been read.
            self._modules = local_modules(plan.settings)
        with private_folder() as folder, ExitStack() as stack:
            for host, numbers in self._remote.items():
                order = HostOrder("", {}, numbers, self._modules, assignment)
                check = partial(_check, host, order, folder / PS.name)
                children[host] = Child("asyncrl-ssh", check)
                stack.callback(children[host].kill)
            for host, child in children.items():
                try:
                    signals.result_of(child, "checking it", seconds)
                except (InputError, RunError) as error:
                    errors.append(f"host {host.name}: {error}")
        if errors:
            raise InputError("\n".join(errors))
        return listening + [
            f"On {host.name}: worker:{x[0]}" + (f" to worker:{x[-1]}" if x[1:] else "")
            for host, x in self._workers.items()
        ]

    def start(self, settings: Settings, stack: ExitStack, supervisors: list[Supervisor]) -> Cluster:
        cluster = super().start(settings, stack, supervisors)
        for host, numbers in self._remote.items():
            order = HostOrder(
                "",
                {},
                numbers,
                self._modules,
                None,
                cluster.jobs,
                cluster.launch_id,
                settings.convolutions,
            )
            jobs = [str(Task("worker", number)) for number in numbers]
            supervisors.append(
                Supervisor(jobs, partial(_keep_connected, host, cluster, order, jobs))
            )
        return cluster


def _send_order(ssh: Login, order: HostOrder) -> None:
    ssh.await_greeting()
    ssh.send(order._replace(folder=temporary_path(), tunnels=ssh.tunnels))


def _check(host: Host, order: HostOrder, nowhere: Path) -> None:
    """The tunnel leads nowhere. It lets the remote supervisor see how its sshd opens one."""
    try:
        with closing(Login(host, [nowhere])) as ssh:
            _send_order(ssh, order)
            while not (answers := ssh.receive(1.0)[0]):
                pass
    except Disconnected as error:
        raise InputError(f"{error}.") from None
    if (event := Event(*answers[0])).kind != "done":
        raise InputError(event.text)


def _keep_connected(
    host: Host, cluster: Cluster, order: HostOrder, jobs: list[str], channel: Connection
) -> None:
    """Pass the host's events on until the channel speaks. A lost host is tried for ever."""
    sockets = [cluster.socket_path(x.name) for x in cluster.tasks("ps") + cluster.tasks("learner")]
    back_off = 0.0

    def tell(event: Event) -> None:
        channel.send(event._replace(text=f"{host.name}: {event.text}"))

    while not channel.poll(back_off):
        connected_at = math.inf
        try:
            with closing(Login(host, sockets)) as ssh:
                _send_order(ssh, order)
                connected_at = sent_at = time.monotonic()
                while not channel.poll():
                    messages, lines = ssh.receive(timeouts.POLL)
                    for message in [*(Event("output", [], x) for x in lines), *messages]:
                        tell(Event(*message))
                    if time.monotonic() - sent_at > timeouts.REMOTE_HEARTBEAT:
                        sent_at = time.monotonic()
                        ssh.send(None)
        except InputError as error:
            tell(Event("refused", jobs, str(error)))
            channel.poll(None)
        except Disconnected as error:
            if not back_off or time.monotonic() - connected_at > _STEADY_SECONDS:
                back_off, text = 0.5, "the connection is lost, and will be tried until it is back"
                tell(Event("restarting", jobs, text, str(error).rpartition("\n")[2]))
            back_off = min(2 * back_off, timeouts.LONGEST_RECONNECT)
