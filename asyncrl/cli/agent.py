"""What `--hosts` runs on each host. It takes one order, and ends when its launcher is gone."""

import json
import os
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, TextIO

from asyncrl import imports
from asyncrl.backend.process import preload_tensorflow
from asyncrl.cli.commands import run_command
from asyncrl.distributed.confinement import is_private
from asyncrl.distributed.ssh import MARK
from asyncrl.errors import InputError, RunError

_LAUNCHER_SILENCE = 30.0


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
    from asyncrl.envs.policies import check_same
    from asyncrl.training.assignment import Assignment
    from asyncrl.training.memory import check_memory
    from asyncrl.training.probe import Probe
    from asyncrl.training.processes import signal_when_closed
    from asyncrl.training.signals import StopSignals

    signal_when_closed(sys.stdin.fileno(), os.getpid(), signal.SIGKILL)
    try:
        with _socket_folder(order):
            pass
        given = Assignment.from_json(order["check"])
        settings, workers = given.settings, [Task("worker", 0)] * order["workers"]
        signals = StopSignals()
        found = Probe(signals).inspect(settings)
        if paths := settings.agent_imports() + settings.training_imports():
            signals.call_apart(partial(_import, paths), "importing", settings.stall_timeout)
        check_same(given.policies, found.policies, "the launcher has", f"its {settings.env.name}")
        check_memory(settings, found.policies, given.frame_stack, workers, found.footprint)
    except (InputError, RunError) as error:
        return _answer(answers, {"error": str(error)})
    return _answer(answers, {"error": None})


def _import(paths: list[str]) -> None:
    preload_tensorflow(convolutions=False)
    for path in paths:
        imports.load(path)


@contextmanager
def _socket_folder(order: dict[str, Any]) -> Iterator[None]:
    """Make it, with a link to each tunnel. No other user may be able to reach those."""
    folder = Path(order["folder"])
    with ExitStack() as stack:
        try:
            folder.mkdir(0o700)
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            for name, tunnel in order["tunnels"].items():
                if not is_private(Path(tunnel)):
                    raise InputError(
                        "its sshd opens tunnels to other users. Set StreamLocalBindMask 0177 there."
                    )
                (folder / name).symlink_to(tunnel)
        except OSError as error:
            raise InputError(f"cannot use {error.filename}: {error.strerror}.") from None
        yield


def _work(order: dict[str, Any], answers: TextIO) -> None:
    from asyncrl.distributed.cluster import Cluster, Task
    from asyncrl.training.supervision.keeper import Keeper
    from asyncrl.training.supervision.site import Site
    from asyncrl.training.waiting import Stopwatch

    cluster = Cluster(order["jobs"], order["launch_id"], Path(order["folder"]))
    site = Site(cluster, [Task(*task) for task in order["tasks"]], order["convolutions"])
    with _socket_folder(order), closing(Keeper.here(site)) as keeper:
        silence = Stopwatch()
        while silence.read() < _LAUNCHER_SILENCE:
            for event in keeper.poll(0.1):
                _answer(answers, event)
            if keeper.child.poll() is not None:
                return  # The launcher logs in again.
            if wait([sys.stdin.fileno()], 0):
                if not os.read(sys.stdin.fileno(), 1 << 16):
                    return
                silence.reset()
