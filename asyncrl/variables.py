"""References to environment variables, which settings hold in place of the variables' values."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from asyncrl.errors import InputError

REFERENCE = re.compile(r"\$\{env:([A-Za-z_]\w*)(:int)?\}", re.ASCII)
held: dict[str, str] = {}
"""Values that this process has been given or has used. They come before the environment's."""


def reference(name: str, is_integer: bool = False) -> str:
    return f"${{env:{name}{':int' * is_integer}}}"


def names_in(content: Any) -> list[str]:
    return list(dict.fromkeys(name for name, _ in REFERENCE.findall(repr(content))))


def values_for(content: Any) -> dict[str, str]:
    """The values of the variables that `content` refers to, if they are set."""
    known = {**os.environ, **held}
    return {name: known[name] for name in names_in(content) if name in known}


def expand(text: str, key: str) -> str | int:
    """`key` is the setting that holds the text."""

    def value_of(found: re.Match[str]) -> str:
        name = found[1]
        if name not in held and name not in os.environ:
            raise InputError(
                f"{key} needs the environment variable {name}, because its value is not stored. "
                f"Set it first, as in: export {name}=VALUE"
            )
        return held.setdefault(name, os.environ.get(name, ""))

    whole, expanded = REFERENCE.fullmatch(text), REFERENCE.sub(value_of, text)
    if not (whole and whole[2]):
        return expanded
    try:
        return int(expanded)
    except ValueError:
        raise InputError(f"{key} needs a whole number in the variable {whole[1]}.") from None


@contextmanager
def holding(values: Mapping[str, str]) -> Iterator[None]:
    """Use these values for a while. One script may use several runs with different values."""
    before = dict(held)
    held.update(values)
    try:
        yield
    finally:
        held.clear()
        held.update(before)
