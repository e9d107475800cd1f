"""A launch on this machine alone. The other ways to launch override parts of it."""

from contextlib import ExitStack
from pathlib import Path

from asyncrl.config import resolve
from asyncrl.config.presets import Layer
from asyncrl.config.settings import Settings
from asyncrl.distributed.cluster import Cluster, Task, local_cluster
from asyncrl.errors import InputError
from asyncrl.launch.request import Request
from asyncrl.master.display import Display
from asyncrl.master.plan import Plan
from asyncrl.master.servers import Leases
from asyncrl.processes.signals import StopSignals
from asyncrl.processes.supervisor import Supervisor


class Launch:
    is_master = True
    """If not, this command only calls `prepare` and `run_task`."""
    spans_machines = False
    """If so, tasks may come and go, and the same command resumes the run in its `--out`."""

    def __init__(self, request: Request) -> None:
        self.request = request

    def prepare(self, stack: ExitStack) -> None:
        """Take what this command must hold until it ends."""

    def run_task(self, display: Display, signals: StopSignals) -> None:
        """Supervise this command's task, which is not the master, until the run has ended."""
        raise NotImplementedError

    def constrain(self, given: Layer) -> Layer:
        """The settings that the launch fixes. It is asked before and after `auto` has chosen."""
        return {}

    def tasks_here(self, settings: Settings) -> list[Task]:
        """The tasks that the master's command runs on its own machine."""
        return [Task(job, i) for job, count in self._counts(settings).items() for i in range(count)]

    def check(self, plan: Plan, signals: StopSignals) -> list[str]:
        """Refuse a run that cannot start elsewhere. Returns lines that say where it will run."""
        return []

    def start(self, settings: Settings, stack: ExitStack, supervisors: list[Supervisor]) -> Cluster:
        """Make the cluster, and add the supervisors of any tasks on other machines."""
        return stack.enter_context(local_cluster(self._counts(settings)))

    def end(self, leases: Leases, settings: Settings, error: str | None, patient: bool) -> None:
        """Tell the tasks that this command has not started that the run has ended."""

    def end_earlier_run(self, run: Path, settings: Settings, display: Display) -> None:
        """Called in place of `start` if the run has already met its limit."""

    def fix_workers(self, workers: int, source: str) -> Layer:
        """A cluster's size overrides that of a file or a stored run, but not the user's flag."""
        asked = resolve.check(
            {"env": {"name": ""}, "workers": self.request.settings.get("workers", workers)}
        )
        if asked.workers != workers:
            raise InputError(f"--workers is {asked.workers}, but {source} has {workers}.")
        return {"workers": workers}

    def _counts(self, settings: Settings) -> dict[str, int]:
        servers = self.request.ps_tasks or 1
        return {"ps": servers, "learner": int(settings.central), "worker": settings.workers}
