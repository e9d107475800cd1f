"""Which tasks a run has, and where they listen."""

import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from asyncrl.errors import InputError

_PLAIN_AND_SHORT = r"[\w/.-]{1,60}"
"""A socket's path has at most 108 bytes, and `ssh` would split one at a colon."""


class Task(NamedTuple):
    job: str
    number: int

    def __str__(self) -> str:
        return f"{self.job}:{self.number}"

    @property
    def device(self) -> str:
        return f"/job:{self.job}/task:{self.number}"

    @property
    def name(self) -> str:
        """The file name of its socket, and the host name by which TensorFlow asks for it."""
        return f"{self.job}-{self.number}"


PS = Task("ps", 0)
"""This server holds the counters and the reports, beside its share of the weights."""
LEARNER = Task("learner", 0)
EVALUATOR_TASK = Task("evaluator", 0)
"""It only dials out, so as in TensorFlow's convention a spec need not list it."""


class Endpoint(NamedTuple):
    """How one command takes part in a user's cluster."""

    task: Task
    host: str
    """The address that it listens on, or "" for all."""
    key_file: Path


@dataclass(frozen=True)
class Cluster:
    jobs: dict[str, list[str]]
    """The `host:port` of each task of each job. Only a user's spec has real addresses."""
    launch_id: str | None = None
    """Identifies a cluster that one command has started. A user's spec has none."""
    folder: Path | None = None
    """Holds the sockets of this machine's tasks, and of the SSH tunnels to other tasks."""
    endpoint: Endpoint | None = None
    """In a user's cluster, where all other tasks are reached over TLS."""
    lists_evaluator: bool = False
    gateway: tuple[str, Path] | None = None
    """For workers that have joined a run: the address of its gateway, and the cluster key."""

    @property
    def is_managed(self) -> bool:
        """Whether the master's command starts and ends every task, here or over SSH."""
        return self.launch_id is not None

    def address(self, task: Task) -> str:
        return self.jobs[task.job][task.number]

    def socket_path(self, name: str) -> Path:
        assert self.folder is not None
        return self.folder / name

    def tasks(self, job: str) -> list[Task]:
        return [Task(job, number) for number in range(len(self.jobs.get(job, [])))]

    @property
    def members(self) -> list[Task]:
        """The tasks that train."""
        return self.tasks("learner") + self.tasks("worker")

    def describe(self, task: Task) -> str:
        return str(task) if self.is_managed else f"{task} at {self.address(task)}"

    @property
    def master(self) -> Task:
        """The task of a user's spec whose command is the master."""
        return Task("chief" if "chief" in self.jobs else "worker", 0)

    def describe_master(self) -> str:
        return "the master" if self.is_managed else f"the master ({self.describe(self.master)})"


@contextmanager
def private_folder() -> Iterator[Path]:
    """A new directory for sockets, which only this user can enter."""
    parent = tempfile.gettempdir()
    parent = parent if re.fullmatch(_PLAIN_AND_SHORT, parent, re.ASCII) else "/tmp"
    try:
        folder = tempfile.TemporaryDirectory(prefix="asyncrl-", dir=parent)
    except OSError as error:
        raise InputError(f"cannot create a directory in {parent}: {error.strerror}.") from None
    with folder:
        yield Path(folder.name)


@contextmanager
def local_cluster(counts: dict[str, int]) -> Iterator[Cluster]:
    """A cluster with this many tasks of each job."""
    with private_folder() as folder:
        yield Cluster({job: [""] * n for job, n in counts.items() if n}, uuid.uuid4().hex, folder)
