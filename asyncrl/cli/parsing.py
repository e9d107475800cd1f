"""What the commands share: parsing their arguments, and printing their results."""

import argparse
import sys
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Any, NoReturn, TextIO

from asyncrl.config.secrets import redact_word
from asyncrl.errors import InputError, RunError, did_you_mean
from asyncrl.processes.main import Finished
from asyncrl.version import __version__

FILE_HELP = "A checkpoint, a run directory, or the name of a file in the newest run."


class Parser(argparse.ArgumentParser):
    """Its errors are one line. Abbreviations are refused: a new flag could break one."""

    def __init__(self, prog: str, **options: Any) -> None:
        formatter = partial(argparse.RawDescriptionHelpFormatter, max_help_position=27, width=100)
        super().__init__(
            prog, formatter_class=formatter, allow_abbrev=False, add_help=False, **options
        )
        self.add_argument("-h", "--help", action="help", help="Print this help.")
        self.add_argument(
            "--version",
            action="version",
            version=f"asyncrl {__version__}",
            help="Print the version.",
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise Finished

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        del sys.argv[1:]  # The user's code may parse the command line too.
        parsed, unknown = self.parse_known_args(arguments)
        if unknown:
            word = next((word for word in unknown if word.startswith("-")), unknown[0])
            hint = did_you_mean(word.partition("=")[0], self._option_string_actions)
            word = redact_word(word)
            raise InputError(f"unknown argument {word!r}.{hint or f' See {self.prog} --help.'}")
        return parsed


def add_flags(
    group: Any, flags: Iterable[tuple[str, str]], repeatable: Collection[str] = ()
) -> None:
    """Each is a flag as it is shown, such as "--out DIR", and its help. One not given is None."""
    for shown, line in flags:
        flag, _, metavar = shown.partition(" ")
        options: Any = {"metavar": metavar} if metavar else {"action": "store_const", "const": True}
        options |= {"action": "append", "default": []} if flag in repeatable else {}
        group.add_argument(flag, help=line, **options)


def deliver(text: str, stream: TextIO | None = None) -> None:
    """Print a command's result, which must not get lost without a word."""
    try:
        print(text, file=stream or sys.stdout, flush=True)
    except BrokenPipeError:
        pass  # The reader has seen enough.
    except OSError as error:
        raise RunError(f"cannot write the output: {error.strerror}.") from None
