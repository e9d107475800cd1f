"""What every command shares: how it parses, how it prints and how it ends."""

import argparse
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn, TextIO

from asyncrl.backend.process import dedicate_process
from asyncrl.errors import InputError, RunError, did_you_mean, user_traceback
from asyncrl.version import __version__

_UNWIND_SECONDS = 5


class Parser(argparse.ArgumentParser):
    """Its errors are one line. Abbreviations are refused: a new flag could break one."""

    def __init__(self, prog: str, **options: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, formatter_class=formatter, allow_abbrev=False, **options)
        self.add_argument("--version", action="version", version=f"asyncrl {__version__}")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        parsed, unknown = self.parse_known_args(arguments)
        if unknown:
            word = next((word for word in unknown if word.startswith("-")), unknown[0])
            hint = did_you_mean(word.partition("=")[0], self._option_string_actions)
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


def run_command(name: str, command: Callable[[], int]) -> NoReturn:
    """Run a command in a process of its own, and exit with the status that fits."""
    dedicate_process()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    received = _unwind_on_signals()
    try:
        status = command()
    except BaseException as error:
        status = 0 if received else _report(name, error)
    exit_now(128 + received[0] if received else status)


def _unwind_on_signals() -> list[int]:
    """Make SIGINT and SIGTERM raise, so that what is open gets closed. Returns those that came.

    The exception alone is no proof: inside Keras it can turn into another, or be swallowed.
    """
    received: list[int] = []

    def unwind(number: int, frame: Any) -> None:
        if not received:
            signal.signal(signal.SIGALRM, lambda *_: exit_now(128 + number))
            signal.alarm(_UNWIND_SECONDS)
        received.append(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, unwind)
    signal.signal(signal.SIGTERM, unwind)
    return received


def _report(name: str, error: BaseException) -> int:
    if isinstance(error, InputError | RunError):
        say(f"{name}: error: {error}", sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    if isinstance(error, SystemExit):  # --help and --version
        raise error
    say(user_traceback(error), sys.stderr)
    return 1


def exit_now(status: int) -> NoReturn:
    """Skip the interpreter's clean-up, in which TensorFlow waits for servers that are gone."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)
