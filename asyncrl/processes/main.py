"""The main function of a process: how it prints, reports its errors and exits."""

import ctypes
import importlib
import mmap
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn, TextIO

from asyncrl import timeouts
from asyncrl.backend.process import dedicate_process
from asyncrl.config.secrets import redact
from asyncrl.errors import InputError, RunError, user_traceback

_PR_SET_PDEATHSIG = 1


class Finished(Exception):
    """The command has nothing more to do, as after --help."""


def say(text: str, stream: TextIO | None = None) -> None:
    """Print a line. A closed pipe or a full disk behind the output must not end a run."""
    with suppress(OSError):
        print(text, file=stream or sys.stdout, flush=True)


def reserve_stdout() -> TextIO:
    """Take standard output, and send whatever else is printed there to standard error."""
    reserved = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return reserved


def run_module(name: str) -> NoReturn:
    """Run `serve` in a module of asyncrl. It is imported only once the process is set up."""
    run_command("asyncrl", lambda: importlib.import_module(f"asyncrl.{name}").serve())


def run_command(name: str, command: Callable[[], int], runs_user_code: bool = False) -> NoReturn:
    """Run a command in a process of its own, and exit with the status that fits."""
    dedicate_process()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    has_finished = mmap.mmap(-1, 1)
    if runs_user_code:
        _go_on_in_a_child(name, has_finished)
    received = _unwind_on_signals()
    try:
        status = command()
    except BaseException as error:
        status = 0 if received else _report(name, error)
    has_finished[0] = True
    exit_now(128 + received[0] if received else status)


def _go_on_in_a_child(name: str, has_finished: mmap.mmap) -> None:
    """A simulator may end its process with any status, even 0. The parent notices that."""
    parent = os.getpid()
    if (child := os.fork()) == 0:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            exit_now(1)
        return
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: os.kill(child, number))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if not has_finished[0] and status not in (128 + signal.SIGINT, 128 + signal.SIGTERM):
        how = f"status {status}" if status >= 0 else f"signal {-status}"
        say(f"{name}: error: its process ended with {how} before it had a result.", sys.stderr)
        status = 1
    exit_now(status)


def _unwind_on_signals() -> list[int]:
    """Make SIGINT and SIGTERM raise, so that what is open gets closed. Returns those that came.

    The exception alone is no proof: inside Keras it can turn into another, or be swallowed.
    """
    received: list[int] = []

    def unwind(number: int, frame: Any) -> None:
        if not received:  # A second one would interrupt the closing.
            received.append(number)
            signal.signal(signal.SIGALRM, lambda *_: exit_now(128 + number))
            signal.alarm(int(timeouts.SHUTDOWN))
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, unwind)
    signal.signal(signal.SIGTERM, unwind)
    return received


def _report(name: str, error: BaseException) -> int:
    if isinstance(error, InputError | RunError):
        say(f"{name}: error: {redact(str(error))}", sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    if isinstance(error, Finished):
        return 0
    say(redact(user_traceback(error)), sys.stderr)
    return 1


def exit_now(status: int) -> NoReturn:
    """Skip the interpreter's clean-up, in which TensorFlow waits for servers that are gone."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)
