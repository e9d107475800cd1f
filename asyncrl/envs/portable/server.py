"""A process of simulations at the other end of a socket, for `--env-python` and `env.isolate`."""

from __future__ import annotations

import gc
import importlib
import os
import signal
import sys
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import Any

from asyncrl import imports
from asyncrl.envs.portable import wire
from asyncrl.envs.portable.building import build
from asyncrl.envs.portable.seeding import seed_globals
from asyncrl.envs.portable.simulation import Recipe, Simulation
from asyncrl.errors import InputError, RunError, user_traceback


def serve(descriptor: int) -> None:
    """Answer until the other end is closed, and then close what was built."""
    os.set_inheritable(descriptor, False)
    # Ctrl-C and Slurm's warning are for the other end. A simulator would inherit SIG_IGN.
    for number in (signal.SIGINT, signal.SIGUSR1):
        signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    channel = Connection(descriptor)
    simulations: dict[int, Simulation] = {}
    home = Path.cwd()

    def answer(method: str, number: int, arguments: list[Any]) -> Any:
        if method == "imitate":
            return _imitate(*arguments)
        if method == "fork":
            return _fork(channel)
        if method == "status":
            ended, status = os.waitpid(number, os.WNOHANG)
            code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
            return code if ended else None
        if method == "preload":
            return [importlib.import_module(name).__name__ for name in arguments]
        if method == "build":
            recipe = Recipe(*arguments)
            seed_globals(recipe.seed)
            os.chdir(home)  # An earlier copy may have left it.
            return simulations.update({number: build(recipe)})
        if method == "discard":
            return simulations.pop(number).close()
        if method == "reset" and arguments[0] is not None:
            seed_globals(arguments[0])
        return getattr(simulations[number], method)(*arguments)

    try:
        with suppress(EOFError, ConnectionError):
            while True:
                request = wire.loads(channel.recv_bytes())
                try:
                    reply = wire.dumps([None, answer(*request)])
                except (InputError, RunError) as error:
                    reply = wire.dumps([type(error).__name__, str(error)])
                except Exception as error:
                    reply = wire.dumps(["Crash", user_traceback(error)])
                channel.send_bytes(reply)
    finally:
        with ExitStack() as opened:
            for simulation in simulations.values():
                opened.callback(simulation.close)


def _fork(channel: Connection) -> int:
    """Start another server, for the descriptor that comes next. This one has built nothing."""
    descriptor = recv_handle(channel)
    gc.freeze()  # A collection would write to the pages that the two share.
    child = os.fork()
    if child:
        os.close(descriptor)
        # It has to outlast its children, to say when they have closed their simulations.
        signal.signal(signal.SIGTERM, lambda *_: None)
        return child
    channel.close()
    serve(descriptor)
    sys.exit(0)


def _imitate(path: list[str], arguments: list[str], pickled_objects: dict[str, bytes]) -> None:
    """Find the user's code as the other end does. It runs under the same interpreter."""
    sys.path[:], sys.argv[:] = path, arguments
    imports.pickled_objects.update(pickled_objects)
    del sys.modules["asyncrl"]  # That was a stand-in, and the user's code may import the package.
