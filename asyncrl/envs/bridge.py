"""Simulations in another process. Its interpreter borrows the `portable` package from this one."""

import math
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import send_handle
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

    def __init__(
        self, channel: Connection, process: "subprocess.Popen | _Forked", name: str
    ) -> None:
        self._channel, self._process, self._name = channel, process, name
        self._poll = select.poll()
        self._poll.register(channel, select.POLLIN)
        self._built = 0
        self._is_asked = False
        """Whether the answer to a request is still to be read."""
        self._early: list[Any] = []
        """Such an answer, if another call has had to read it first."""

    @classmethod
    def start(cls, python: str | None, variables: dict[str, str]) -> "Bridge":
        """Without `python`, the process runs this interpreter, and has the script's objects."""
        name = "the environment's process" if python is None else f"--env-python {python}"
        channel, theirs = Pipe()
        package = Path(__file__).parents[1]
        program = os.path.expanduser(python or sys.executable)  # noqa: PTH111  (It keeps a ./)
        inherited = {k: x for k, x in os.environ.items() if k != "PYTHONHOME" or not python}
        with theirs:
            try:
                process = subprocess.Popen(
                    [program, "-c", _BOOTSTRAP, str(theirs.fileno()), package],
                    stdin=subprocess.DEVNULL,
                    env=inherited | variables,
                    pass_fds=[theirs.fileno()],
                )
            except OSError as error:
                channel.close()
                raise InputError(f"cannot start {name}: {error.strerror}.") from None
        bridge = cls(channel, process, name)
        if python is None:
            bridge.call("imitate", 0, list(map(str, sys.path)), sys.argv, imports.pickled_objects)
            bridge.call("preload", 0, "gymnasium")
        return bridge

    def fork(self) -> "Bridge":
        """A process like this one, which must not have built anything.

        It starts in milliseconds, and shares the memory of NumPy and Gymnasium.
        """
        channel, theirs = Pipe()
        with theirs:
            self.ask("fork", 0)
            with suppress(OSError):
                send_handle(self._channel, theirs.fileno(), self._process.pid)
        return Bridge(channel, _Forked(self, self._unpack(self._read())), self._name)

    @property
    def is_alive(self) -> bool:
        return not self._channel.closed and self._process.poll() is None

    def build(self, recipe: Recipe) -> Simulation:
        self.call("build", self._built, *recipe)
        self._built += 1
        return _Bridged(self, self._built - 1)

    def ask(self, method: str, number: int, *arguments: Any) -> None:
        """Any failure shows when the answer is read."""
        self._is_asked = True
        with suppress(OSError):
            self._channel.send_bytes(wire.dumps([method, number, arguments]))

    def is_ready(self, seconds: float) -> bool:
        return not self._is_asked or self._channel.closed or bool(self._poll.poll(1000 * seconds))

    def call(self, method: str, number: int, *arguments: Any) -> Any:
        if self._is_asked:
            self._early.append(self._read())
        self.ask(method, number, *arguments)
        return self._unpack(self._read())

    def finish(self, method: str, number: int, argument: Any) -> Any:
        """As `call`, for a request that may have been asked already."""
        if not (self._is_asked or self._early):
            self.ask(method, number, argument)
        return self._unpack(self._early.pop() if self._early else self._read())

    def hang_up(self) -> None:
        """The process then closes its simulations, and ends."""
        self._channel.close()

    def close(self) -> None:
        self.hang_up()
        for stop in (self._process.terminate, self._process.kill):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_CLOSING_SECONDS * max(1, self._built))
            stop()
        self._process.wait()

    def _read(self) -> Any:
        try:
            while not self.is_ready(1.0):
                if self._process.poll() is not None:  # Its child may still hold the socket open.
                    raise EOFError
            return wire.loads(self._channel.recv_bytes())
        except (EOFError, OSError):
            self.close()
            ending = f"{self._name} exited with status {self._process.returncode}"
            raise (Crash(ending) if self._built else InputError(f"{ending}.")) from None
        finally:
            self._is_asked = False

    def _unpack(self, reply: Any) -> Any:
        error, answer = reply
        if error is not None:
            raise _ERRORS[error](answer)
        return answer


class _Forked:
    """As much of `Popen` as a bridge needs, for a child of another bridge's process."""

    def __init__(self, parent: Bridge, pid: int) -> None:
        self._parent, self.pid = parent, pid
        self.returncode: int | None = None

    def poll(self) -> int | None:
        """Until its parent has said that it has ended, no other process can have its id."""
        if self.returncode is None:
            try:
                self.returncode = self._parent.call("status", self.pid)
            except InputError:  # The parent is gone, so this one ends when its socket is closed.
                self.returncode = 1
        return self.returncode

    def wait(self, timeout: float = math.inf) -> None:
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(str(self.pid), timeout)
            time.sleep(0.002)

    def terminate(self, number: int = signal.SIGTERM) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self) -> None:
        self.terminate(signal.SIGKILL)


class _Bridged(Simulation):
    def __init__(self, bridge: Bridge, number: int) -> None:
        self._bridge = bridge
        self._number = number

    def about(self) -> About:
        return About(*self._bridge.call("about", self._number))

    def reset(self, seed: int | None) -> Any:
        return self._bridge.finish("reset", self._number, seed)

    def step(self, action: Any) -> Any:
        return self._bridge.finish("step", self._number, action)

    def start(self, method: str, argument: Any) -> None:
        self._bridge.ask(method, self._number, argument)

    def is_ready(self, seconds: float = 0.0) -> bool:
        return self._bridge.is_ready(seconds)

    def wrapper_state(self) -> dict[str, Any]:
        return self._bridge.call("wrapper_state", self._number)

    def restore_wrappers(self, state: dict[str, Any]) -> None:
        self._bridge.call("restore_wrappers", self._number, state)

    def call(self, method: str, arguments: list[Any], keywords: dict[str, Any]) -> None:
        self._bridge.call("call", self._number, method, arguments, keywords)

    def judge_goals(self, steps: list[Any]) -> Any:
        return self._bridge.call("judge_goals", self._number, steps)

    def seed_globals(self, seed: int) -> None:
        self._bridge.call("seed_globals", self._number, seed)

    def discard(self) -> None:
        self._bridge.call("discard", self._number)

    def render(self) -> Any:
        return self._bridge.call("render", self._number)

    def close(self) -> None:
        """The other process closes the simulation when the bridge closes."""
