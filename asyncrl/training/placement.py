"""Where a run's tasks are: on this machine, on hosts reached over SSH, or in a user's cluster."""

from dataclasses import dataclass

from asyncrl.config.settings import Settings
from asyncrl.distributed.cluster import LEARNER, Cluster, Task
from asyncrl.distributed.spec import read_spec
from asyncrl.distributed.ssh import Host, parse_hosts
from asyncrl.errors import InputError
from asyncrl.training.request import Request

_MOST_PS_TASKS = 64


@dataclass(frozen=True)
class Placement:
    cluster: Cluster | None = None
    """The user's own, in which this command is `task`."""
    task: Task | None = None
    hosts: tuple[Host, ...] = ()
    ps_tasks: int = 1
    """In a cluster that this command makes."""

    @property
    def distributed(self) -> bool:
        return self.cluster is not None or bool(self.hosts)

    @property
    def is_master(self) -> bool:
        return self.cluster is None or self.task == self.cluster.master

    @property
    def workers(self) -> int | None:
        """None where it is up to the settings."""
        if self.cluster is not None:
            return len(self.cluster.tasks("worker"))
        return sum(host.workers for host in self.hosts) or None

    def workers_by_host(self) -> dict[Host, list[Task]]:
        numbers = iter(range(self.workers or 0))
        return {
            host: [Task("worker", next(numbers)) for _ in range(host.workers)]
            for host in self.hosts
        }

    def tasks_here(self, settings: Settings) -> list[Task]:
        """All that a master's command runs on its own machine."""
        servers = 0 if self.cluster else self.ps_tasks
        return [Task("ps", number) for number in range(servers)] + self.members_here(settings)

    def members_here(self, settings: Settings) -> list[Task]:
        """The workers and the learner that a master's command runs on its own machine."""
        if self.task is not None:
            return [self.task] if self.task.job == "worker" else []
        workers = [Task("worker", number) for number in range(settings.workers)]
        for host, tasks in self.workers_by_host().items():
            workers = [task for task in workers if host.is_here or task not in tasks]
        return [LEARNER] * settings.central + workers


def place(request: Request) -> Placement:
    ps_tasks = 1 if request.ps_tasks is None else request.ps_tasks
    if not isinstance(ps_tasks, int) or not 1 <= ps_tasks <= _MOST_PS_TASKS:
        raise InputError(f"--ps-tasks is {ps_tasks!r}; it should be from 1 to {_MOST_PS_TASKS}.")
    if request.hosts is not None:
        if request.cluster is not None or request.task is not None:
            raise InputError("--hosts makes its own cluster, so it takes no --cluster or --task.")
        hosts = parse_hosts(request.hosts, request.remote_python)
        return Placement(None, None, hosts, ps_tasks)
    if request.remote_python is not None:
        raise InputError("--remote-python is for the hosts of --hosts.")
    cluster, task = read_spec(request.cluster, request.task) or (None, None)
    if cluster is not None and request.ps_tasks is not None:
        raise InputError("the cluster's spec lists its ps tasks, so it takes no --ps-tasks.")
    return Placement(cluster, task, (), ps_tasks)
