"""provenance.jsonl: a line for each start of a run, with what it takes to do the same again."""

import json
import platform
import shlex
import socket
from contextlib import suppress
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from asyncrl.config.machine import usable_cores
from asyncrl.config.secrets import redact_word
from asyncrl.config.settings import Settings
from asyncrl.runs.directory import PROVENANCE
from asyncrl.runs.metrics import append_row
from asyncrl.version import __version__

_LIBRARIES = ("tensorflow", "keras", "numpy", "gymnasium", "ale-py")
_SIMULATORS = ("box2d", "gym", "mujoco", "pettingzoo")


class Origin(NamedTuple):
    """What the user says of a run, and how they started it."""

    command: tuple[str, ...] = ()
    name: str | None = None
    note: str | None = None


def record_start(run: Path, origin: Origin, settings: Settings, step: int) -> None:
    own = [*settings.env.imports(), *settings.agent_imports(), *settings.training_imports()]
    packages = [name.partition(":")[0].partition(".")[0] for name in own if ":" in name]
    simulators = () if settings.env.python else _SIMULATORS  # It has its own.
    versions = {"asyncrl": __version__, "python": platform.python_version()}
    for package in (*_LIBRARIES, *simulators, *filter(None, packages)):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    start = {
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "step": step,
        "name": origin.name,
        "note": origin.note,
        "command": shlex.join(map(redact_word, origin.command)),
        "directory": str(Path.cwd()),
        "host": socket.gethostname(),
        "platform": platform.platform(),
        "cores": usable_cores(),
        "seed": settings.seed,
        "env_seed": settings.env_seed,
        "versions": versions,
    }
    append_row(run / PROVENANCE, start)


def name_of_run(run: Path) -> str | None:
    """The last one that it was given."""
    name = None
    with suppress(OSError):
        for line in (run / PROVENANCE).read_bytes().splitlines():
            with suppress(ValueError, KeyError, TypeError):
                name = json.loads(line)["name"] or name
    return None if name is None else str(name)
