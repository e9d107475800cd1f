"""A launch as one task of a user's cluster spec. Each of the other tasks is a command too."""

import signal
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from asyncrl import timeouts
from asyncrl.backend.process import choose_onednn, preload_tensorflow
from asyncrl.config import resolve
from asyncrl.config.presets import AUTO, Layer, presets
from asyncrl.config.settings import Settings
from asyncrl.distributed import exposure, tls
from asyncrl.distributed.cluster import EVALUATOR_TASK, Cluster, Endpoint, Task, private_folder
from asyncrl.errors import InputError, RunError
from asyncrl.imports import IN_SCRIPT
from asyncrl.launch.local import Launch
from asyncrl.launch.request import Request
from asyncrl.master.display import Display
from asyncrl.master.remote_evaluator import run_evaluator
from asyncrl.master.servers import Leases
from asyncrl.processes.signals import Interrupted, StopSignals
from asyncrl.processes.supervisor import Supervisor, closing_all
from asyncrl.runs import directory
from asyncrl.tasks.connection import TaskContext
from asyncrl.tasks.main import NEEDS_ONEDNN, jobs_for

_EVALUATION_SECONDS = 60.0


def own_context(request: Request, cluster: Cluster, display: Display) -> TaskContext:
    """For a command that is not the master. Few of its settings count."""
    given = request.settings
    own = {key: given[key] for key in ("wait_timeout", "resources") if key in given}
    checked = resolve.check({"env": {"name": ""}, **own}).model_dump(exclude_unset=True)
    names = {key: given[key]["name"] for key in ("env", "algo") if "name" in given.get(key, {})}
    # A script's object may have another name in each process.
    expected = {key: name for key, name in names.items() if not str(name).startswith(IN_SCRIPT)}
    wait_timeout, resources = checked.get("wait_timeout"), checked.get("resources", {})
    return TaskContext(cluster, wait_timeout, resources, expected, display.note)


class ClusterLaunch(Launch):
    spans_machines = True

    def __init__(self, request: Request, cluster: Cluster, task: Task) -> None:
        super().__init__(request)
        if request.ps_tasks is not None:
            raise InputError("--ps-tasks cannot be used with a cluster spec, which lists them.")
        if request.listen is not None:
            raise InputError(
                "--listen cannot be used with a cluster spec, which lists its workers."
            )
        self._cluster, self._task = cluster, task
        self.is_master = task == cluster.master

    def prepare(self, stack: ExitStack, display: Display, signals: StopSignals) -> None:
        """This command holds its task's port and socket, also between restarts of the task."""
        request, cluster, task = self.request, self._cluster, self._task
        if self.is_master and not (request.out or request.resume):
            raise InputError(
                f"{task} is the master, and needs --out DIR to find its run after a restart."
            )
        host = ""
        if task != EVALUATOR_TASK:
            host = "" if request.allow_open_ports else exposure.find_host(cluster, task)
            stack.enter_context(exposure.claim_port(cluster, task))
        endpoint = Endpoint(task, host, tls.find_key(request.cluster_key))
        self._cluster = replace(
            cluster, folder=stack.enter_context(private_folder()), endpoint=endpoint
        )

    def constrain(self, given: Layer) -> Layer:
        """If the cluster has no learner, the workers learn."""
        fixed = self.fix_workers(len(self._cluster.tasks("worker")), "the cluster's spec")
        if self._cluster.lists_evaluator and "every" not in given.get("evaluation", {}):
            fixed["evaluation"] = {"every": _EVALUATION_SECONDS}
        if self._cluster.tasks("learner") or given.get("algo", {}).get("name") == AUTO:
            return fixed
        explicit = resolve.check(given)
        if explicit.central or "workers" not in presets()[explicit.algo.family].topologies:
            raise InputError(
                f"{explicit.algo.name} in the central topology needs a learner. Add one to the "
                'cluster\'s spec, as in "learner": ["a:2224"].'
            )
        return fixed | {"topology": "workers"}

    def tasks_here(self, settings: Settings) -> list[Task]:
        return [self._task] if self._task.job == "worker" else []

    def start(self, settings: Settings, stack: ExitStack, supervisors: list[Supervisor]) -> Cluster:
        return self._cluster

    def end(self, leases: Leases, settings: Settings, error: str | None, patient: bool) -> None:
        leases.end_run(error, self.tasks_here(settings), patient)

    def end_earlier_run(self, run: Path, settings: Settings, display: Display) -> None:
        """A master may have died between its last save and telling the other tasks."""
        display.note("Telling any tasks that still wait that the run has ended.")
        preload_tensorflow()
        leases = Leases(self._cluster, directory.run_id(run, new=False), settings.wait_timeout)
        self.end(leases, settings, None, patient=True)

    def run_task(self, display: Display, signals: StopSignals) -> None:
        context = own_context(self.request, self._cluster, display)
        if self._task == EVALUATOR_TASK:
            run_evaluator(context, signals)
            if signals.received is not None:
                raise Interrupted(signals.received, f"Stopped {self._task}.")
        else:
            while self._supervise(context, display, signals) == NEEDS_ONEDNN:
                choose_onednn(True)
        display.note("The run has ended.")

    def _supervise(self, context: TaskContext, display: Display, signals: StopSignals) -> str:
        """Returns what the task returned."""
        tracebacks: set[str] = set()
        with closing_all(supervisor := Supervisor.of(jobs_for(context, [self._task]))):
            while signals.received is None:
                for event in supervisor.poll(timeouts.POLL):
                    if event.kind == "done":
                        return event.detail
                    text = f"{event.describe(tracebacks)}\n{event.stacks}".rstrip()
                    if event.kind != "restarting":
                        raise (InputError if event.kind == "refused" else RunError)(text)
                    display.warn(text)
            # A scheduler signals every task of a job at once, and the last save needs the `ps`.
            if self._task.job == "ps" and signals.received == signal.SIGTERM:
                time.sleep(timeouts.LAST_SAVE)
        raise Interrupted(signals.received, f"Stopped {self._task}.")
