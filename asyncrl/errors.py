"""The errors that are shown as a message rather than a traceback."""

from __future__ import annotations

import difflib
import shlex
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = f"{Path(__file__).parent}/"


class InputError(ValueError):
    """A setting, name or file is wrong. The commands exit with status 2."""


class RunError(RuntimeError):
    """Training or evaluation could not go on. The commands exit with status 1."""


class Crash(Exception):
    """The user's code has failed in another process. The message is its traceback."""


def broken(environment: str, how: object) -> RunError:
    return RunError(f"environment {environment}: {how}.")


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` most looks like a misspelling of, if there is one."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_lowercase, n=1)
    return by_lowercase[matches[0]] if matches else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing when no choice is close."""
    match = nearest(word, choices)
    return f" Did you mean {match!r}?" if match else ""


def install_command(*packages: str) -> str:
    """The `pip` on the PATH may belong to another interpreter."""
    return " ".join(map(shlex.quote, [sys.executable, "-m", "pip", "install", *packages]))


def user_traceback(error: BaseException) -> str:
    """The traceback from where asyncrl last called other code; all of it if asyncrl raised."""
    if isinstance(error, Crash):
        return str(error)
    report = traceback.TracebackException.from_exception(error)
    ours = [i for i, frame in enumerate(report.stack) if frame.filename.startswith(_PACKAGE)]
    if ours and ours[-1] < len(report.stack) - 1:
        del report.stack[: ours[-1] + 1]
    return "".join(report.format()).rstrip()
