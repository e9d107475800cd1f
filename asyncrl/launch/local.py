"""A launch on this machine alone. The other ways to launch override parts of it."""

import signal
import socket
from contextlib import ExitStack
from pathlib import Path

from asyncrl.algorithms.policy_set import PolicySet
from asyncrl.backend.framework import keras
from asyncrl.backend.process import choose_onednn, hide_gpus, preload_tensorflow
from asyncrl.config import resolve
from asyncrl.config.presets import Layer
from asyncrl.config.settings import Settings
from asyncrl.distributed import addresses
from asyncrl.distributed.cluster import Cluster, Task, local_cluster
from asyncrl.distributed.gateway import Gateway
from asyncrl.distributed.modules import Modules, local_modules
from asyncrl.distributed.ps_ops import StoreSpec
from asyncrl.errors import InputError, RunError
from asyncrl.imports import keeping_directory
from asyncrl.launch.machines.opening import ANY, Orders, address_of, check_joinable, listen
from asyncrl.launch.preflight import Probe, check_agent
from asyncrl.launch.request import Request
from asyncrl.master.checkpoints import Checkpoints
from asyncrl.master.display import Display
from asyncrl.master.evaluation import Evaluator
from asyncrl.master.liveness import Liveness
from asyncrl.master.master import Master
from asyncrl.master.plan import Plan, Run
from asyncrl.master.remote_evaluator import RemoteEvaluations
from asyncrl.master.saved_replay import serving
from asyncrl.master.servers import Leases, ParameterServers
from asyncrl.master.writer import RunWriter
from asyncrl.networks.local import LocalNetworks
from asyncrl.processes.signals import StopSignals
from asyncrl.processes.supervisor import Supervisor, closing_all
from asyncrl.tasks.connection import TaskContext
from asyncrl.tasks.main import jobs_for


class Launch:
    is_master = True
    """If not, this command only calls `prepare` and `run_task`."""
    spans_machines = False
    """If so, tasks may come and go, and the same command resumes the run in its `--out`."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.gateway: Gateway | None = None
        self._modules: Modules = {}
        """The user's own modules, if other machines need them."""

    def prepare(self, stack: ExitStack, display: Display, signals: StopSignals) -> None:
        """Take what this command must hold until it ends."""
        if self.request.listen is not None:
            address = address_of("--listen", self.request.listen)
            self.gateway = listen(self.request, address, stack, display.warn)
            self.spans_machines = True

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
        if self.gateway is None:
            return []
        check_joinable(plan)
        self._modules = local_modules(plan.settings)
        host, port = addresses.split(address := address_of("--listen", str(self.request.listen)))
        address = f"{socket.gethostname()}:{port}" if host in ANY else address
        return [f"To add workers, run this on any machine: asyncrl-train --join {address}"]

    def start(self, settings: Settings, stack: ExitStack, supervisors: list[Supervisor]) -> Cluster:
        """Make the cluster, and add the supervisors of any tasks on other machines."""
        return stack.enter_context(local_cluster(self._counts(settings)))

    def open_probe(self) -> Probe:
        """From here on, signals are noted in its `signals`, and not raised."""
        return Probe(StopSignals(), loads_tensorflow=True)

    def train(self, plan: Plan, run_id: str, writer: RunWriter, signals: StopSignals) -> Run:
        settings, tasks = plan.settings, self.tasks_here(plan.settings)
        with ExitStack() as stack, closing_all() as everyone:
            cluster = self.start(settings, stack, everyone)
            # Other hosts load TensorFlow meanwhile. The supervisors are forked later, to share it.
            choose_onednn(settings.convolutions)
            preload_tensorflow()
            check_agent(plan, tasks, signals)
            resources = settings.resources.model_dump()
            context = TaskContext(cluster, settings.wait_timeout, resources, beside_master=True)
            everyone += [Supervisor.of(jobs_for(context, tasks))] if tasks else []
            liveness = Liveness(cluster, list(everyone), settings, writer, self.spans_machines)
            everyone += [Supervisor.of([])] if settings.evaluation.every else []
            signals.raise_if_received()
            hide_gpus(from_everything=True)
            if self.gateway is not None:  # Its threads start after the last fork.
                self.gateway.open(cluster, Orders(plan, cluster, run_id, self._modules))
            leases = Leases(cluster, run_id, settings.wait_timeout)
            remote = evaluator = None
            # After bad input or a scheduler's SIGTERM, other tasks wait for the next master.
            try:
                keras.utils.set_random_seed(settings.seed % 2**32)
                with keeping_directory():
                    policies = PolicySet(settings, plan.problem.policies)
                    networks = LocalNetworks(policies.build)
                servers = ParameterServers(
                    leases, StoreSpec.of(policies, networks), plan.assignment
                )
                checkpoints = Checkpoints(plan, writer, policies, networks)
                if settings.evaluation.every:
                    if not cluster.is_managed:
                        note = writer.display.note
                        remote = RemoteEvaluations(everyone[-1], cluster, plan.assignment, note)
                    evaluator = Evaluator(remote or everyone[-1], settings, checkpoints)
                master = Master(plan, servers, liveness, checkpoints, evaluator, signals)
                with serving(writer.replay, cluster, run_id):
                    stopped_by = master.train()
            except RunError as error:
                self.end(leases, settings, f"the run has failed: {error}", patient=False)
                raise
            # The other tasks wait for the last evaluation only if it needs them.
            run = master.conclude(stopped_by) if remote and remote.is_present else None
            if signals.received in (None, signal.SIGINT):
                self.end(leases, settings, None, patient=signals.received is None)
            return run or master.conclude(stopped_by)

    def end(self, leases: Leases, settings: Settings, error: str | None, patient: bool) -> None:
        """Tell the tasks that this command has not started that the run has ended."""
        if self.gateway is not None:
            self.gateway.end(error)

    def end_earlier_run(self, run: Path, settings: Settings, display: Display) -> None:
        """Called in place of `start` if the run has already met its limit."""
        if self.gateway is not None:
            self.gateway.end(None)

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
