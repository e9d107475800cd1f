"""Simulations in another process. Its interpreter borrows the `portable` package from this one."""

import os
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any

from asyncrl import imports
from asyncrl.envs.portable import wire
from asyncrl.envs.portable.simulation import About, Recipe, Simulation
from asyncrl.errors import Crash, InputError, RunError

_BOOTSTRAP = """
import shlex, sys, types
if sys.version_info < (3, 7):
    sys.exit("--env-python needs Python 3.7 or later.")
try:
    import numpy
except ImportError:
    sys.exit("--env-python needs NumPy: %s -m pip install numpy" % shlex.quote(sys.executable))
sys.modules["asyncrl"] = types.ModuleType("asyncrl")
sys.modules["asyncrl"].__path__ = [sys.argv.pop()]
from asyncrl.envs.portable.server import serve
serve(int(sys.argv.pop()))
"""
_ERRORS = {error.__name__: error for error in (InputError, RunError, Crash)}
_CLOSING_SECONDS = 4.0
"""For each simulation."""


class Bridge:
    """One process, in the caller's process group, for any number of simulations."""

    def __init__(self, python: str | None, variables: dict[str, str]) -> None:
        """Without `python`, the process runs this interpreter, and has the script's objects."""
        self._name = "the environment's process" if python is None else f"--env-python {python}"
        self._is_foreign = python is not None
        self._built = 0
        self._channel, theirs = Pipe()
        package = Path(__file__).parents[1]
        program = os.path.expanduser(python or sys.executable)  # noqa: PTH111  (It keeps a ./)
        inherited = {k: x for k, x in os.environ.items() if k != "PYTHONHOME" or not python}
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [program, "-c", _BOOTSTRAP, str(theirs.fileno()), package],
                    stdin=subprocess.DEVNULL,
                    env=inherited | variables,
                    pass_fds=[theirs.fileno()],
                )
            except OSError as error:
                self._channel.close()
                raise InputError(f"cannot start {self._name}: {error.strerror}.") from None

    def build(self, recipe: Recipe) -> Simulation:
        if not (self._is_foreign or self._built):
            self.call("imitate", 0, list(map(str, sys.path)), sys.argv, imports.pickled_objects)
        self.call("build", self._built, *recipe)
        self._built += 1
        return _Bridged(self, self._built - 1)

    def call(self, method: str, number: int, *arguments: Any) -> Any:
        try:
            self._channel.send_bytes(wire.dumps([method, number, arguments]))
            while not self._channel.poll(1.0):
                if self._process.poll() is not None:  # Its child may still hold the socket open.
                    raise EOFError
            error, answer = wire.loads(self._channel.recv_bytes())
        except (EOFError, OSError):
            self.close()
            ending = f"{self._name} exited with status {self._process.returncode}"
            raise (Crash(ending) if self._built else InputError(f"{ending}.")) from None
        if error is not None:
            raise _ERRORS[error](answer)
        return answer

    def close(self) -> None:
        self._channel.close()
        for stop in (self._process.terminate, self._process.kill):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_CLOSING_SECONDS * max(1, self._built))
            stop()
        self._process.wait()


class _Bridged(Simulation):
    def __init__(self, bridge: Bridge, number: int) -> None:
        self._bridge = bridge
        self._number = number

    def about(self) -> About:
        return About(*self._bridge.call("about", self._number))

    def reset(self, seed: int | None) -> Any:
        return self._bridge.call("reset", self._number, seed)

    def step(self, action: Any) -> Any:
        return self._bridge.call("step", self._number, action)

    def wrapper_state(self) -> dict[str, Any]:
        return self._bridge.call("wrapper_state", self._number)

    def restore_wrappers(self, state: dict[str, Any]) -> None:
        self._bridge.call("restore_wrappers", self._number, state)

    def call(self, method: str, arguments: list[Any], keywords: dict[str, Any]) -> None:
        self._bridge.call("call", self._number, method, arguments, keywords)

    def seed_globals(self, seed: int) -> None:
        self._bridge.call("seed_globals", self._number, seed)

    def discard(self) -> None:
        self._bridge.call("discard", self._number)

    def render(self) -> Any:
        return self._bridge.call("render", self._number)

    def close(self) -> None:
        """The other process closes the simulation when the bridge closes."""
