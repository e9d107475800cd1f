"""What runs under `--env-python`: a worker's simulations, at the other end of a socket."""

from __future__ import annotations

import os
import signal
import sys
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection
from typing import Any

from asyncrl.envs.portable import wire
from asyncrl.envs.portable.building import build
from asyncrl.envs.portable.seeding import seed_globals
from asyncrl.envs.portable.simulation import Recipe, Simulation
from asyncrl.errors import InputError, RunError, user_traceback


def serve(descriptor: int) -> None:
    """Answer until the other end is closed, and then close what was built."""
    os.set_inheritable(descriptor, False)
    # A terminal's Ctrl-C is for the other end. A simulator would inherit SIG_IGN.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    channel = Connection(descriptor)
    simulations: list[Simulation] = []

    def answer(method: str, number: int, arguments: list[Any]) -> Any:
        if method == "build":
            recipe = Recipe(*arguments)
            seed_globals(recipe.seed)
            return simulations.append(opened.enter_context(closing(build(recipe))))
        if method == "reset" and arguments[0] is not None:
            seed_globals(arguments[0])
        return getattr(simulations[number], method)(*arguments)

    with ExitStack() as opened, suppress(EOFError, ConnectionError):
        while True:
            request = wire.loads(channel.recv_bytes())
            try:
                reply = wire.dumps([None, answer(*request)])
            except (InputError, RunError) as error:
                reply = wire.dumps([type(error).__name__, str(error)])
            except Exception as error:
                reply = wire.dumps(["Crash", user_traceback(error)])
            channel.send_bytes(reply)
