"""What `--hosts` runs on each host. It takes one order, and ends when its launcher is gone."""

import json
import os
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import wait
from pathlib import Path

from asyncrl import timeouts
from asyncrl.backend.process import choose_onednn
from asyncrl.distributed.cluster import Cluster, Task
from asyncrl.distributed.confinement import is_private
from asyncrl.distributed.messages import Assignment
from asyncrl.distributed.modules import install
from asyncrl.distributed.ssh import MARK
from asyncrl.errors import InputError, RunError
from asyncrl.launch.machines.ssh import HostOrder
from asyncrl.launch.preflight import check_host
from asyncrl.processes.child import signal_when_closed
from asyncrl.processes.deadlines import Stopwatch
from asyncrl.processes.main import reserve_stdout
from asyncrl.processes.signals import Interrupted, StopSignals
from asyncrl.processes.supervisor import Event, Supervisor, closing_all
from asyncrl.tasks.connection import TaskContext
from asyncrl.tasks.main import jobs_for


def serve() -> int:
    answers = reserve_stdout()  # Environments print too.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    if wait([sys.stdin.fileno()], timeouts.LAUNCHER_SILENCE) and (line := sys.stdin.readline()):
        order = HostOrder(*json.loads(line))
        workers = [Task("worker", number) for number in order.workers]
        for event in _run(order, workers) if order.assignment is None else [_check(order, workers)]:
            print(MARK + json.dumps(event), file=answers, flush=True)
    return 0


def _run(order: HostOrder, workers: list[Task]) -> Iterator[Event]:
    choose_onednn(order.convolutions)
    jobs = jobs_for(
        TaskContext(Cluster(dict(order.jobs), order.launch_id, Path(order.folder))), workers
    )
    with _socket_folder(order), closing_all(supervisor := Supervisor.of(jobs)):
        silence = Stopwatch()
        while silence.read() < timeouts.LAUNCHER_SILENCE:
            events = supervisor.poll(timeouts.POLL)
            if supervisor.is_gone:
                return  # The launcher logs in again.
            yield from events
            if wait([sys.stdin.fileno()], 0):
                if not os.read(sys.stdin.fileno(), 1 << 16):
                    return
                silence.reset()


def _check(order: HostOrder, workers: list[Task]) -> Event:
    signals = StopSignals()
    signal_when_closed(sys.stdin.fileno(), os.getpid(), signal.SIGTERM)
    try:
        with _socket_folder(order):
            check_host(Assignment.from_json(order.assignment or {}), workers, signals)
    except (InputError, RunError) as error:
        return Event("refused", [], str(error))
    except Interrupted:
        return Event("refused", [], "its check was interrupted.")
    return Event("done", [])


@contextmanager
def _socket_folder(order: HostOrder) -> Iterator[None]:
    """Make the folder, with the run's modules and a link to each tunnel, for this user alone."""
    folder = Path(order.folder)
    with ExitStack() as stack:
        try:
            folder.mkdir(0o700)
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            for name, tunnel in order.tunnels.items():
                if not is_private(Path(tunnel)):
                    raise InputError(
                        "its sshd opens tunnels to other users. Set StreamLocalBindMask 0177 there."
                    )
                (folder / name).symlink_to(tunnel)
            install(order.modules, folder / "modules")
        except OSError as error:
            raise InputError(f"cannot use {error.filename}: {error.strerror}.") from None
        yield
