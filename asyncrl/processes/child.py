"""Child processes that cannot outlive their parent, and that say why they ended.

They are forked, so that they share the pages of a TensorFlow that is imported but not yet used.
"""

import faulthandler
import fcntl
import gc
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

from asyncrl import timeouts
from asyncrl.config.secrets import redact
from asyncrl.errors import InputError, RunError, user_traceback

_DUMP_STACKS = signal.SIGRTMIN + 3
_children: set["Child"] = set()
"""A new child closes its copies of their pipes. Otherwise their lifelines would never break."""


class Exit(NamedTuple):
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
        self._outcome: Exit | None = None
        context = multiprocessing.get_context("fork")
        self._results, sender = context.Pipe(duplex=False)
        lifeline, self._lifeline = context.Pipe(duplex=False)
        self._stacks, stacks = context.Pipe(duplex=False)
        self._process = context.Process(target=self._run, args=(function, sender, lifeline, stacks))
        self._process.start()
        _children.add(self)
        for theirs in (sender, lifeline, stacks):
            theirs.close()
        with suppress(OSError):
            os.setpgid(self.pid, self.pid)

    @property
    def pid(self) -> int:
        assert self._process.pid is not None
        return self._process.pid

    def poll(self, timeout: float = 0) -> Exit | None:
        """How the function ended, or None while it runs."""
        if self._outcome is None:
            wait([self._results], timeout)
            status = self._process.exitcode
            with suppress(EOFError, OSError):
                if self._results.poll():
                    self._outcome = self._results.recv()
            if self._outcome is None and status is not None:
                self._outcome = Exit(crash=_describe(status))
        return self._outcome

    def stacks(self) -> str:
        """Where each of its threads is. This works even while one of them holds the GIL."""
        dump = b""
        with suppress(OSError):
            os.kill(self.pid, _DUMP_STACKS)
            while wait([self._stacks], 0.1 if dump else 1.0):
                dump += (more := os.read(self._stacks.fileno(), 1 << 16))
                if not more:
                    break
        return redact(dump.decode(errors="replace")) or "The process did not answer.\n"

    def send_signal(self, number: int) -> None:
        """Signal the child and whatever it has started."""
        if self in _children:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)
        _children.discard(self)
        # Its own children may hold the pipe that `join` with a deadline would wait on.
        _wait_until(lambda: self._process.exitcode is not None, 10.0)
        self._close_pipes()

    def _close_pipes(self) -> None:
        self._results.close()
        self._lifeline.close()
        self._stacks.close()

    def _run(
        self,
        function: Callable[[], Any],
        sender: Connection,
        lifeline: Connection,
        stacks: Connection,
    ) -> None:
        try:
            faulthandler.register(_DUMP_STACKS, stacks.fileno())
            os.setpgid(0, 0)
            gc.freeze()  # A finalizer of the parent's garbage might wait for the parent's threads.
            for child in (self, *_children):
                child._close_pipes()
            _children.clear()
            signal_when_closed(lifeline.fileno(), -os.getpid(), signal.SIGKILL)
            with suppress(OSError), open("/proc/self/comm", "w") as title:  # noqa: PTH123
                title.write(self.name)
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            signal.signal(signal.SIGTERM, _terminate if self.terminable else signal.SIG_IGN)
            os.register_at_fork(
                after_in_child=partial(signal.signal, signal.SIGTERM, signal.SIG_DFL)
            )
            outcome = Exit(function())
        except (InputError, RunError) as error:
            outcome = Exit(error=type(error)(redact(str(error))))
        except BaseException as error:
            # Inside Keras the signal's exception can turn into another, so look at the handler.
            terminated = self.terminable and signal.getsignal(signal.SIGTERM) == signal.SIG_IGN
            crash = _describe(-signal.SIGTERM) if terminated else redact(user_traceback(error))
            outcome = Exit(crash=crash)
        try:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            with suppress(OSError, ValueError):
                sys.stdout.flush()
                sys.stderr.flush()
            sender.send(outcome)
        finally:
            os._exit(0)  # TensorFlow's servers cannot be shut down in an orderly way.


def end_all(children: Iterable[Child], is_closing: Callable[[], bool] = lambda: False) -> None:
    """Let the children close what they have open, briefly or while `is_closing`, then kill them."""
    children = list(children)
    closing = [child for child in children if child.terminable and child.poll() is None]
    for child in closing:
        child.send_signal(signal.SIGTERM)
    deadline = time.monotonic() + timeouts.GRACE
    while not all(child.poll() for child in closing) and time.monotonic() < deadline:
        time.sleep(0.01)
        deadline = time.monotonic() + timeouts.GRACE if is_closing() else deadline
    for child in children:
        child.send_signal(signal.SIGKILL)
    for child in children:
        child.kill()


def pass_on_suspension(number: int) -> None:
    """Pass Ctrl-Z on to all children as this signal, since a terminal signals only one group."""

    def suspend(*_: Any) -> None:
        for child in _children:
            child.send_signal(number)
        os.kill(os.getpid(), signal.SIGSTOP)
        for child in _children:
            child.send_signal(signal.SIGCONT)

    signal.signal(signal.SIGTSTP, suspend)


def signal_when_closed(lifeline: int, target: int, number: int) -> None:
    """Send a signal to a process (or group, if negative) when the pipe's writer is gone."""
    # The kernel sends it, so this works while an environment hangs and holds the GIL.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, target)
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, number)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, fcntl.fcntl(lifeline, fcntl.F_GETFL) | os.O_ASYNC)
    if wait([lifeline], 0):
        os.kill(target, number)


class _Terminated(BaseException):
    pass


def _terminate(*_: Any) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise _Terminated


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
