"""metrics.jsonl: one strict-JSON object on each line."""

import codecs
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from asyncrl.errors import InputError
from asyncrl.runs.atomic import append_whole, write_atomically

Row = dict[str, Any]
EVALUATION = "eval/"
"""Begins the name of each metric of an evaluation, which has a `step` and a `time` of its own."""


def finite(row: Row) -> Row:
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}


def append_row(path: Path, row: Row) -> None:
    """Add a line, whole or not at all."""
    append_whole(path, json.dumps(finite(row), allow_nan=False).encode() + b"\n")


def read_rows(path: Path) -> Iterator[Row]:
    """Skips a line that is not whole, as when the run is writing it or was killed in it."""
    return (row for _, row in _read_lines(path) if row)


def last_values(path: Path) -> Row:
    """The latest value of each key that is not null."""
    return {key: x for row in read_rows(path) for key, x in row.items() if x is not None}


def rewind_metrics(path: Path, step: int) -> int:
    """Move the rows past `step`, and any torn line, to another file, so that steps never fall.

    Returns the furthest step that the run is known to have reached.
    """
    kept, moved, furthest = bytearray(), bytearray(), step
    for line, row in _read_lines(path):
        is_whole = isinstance(row.get("step"), int | float)
        (kept if is_whole and row["step"] <= step else moved).extend(line.rstrip(b"\n") + b"\n")
        furthest = max(furthest, row["step"]) if is_whole else furthest
    if moved:
        append_whole(path.with_suffix(".discarded.jsonl"), bytes(moved))
    if kept or moved:
        write_atomically(path, bytes(kept))
    return int(furthest)


def _read_lines(path: Path) -> Iterator[tuple[bytes, Row]]:
    """Each line and its row, which is empty if the line holds none."""
    try:
        with path.open("rb") as file:
            for line in file:
                try:
                    row = from_json(line.removeprefix(codecs.BOM_UTF8))
                except ValueError:
                    row = None
                yield line, row if isinstance(row, dict) else {}
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
