"""Child processes that cannot outlive their parent, and that say why they ended.

They are forked, so that they share the pages of a TensorFlow that is imported but not yet used.
"""

import fcntl
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

from asyncrl.config.secrets import redact
from asyncrl.errors import InputError, RunError, user_traceback

_GRACE_SECONDS = 2.0
_parent_ends: set[Connection] = set()
"""A child closes its copies of these, or its siblings' lifelines would never break."""


class Ending(NamedTuple):
    """How a child ended. With neither an error nor a crash, its function returned `value`."""

    value: Any = None
    error: InputError | RunError | None = None
    """One of asyncrl's own errors, which any other child would meet too."""
    crash: str | None = None
    """A traceback, or the status that the process ended with."""


class Child:
    """A function running in a process group of its own, out of reach of the terminal's Ctrl-C."""

    def __init__(self, name: str, function: Callable[[], Any], terminable: bool = True) -> None:
        """Unless it is `terminable`, it ignores SIGTERM."""
        self.name = name
        self.terminable = terminable
        self._ending: Ending | None = None
        self._reaped = False
        context = multiprocessing.get_context("fork")
        self._results, sender = context.Pipe(duplex=False)
        lifeline, self._lifeline = context.Pipe(duplex=False)
        _parent_ends.update((self._results, self._lifeline))
        arguments = (name, function, terminable, sender, lifeline)
        self._process = context.Process(target=_run, args=arguments)
        self._process.start()
        sender.close()
        lifeline.close()
        with suppress(OSError):
            os.setpgid(self.pid, self.pid)

    @property
    def pid(self) -> int:
        assert self._process.pid is not None
        return self._process.pid

    def poll(self, timeout: float = 0) -> Ending | None:
        """How the function ended, or None while it runs."""
        if self._ending is None:
            wait([self._results], timeout)
            status = self._process.exitcode
            with suppress(EOFError, OSError):
                if self._results.poll():
                    self._ending = self._results.recv()
            if self._ending is None and status is not None:
                self._ending = Ending(crash=_describe(status))
        return self._ending

    def send_signal(self, number: int) -> None:
        """To the child and to whatever it started."""
        if not self._reaped:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)
        self._reaped = True
        # Its own children may hold the pipe that `join` with a deadline would wait on.
        _wait_until(lambda: self._process.exitcode is not None, 10.0)
        for connection in (self._results, self._lifeline):
            _parent_ends.discard(connection)
            connection.close()


class Turns:
    """Lets a few children do something at a time. None waits longer than `patience` seconds."""

    def __init__(self, at_a_time: int, patience: float) -> None:
        self._free = multiprocessing.get_context("fork").Semaphore(at_a_time)
        self._patience = patience

    @contextmanager
    def take(self) -> Iterator[None]:
        acquired = self._free.acquire(timeout=self._patience)
        try:
            yield
        finally:
            if acquired:
                self._free.release()


def end_all(children: Iterable[Child]) -> None:
    """Let the children close what they have open, briefly, then kill them."""
    children = list(children)
    closing = [child for child in children if child.terminable and child.poll() is None]
    for child in closing:
        child.send_signal(signal.SIGTERM)
    _wait_until(lambda: all(child.poll() for child in closing), _GRACE_SECONDS)
    for child in children:
        child.send_signal(signal.SIGKILL)
    for child in children:
        child.kill()


def pass_on_suspension(children: Callable[[], list[Child]], number: int) -> None:
    """Pass Ctrl-Z on as this signal, since a terminal only signals one process group."""

    def suspend(*_: Any) -> None:
        for child in children():
            child.send_signal(number)
        os.kill(os.getpid(), signal.SIGSTOP)
        for child in children():
            child.send_signal(signal.SIGCONT)

    signal.signal(signal.SIGTSTP, suspend)


def signal_when_closed(lifeline: int, target: int, number: int) -> None:
    """Send a signal to a process (or group, if negative) when the pipe's writer is gone."""
    if hasattr(fcntl, "F_SETSIG"):
        # The kernel does it, so it works while an environment hangs and holds the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, target)
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, number)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, fcntl.fcntl(lifeline, fcntl.F_GETFL) | os.O_ASYNC)
        if wait([lifeline], 0):
            os.kill(target, number)
        return

    def watch() -> None:
        wait([lifeline])
        os.kill(target, number)

    threading.Thread(target=watch, daemon=True).start()


class _Terminated(BaseException):
    pass


def _terminate(*_: Any) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise _Terminated


def _run(
    name: str,
    function: Callable[[], Any],
    terminable: bool,
    sender: Connection,
    lifeline: Connection,
) -> None:
    try:
        os.setpgid(0, 0)
        for connection in _parent_ends:
            connection.close()
        signal_when_closed(lifeline.fileno(), -os.getpid(), signal.SIGKILL)
        with suppress(OSError), open("/proc/self/comm", "w") as title:  # noqa: PTH123
            title.write(name)
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, _terminate if terminable else signal.SIG_IGN)
        os.register_at_fork(after_in_child=partial(signal.signal, signal.SIGTERM, signal.SIG_DFL))
        ending = Ending(function())
    except (InputError, RunError) as error:
        ending = Ending(error=type(error)(redact(str(error))))
    except BaseException as error:
        # Inside Keras the signal's exception can turn into another, so look at the handler.
        terminated = terminable and signal.getsignal(signal.SIGTERM) == signal.SIG_IGN
        crash = _describe(-signal.SIGTERM) if terminated else redact(user_traceback(error))
        ending = Ending(crash=crash)
    try:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        sender.send(ending)
    finally:
        os._exit(0)  # TensorFlow's servers cannot be shut down in an orderly way.


def _describe(status: int) -> str:
    if status >= 0:
        return f"its process exited with status {status}"
    hint = ", as happens when memory runs out" if status == -signal.SIGKILL else ""
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    return f"its process was killed by {name}{hint}"


def _wait_until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
