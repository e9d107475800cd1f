"""What `--hosts` runs on each host. It takes one order, and ends when its launcher is gone."""

import json
import os
import signal
import socket
import sys
from contextlib import ExitStack, closing
from functools import partial
from multiprocessing.connection import wait
from typing import Any, TextIO

from asyncrl import imports
from asyncrl.backend.process import preload_tensorflow
from asyncrl.cli.commands import run_command
from asyncrl.distributed.ssh import MARK
from asyncrl.errors import InputError, RunError

_LAUNCHER_SILENCE = 30.0
_ANOTHER_LOOPBACK = "127.0.0.2"


def main() -> None:
    run_command("asyncrl", _serve)


def _serve() -> int:
    # Environments print too, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    line = sys.stdin.readline() if wait([sys.stdin.fileno()], _LAUNCHER_SILENCE) else ""
    if line:
        order = json.loads(line)
        (_check if "check" in order else _work)(order, answers)
    return 0


def _answer(answers: TextIO, message: Any) -> None:
    print(MARK + json.dumps(message), file=answers, flush=True)


def _check(order: dict[str, Any], answers: TextIO) -> None:
    from asyncrl.distributed.cluster import Task
    from asyncrl.distributed.exposure import own_device
    from asyncrl.envs.policies import check_same
    from asyncrl.training.assignment import Assignment
    from asyncrl.training.memory import check_memory
    from asyncrl.training.probe import Probe
    from asyncrl.training.processes import signal_when_closed
    from asyncrl.training.signals import StopSignals

    signal_when_closed(sys.stdin.fileno(), os.getpid(), signal.SIGKILL)
    if not order["open_ports"] and _listens_everywhere(order["tunnel"]):
        error = "its sshd opens tunnels to the whole network. Set GatewayPorts no there."
        return _answer(answers, {"error": error, "retry": True})
    try:
        own_device(order["open_ports"])
        given = Assignment.from_json(order["check"])
        settings, workers = given.settings, [Task("worker", 0)] * order["workers"]
        signals = StopSignals()
        found = Probe(signals).inspect(settings).policies
        if paths := settings.agent_imports() + settings.training_imports():
            signals.call_apart(partial(_import, paths), "importing", settings.stall_timeout)
        check_same(given.policies, found, "the launcher has", f"its {settings.env.name}")
        check_memory(settings, found, given.frame_stack, workers)
    except (InputError, RunError) as error:
        return _answer(answers, {"error": str(error), "retry": False})
    return _answer(answers, {"error": None})


def _import(paths: list[str]) -> None:
    preload_tensorflow(convolutions=False)
    for path in paths:
        imports.load(path)


def _listens_everywhere(port: int) -> bool:
    with socket.socket() as trial:
        return trial.connect_ex((_ANOTHER_LOOPBACK, port)) == 0


def _work(order: dict[str, Any], answers: TextIO) -> None:
    from asyncrl.distributed.cluster import Cluster, Task
    from asyncrl.distributed.exposure import claim_port, own_device
    from asyncrl.training.supervision.keeper import Keeper
    from asyncrl.training.supervision.site import Site
    from asyncrl.training.waiting import Stopwatch

    cluster, tasks = Cluster(order["jobs"], order["key"]), [Task(*t) for t in order["tasks"]]
    with ExitStack() as stack:
        for task in tasks:
            stack.enter_context(claim_port(cluster, task))
        site = Site(cluster, tasks, own_device(order["open_ports"]), order["convolutions"])
        keeper, silence = stack.enter_context(closing(Keeper.here(site))), Stopwatch()
        while silence.read() < _LAUNCHER_SILENCE:
            for event in keeper.poll(0.1):
                _answer(answers, event)
            if keeper.child.poll() is not None:
                return  # The launcher logs in again.
            if wait([sys.stdin.fileno()], 0):
                if not os.read(sys.stdin.fileno(), 1 << 16):
                    return
                silence.reset()
