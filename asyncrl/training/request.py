"""What goes into a run and what comes out, for the command and the Python API alike."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from asyncrl.errors import InputError
from asyncrl.runs.directory import BEST, LATEST
from asyncrl.runs.provenance import Origin


@dataclass(frozen=True)
class Request:
    settings: dict[str, Any]
    """The layer that overrides the preset and the file."""
    config: Path | None = None
    out: Path | None = None
    resume: Path | None = None
    init_from: Path | None = None
    allow_open_ports: bool = False
    cluster: Path | None = None
    task: str | None = None
    cluster_key: Path | None = None
    hosts: str | None = None
    ps_tasks: int | None = None
    remote_python: str | None = None
    runs_dir: Path | None = None
    no_save: bool = False
    origin: Origin = field(default_factory=Origin)


@dataclass(frozen=True)
class Run:
    """A run that has ended."""

    directory: Path | None
    """None with `no_save`."""
    steps: int
    episodes: int
    return_mean: float | None
    """The mean raw score of the last 100 episodes."""
    stopped_by: str
    """The setting whose limit was met, such as "steps", "callback", or a signal's name."""
    policy_return_means: dict[str, float] = field(default_factory=dict)
    """Each policy's own, if there are several."""
    eval_return_mean: float | None = None
    """The score of the last evaluation, if there has been one."""

    @property
    def checkpoint(self) -> Path:
        """The latest checkpoint."""
        return self._file(LATEST)

    @property
    def best_checkpoint(self) -> Path:
        return self._file(BEST)

    def _file(self, name: str) -> Path:
        if self.directory is None:
            raise InputError("this run has no checkpoint: it was trained with no_save.")
        return self.directory / name
