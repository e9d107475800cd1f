"""What every command shares: how it parses, how it prints and how it ends."""

import argparse
import ctypes
import mmap
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn, TextIO

from asyncrl.backend.process import dedicate_process
from asyncrl.config.secrets import redact, redact_word
from asyncrl.errors import InputError, RunError, did_you_mean, user_traceback
from asyncrl.version import __version__

_UNWIND_SECONDS = 5
_PR_SET_PDEATHSIG = 1


class _Answered(Exception):
    """--help or --version has been printed."""


class Parser(argparse.ArgumentParser):
    """Its errors are one line. Abbreviations are refused: a new flag could break one."""

    def __init__(self, prog: str, **options: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, formatter_class=formatter, allow_abbrev=False, **options)
        self.add_argument("--version", action="version", version=f"asyncrl {__version__}")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise _Answered

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        parsed, unknown = self.parse_known_args(arguments)
        if unknown:
            word = next((word for word in unknown if word.startswith("-")), unknown[0])
            hint = did_you_mean(word.partition("=")[0], self._option_string_actions)
            word = redact_word(word)
            raise InputError(f"unknown argument {word!r}.{hint or f' See {self.prog} --help.'}")
        return parsed


def say(text: str, stream: TextIO | None = None) -> None:
    """Print a line. A closed pipe or a full disk behind the output must not end a run."""
    with suppress(OSError):
        print(text, file=stream or sys.stdout, flush=True)


def deliver(text: str, stream: TextIO | None = None) -> None:
    """Print a command's result, which must not get lost without a word."""
    try:
        print(text, file=stream or sys.stdout, flush=True)
    except BrokenPipeError:
        pass  # The reader has seen enough.
    except OSError as error:
        raise RunError(f"cannot write the output: {error.strerror}.") from None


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
            signal.alarm(_UNWIND_SECONDS)
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, unwind)
    signal.signal(signal.SIGTERM, unwind)
    return received


def _report(name: str, error: BaseException) -> int:
    if isinstance(error, InputError | RunError):
        say(f"{name}: error: {redact(str(error))}", sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    if isinstance(error, _Answered):
        return 0
    say(redact(user_traceback(error)), sys.stderr)
    return 1


def exit_now(status: int) -> NoReturn:
    """Skip the interpreter's clean-up, in which TensorFlow waits for servers that are gone."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)
