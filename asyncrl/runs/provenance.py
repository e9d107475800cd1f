"""provenance.jsonl: a line for each start of a run, with what is needed to reproduce it."""

import platform
import shlex
import socket
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from importlib import metadata
from pathlib import Path

from asyncrl.config.machine import usable_cores
from asyncrl.config.secrets import redact_word
from asyncrl.config.settings import Settings
from asyncrl.runs.directory import PROVENANCE
from asyncrl.runs.metrics import append_row, read_rows
from asyncrl.version import __version__

_LIBRARIES = ("tensorflow", "keras", "numpy", "gymnasium", "ale-py")
_SIMULATORS = ("box2d", "gym", "mujoco", "pettingzoo")


def record_start(
    run: Path, settings: Settings, step: int, command: Sequence[str], **labels: str | None
) -> None:
    """The `labels` are the run's name and note, and what identifies its Slurm job."""
    imported = [*settings.env.imports(), *settings.agent_imports(), *settings.training_imports()]
    packages = [name.partition(":")[0].partition(".")[0] for name in imported if ":" in name]
    simulators = () if settings.env.python else _SIMULATORS  # That Python has its own.
    versions = {"asyncrl": __version__, "python": platform.python_version()}
    for package in (*_LIBRARIES, *simulators, *filter(None, packages)):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    start = {
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "step": step,
        **labels,
        "command": shlex.join(map(redact_word, command)),
        "directory": str(Path.cwd()),
        "host": socket.gethostname(),
        "platform": platform.platform(),
        "cores": usable_cores(),
        "seed": settings.seed,
        "env_seed": settings.env_seed,
        "versions": versions,
    }
    append_row(run / PROVENANCE, start)


def started_by(run: Path, slurm: str | None) -> bool:
    return any(start.get("slurm") == slurm for start in read_rows(run / PROVENANCE))
