"""sweep.json: what a sweep is to run, and how far it has come."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from asyncrl.config.grid import Grid
from asyncrl.errors import InputError, RunError
from asyncrl.runs.atomic import write_atomically
from asyncrl.runs.directory import SWEEP
from asyncrl.version import FORMAT_VERSION


class Sweep(BaseModel):
    format_version: int = FORMAT_VERSION
    settings: dict[str, Any]
    """The settings that all runs share, including those from a `--config` file."""
    grid: Grid
    init_from: str | None = None
    name: str | None = None
    note: str | None = None
    finished: list[str] = []
    """The directories of the runs that have finished."""


def is_sweep(folder: Path | None) -> bool:
    try:
        return folder is not None and (folder / SWEEP).exists()
    except OSError:
        return False


def read_sweep(folder: Path) -> Sweep:
    path = folder / SWEEP
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] <= FORMAT_VERSION:
            return Sweep.model_validate(content | {"format_version": FORMAT_VERSION})
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. You can still --resume each run.") from None
    raise InputError(f"{path} has format version {content['format_version']}. Upgrade asyncrl.")


def write_sweep(folder: Path, sweep: Sweep) -> None:
    try:
        write_atomically(folder / SWEEP, json.dumps(sweep.model_dump(), indent=1).encode())
    except OSError as error:
        raise RunError(f"cannot write in {folder}: {error.strerror}.") from None
