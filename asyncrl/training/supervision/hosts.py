"""The launcher's side of `--hosts`: checking each host, and keeping a link to its agent."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from asyncrl.distributed.cluster import PS, Task, private_folder
from asyncrl.distributed.ssh import Disconnected, Host, Login
from asyncrl.errors import InputError, RunError
from asyncrl.training.assignment import Assignment
from asyncrl.training.processes import Child
from asyncrl.training.signals import StopSignals
from asyncrl.training.supervision.site import Event, Site

_HEARTBEAT_SECONDS = 2.0
_LONGEST_BACK_OFF = 30.0
_STEADY_SECONDS = 10.0
_LOGIN_SECONDS = 60.0


def check_hosts(hosts: list[Host], assignment: Assignment, signals: StopSignals) -> None:
    """Name every host that could not take part, with its reason."""
    order = {"check": assignment.to_json()}
    seconds = _LOGIN_SECONDS + assignment.settings.stall_timeout
    complaints = []
    with ExitStack() as stack:
        nowhere = stack.enter_context(private_folder()) / PS.name
        children = [Child("asyncrl-ssh", partial(_check, host, order, nowhere)) for host in hosts]
        for child in children:
            stack.callback(child.kill)
        for host, child in zip(hosts, children, strict=True):
            try:
                signals.result_of(child, "checking it", seconds)
            except (InputError, RunError) as error:
                complaints.append(f"host {host.name}: {error}")
    if complaints:
        raise InputError("\n".join(complaints))


def _check(host: Host, order: dict[str, Any], nowhere: Path) -> None:
    """With a tunnel that leads nowhere, so that the agent can see how its sshd opens one."""
    try:
        with closing(Login(host, [nowhere])) as ssh:
            ssh.await_agent()
            ssh.send({**order, **ssh.sockets, "workers": host.workers})
            while not (answers := ssh.receive(1.0)[0]):
                pass
    except Disconnected as error:
        raise InputError(f"{error}.") from None
    if answers[0]["error"] is not None:
        raise InputError(answers[0]["error"])


def keep_host(host: Host, site: Site, channel: Connection) -> None:
    """Run a site's workers on a host until the channel speaks. A lost host is tried for ever."""
    back_off, mourned = 1.0, False

    def tell(event: Event) -> None:
        channel.send(event._replace(text=f"{host.name}: {event.text}"))

    while True:
        began = time.monotonic()
        try:
            return _relay(host, site, tell, channel.poll)
        except InputError as error:
            tell(Event("refused", site.tasks, str(error)))
            channel.poll(None)
            return None
        except _Cut as cut:
            if cut.greeted and time.monotonic() - began > _STEADY_SECONDS:
                back_off, mourned = 1.0, False
            if not mourned:
                text = "the connection is lost, and will be tried until it is back"
                tell(Event("setback", site.tasks, text, cut.why.rpartition("\n")[2]))
            mourned = True
        if channel.poll(back_off):
            return None
        back_off = min(2 * back_off, _LONGEST_BACK_OFF)


class _Cut(Exception):
    def __init__(self, why: str, greeted: bool) -> None:
        self.why, self.greeted = why, greeted


def _relay(
    host: Host, site: Site, tell: Callable[[Event], None], is_closing: Callable[[], bool]
) -> None:
    cluster, greeted = site.cluster, False
    servers = cluster.tasks("ps") + cluster.tasks("learner")

    def tunnels(tasks: list[Task]) -> list[Path]:
        return [cluster.socket_path(task.name) for task in tasks]

    # A parameter server fetches each gradient from its worker, so tunnels lead both ways.
    with closing(Login(host, tunnels(servers), tunnels(site.tasks))) as ssh:
        try:
            ssh.await_agent()
            greeted, beaten_at = True, 0.0
            order = {"jobs": cluster.jobs, "launch_id": cluster.launch_id, "tasks": site.tasks}
            ssh.send({**order, **ssh.sockets, "convolutions": site.convolutions})
            while not is_closing():
                messages, lines = ssh.receive(0.1)
                for line in lines:
                    tell(Event("output", [], line))
                for kind, tasks, text, detail in messages:
                    tell(Event(kind, [Task(*task) for task in tasks], text, detail))
                if time.monotonic() - beaten_at > _HEARTBEAT_SECONDS:
                    beaten_at = time.monotonic()
                    ssh.send(None)
        except Disconnected as error:
            raise _Cut(str(error), greeted) from None
