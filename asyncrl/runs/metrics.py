"""metrics.jsonl: one strict-JSON object on each line."""

import codecs
import json
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from asyncrl.errors import InputError
from asyncrl.runs.atomic import write_atomically

Row = dict[str, Any]
EVALUATION = "eval/"
"""Begins the name of each metric of an evaluation, which has a `step` and a `time` of its own."""


def finite(row: Row) -> Row:
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}


def append_row(path: Path, row: Row) -> None:
    """Add a line, whole or not at all."""
    _append(path, json.dumps(finite(row), allow_nan=False).encode() + b"\n")


def read_rows(path: Path) -> Iterator[Row]:
    """Those that are whole: the run may be writing the last, or have been killed in it."""
    try:
        with path.open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    row = from_json(line.removeprefix(codecs.BOM_UTF8))
                    if isinstance(row, dict):
                        yield row
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None


def rewind(path: Path, step: int) -> int:
    """Move the rows past `step`, and any torn line, to a file beside, so that steps never fall.

    Returns the furthest step that the run is known to have reached.
    """
    if not path.exists():
        return step
    kept: list[bytes] = []
    moved: list[bytes] = []
    for line in path.read_bytes().splitlines():
        (kept if _step_of(line) <= step else moved).append(line + b"\n")
    if moved:
        _append(path.with_suffix(".discarded.jsonl"), b"".join(moved))
    write_atomically(path, b"".join(kept))
    return int(max([step, *filter(math.isfinite, map(_step_of, moved))]))


def _step_of(line: bytes) -> float:
    try:
        return float(json.loads(line)["step"])
    except (ValueError, KeyError, TypeError):
        return math.inf


def _append(path: Path, data: bytes) -> None:
    with path.open("ab", buffering=0) as file:
        length = file.tell()
        try:
            while data:
                data = data[file.write(data) :]
        except OSError:
            file.truncate(length)
            raise
