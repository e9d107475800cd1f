"""A whole run, from a request to its end, in a process that does nothing else."""

import signal
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from asyncrl.algorithms.policy_set import PolicySet
from asyncrl.backend.framework import keras
from asyncrl.backend.process import choose_onednn, preload_tensorflow
from asyncrl.config.files import to_yaml
from asyncrl.config.settings import Settings
from asyncrl.distributed.ps_ops import StoreSpec
from asyncrl.distributed.spec import read_spec
from asyncrl.errors import InputError, RunError
from asyncrl.launch.cluster import ClusterLaunch
from asyncrl.launch.introduction import introduce
from asyncrl.launch.local import Launch
from asyncrl.launch.planning import make_plan
from asyncrl.launch.preflight import Probe, check_agent
from asyncrl.launch.request import Request
from asyncrl.launch.resuming import StoredRun, outcome_if_ended, read_run
from asyncrl.launch.ssh import SshLaunch
from asyncrl.master.checkpoints import Checkpoints
from asyncrl.master.display import Display, Listener
from asyncrl.master.evaluation import Evaluator
from asyncrl.master.liveness import Liveness
from asyncrl.master.master import Master
from asyncrl.master.plan import Plan, Run
from asyncrl.master.servers import Leases, ParameterServers
from asyncrl.master.writer import RunWriter
from asyncrl.networks.local import LocalNetworks
from asyncrl.processes.signals import Interrupted, StopSignals
from asyncrl.processes.supervisor import Supervisor, closing_all
from asyncrl.results.pictures import draw_scores
from asyncrl.runs import directory
from asyncrl.runs.atomic import copy_atomically, write_atomically
from asyncrl.runs.checkpoint import read_checkpoint
from asyncrl.runs.metrics import read_rows
from asyncrl.runs.provenance import record_start
from asyncrl.tasks.connection import TaskContext
from asyncrl.tasks.main import jobs_for


def choose_launch(request: Request) -> Launch:
    """The one place that decides how a run is launched."""
    if request.hosts is not None:
        if request.cluster is not None or request.task is not None:
            raise InputError("--hosts makes its own cluster, so it takes no --cluster or --task.")
        return SshLaunch(request)
    if request.remote_python is not None:
        raise InputError("--remote-python can only be used with --hosts.")
    spec = read_spec(request.cluster, request.task)
    return Launch(request) if spec is None else ClusterLaunch(request, *spec)


def dry_run(request: Request, signals: StopSignals) -> Settings:
    """The complete settings that a request comes to."""
    _check_directories(request)
    stored = read_run(request.resume) if request.resume else None
    return make_plan(choose_launch(request), Probe(signals), stored).settings


def launch_run(
    request: Request, display: Display, listener: Listener | None = None
) -> tuple[Run, Settings] | None:
    """A cluster's task that is not the master has no run to return."""
    signals, launch = StopSignals(), choose_launch(request)
    with ExitStack() as stack:
        launch.prepare(stack)
        if not launch.is_master:
            launch.run_task(display, signals)
            return None
        _check_directories(request)
        found = request.resume
        if launch.spans_machines and request.out and directory.has_begun(request.out):
            found = request.out
        if found is not None:
            stack.enter_context(directory.claim(found))
        elif request.out is not None:
            directory.check_unused(request.out)
        stored, probe = read_run(found) if found else None, Probe(signals)
        plan = make_plan(launch, probe, stored)
        settings = plan.settings
        if stored is not None and (ended := _reopen(stored, plan, launch, display)):
            return ended, settings
        places = launch.check(plan, signals)
        run, run_id = found, uuid.uuid4().hex
        if found is None and not request.no_save:
            title = request.name or f"{settings.env.name[:100]}-{settings.algo.name}"
            run = directory.create(request.out, title, request.runs_dir)
            stack.enter_context(directory.claim(run))
            directory.check_unused(run)  # Another run may have got there in the meantime.
        if run is not None:
            run_id = stack.enter_context(_recording(run, plan, request, display, not found))
        played = probe.play_randomly(settings)
        plan = replace(plan, random_scores=played.scores if played else [])
        introduce(run, plan, played, places, display)
        if found and not (plan.restored or plan.init_from):
            display.note("The run had no checkpoint yet, so it starts from new weights.")
        writer = RunWriter(run, display, listener or Listener())
        return _train(launch, plan, run_id, writer, signals), settings


def _train(launch: Launch, plan: Plan, run_id: str, writer: RunWriter, signals: StopSignals) -> Run:
    settings, tasks = plan.settings, launch.tasks_here(plan.settings)
    with ExitStack() as stack, closing_all() as everyone:
        cluster = launch.start(settings, stack, everyone)
        # Other hosts load TensorFlow meanwhile. The supervisors are forked later, to share it.
        choose_onednn(settings.convolutions)
        preload_tensorflow()
        check_agent(plan, tasks, signals)
        resources = settings.resources.model_dump()
        context = TaskContext(cluster, settings.wait_timeout, resources, beside_master=True)
        everyone += [Supervisor.of(jobs_for(context, tasks))] if tasks else []
        liveness = Liveness(
            cluster, list(everyone), settings, writer.display, launch.spans_machines
        )
        everyone += [Supervisor.of([])] if settings.evaluation.every else []
        signals.raise_if_received()
        leases = Leases(cluster, run_id, settings.wait_timeout)
        # After bad input or a scheduler's SIGTERM, other tasks wait for the next master.
        try:
            keras.utils.set_random_seed(settings.seed % 2**32)
            policies = PolicySet(settings, plan.problem.policies)
            networks = LocalNetworks(policies.build)
            servers = ParameterServers(leases, StoreSpec.of(policies, networks), plan.assignment)
            checkpoints = Checkpoints(plan, writer, policies, networks)
            evaluator = (
                Evaluator(everyone[-1], settings, checkpoints)
                if settings.evaluation.every
                else None
            )
            master = Master(plan, servers, liveness, checkpoints, evaluator, signals)
            stopped_by = master.train()
        except RunError as error:
            launch.end(leases, settings, f"the run has failed: {error}", patient=False)
            raise
        if signals.received in (None, signal.SIGINT):
            launch.end(leases, settings, None, patient=signals.received is None)
        return master.conclude(stopped_by)


def _reopen(stored: StoredRun, plan: Plan, launch: Launch, display: Display) -> Run | None:
    """Replace a damaged checkpoint. Returns the run if it has already met its limit."""
    run, request = stored.folder, launch.request
    if stored.fallback is not None:
        intact, damage = stored.fallback
        with _writing_in(run):
            kept = directory.set_aside(run / directory.LATEST, "damaged")
            copy_atomically(intact, run / directory.LATEST)
        display.warn(f"{damage} It is kept as {kept.name}, and the run goes on from {intact}.")
    if (ended := outcome_if_ended(run, plan)) is not None:
        display.note(
            f"The run has already met its limit ({ended.stopped_by}). Raise it to train more."
        )
        launch.end_earlier_run(run, plan.settings, display)
        if request.name or request.note:
            _record_start(run, plan, request)
    return ended


@contextmanager
def _recording(
    run: Path, plan: Plan, request: Request, display: Display, new: bool
) -> Iterator[str]:
    """Write the run directory's first and last files. Gives the run's id."""
    try:
        with _writing_in(run):
            run_id = directory.run_id(run, new)
            write_atomically(run / directory.CONFIG, to_yaml(plan.settings.model_dump()).encode())
        _record_start(run, plan, request)
        yield run_id
    except (InputError, RunError):
        # There is nothing to keep, and the same command should work once the fault is fixed.
        if new and not _has_trained(run):
            directory.discard(run)
        raise
    except Interrupted:
        # If it were resumed, it would not start from the weights of --init-from.
        if new and plan.init_from and not (run / directory.LATEST).exists():
            directory.discard(run)
        raise
    finally:
        draw_scores([run], run, display.warn)


def _record_start(run: Path, plan: Plan, request: Request) -> None:
    with _writing_in(run):
        labels = {"name": request.name, "note": request.note}
        record_start(run, plan.settings, plan.start.steps, request.command, **labels)


def _has_trained(run: Path) -> bool:
    with suppress(InputError):
        if read_checkpoint(run / directory.LATEST).history.steps:
            return True
    return any(row.get("step") for row in read_rows(run / directory.METRICS))


def _check_directories(request: Request) -> None:
    run = request.resume
    if request.no_save and (run or request.out or request.runs_dir):
        raise InputError(
            "--no-save has no directory, so it takes no --out, --runs-dir or --resume."
        )
    if request.runs_dir and (run or request.out):
        raise InputError("--runs-dir cannot be used with --out or --resume.")
    if run is None:
        return
    if request.init_from is not None:
        raise InputError("--init-from starts a new run, so it cannot be used with --resume.")
    if request.out is not None and request.out.resolve() != run.resolve():
        raise InputError("--resume continues in the run's own directory, so it takes no --out.")
    if not directory.holds_run(run):
        raise InputError(f"{run} is not a run directory, because it has no {directory.LATEST}.")


@contextmanager
def _writing_in(run: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write in {run}: {error.strerror}.") from None
