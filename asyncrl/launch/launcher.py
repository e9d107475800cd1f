"""A whole run, from a request to its end, in a process that does nothing else."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from asyncrl.config.files import to_yaml
from asyncrl.config.settings import Settings
from asyncrl.distributed.spec import read_spec
from asyncrl.errors import InputError
from asyncrl.launch.debug import DebugLaunch
from asyncrl.launch.introduction import introduce
from asyncrl.launch.local import Launch
from asyncrl.launch.machines import slurm
from asyncrl.launch.machines.cluster import ClusterLaunch
from asyncrl.launch.machines.joining import JoinLaunch
from asyncrl.launch.machines.ssh import SshLaunch
from asyncrl.launch.planning import make_plan
from asyncrl.launch.preflight import Probe
from asyncrl.launch.request import Request
from asyncrl.launch.resuming import StoredRun, outcome_if_ended, read_run
from asyncrl.master.display import Display, Listener
from asyncrl.master.plan import Plan, Run
from asyncrl.master.saved_replay import keeping_replay
from asyncrl.master.writer import RunWriter
from asyncrl.processes.signals import Interrupted, StopSignals
from asyncrl.results.pictures import draw_scores
from asyncrl.runs import directory
from asyncrl.runs.atomic import copy_atomically, write_atomically
from asyncrl.runs.checkpoint import read_checkpoint
from asyncrl.runs.metrics import read_rows
from asyncrl.runs.provenance import record_start


def choose_launch(request: Request) -> Launch:
    """The one place that decides how a run is launched."""
    if request.join is not None:
        return JoinLaunch(request)
    if request.debug:
        return DebugLaunch(request)
    if request.hosts is not None:
        if request.cluster is not None or request.task is not None:
            raise InputError("--hosts makes its own cluster, so it takes no --cluster or --task.")
        return SshLaunch(request)
    if request.remote_python is not None:
        raise InputError("--remote-python can only be used with --hosts.")
    spec = read_spec(request.cluster, request.task)
    if spec is not None:
        return ClusterLaunch(request, *spec)
    return slurm.SlurmLaunch(request) if slurm.is_in_step() else Launch(request)


def dry_run(request: Request, signals: StopSignals) -> Settings:
    """The complete settings that a request comes to."""
    if request.join is not None:
        raise InputError("--dry-run has no settings to show with --join.")
    _check_directories(request)
    stored = read_run(request.resume) if request.resume else None
    return make_plan(choose_launch(request), Probe(signals), stored).settings


def launch_run(
    request: Request, display: Display, listener: Listener | None = None
) -> tuple[Run, Plan] | None:
    """A cluster's task that is not the master has no run to return."""
    launch, listener = choose_launch(request), listener or Listener()
    signals = (probe := launch.open_probe()).signals
    with ExitStack() as stack:
        launch.prepare(stack, display, signals)
        if not launch.is_master:
            launch.run_task(display, signals)
            return None
        _check_directories(request)
        found = request.resume or slurm.requeued_run(request)
        if launch.spans_machines and request.out and directory.has_begun(request.out):
            found = request.out
        if found is not None:
            stack.enter_context(directory.claim(found))
        elif request.out is not None:
            directory.check_unused(request.out)
        stored = read_run(found) if found else None
        plan = make_plan(launch, probe, stored)
        settings = plan.settings
        if stored is not None and (ended := _reopen(stored, plan, launch, display)):
            return ended, plan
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
        listener.begin(settings)
        writer = RunWriter(run, display, listener)
        stack.enter_context(keeping_replay(plan, writer))
        return launch.train(plan, run_id, writer, signals), plan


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
    except Interrupted:
        # If it were resumed, it would not start from the weights of --init-from.
        if new and plan.init_from and not (run / directory.LATEST).exists():
            directory.discard(run)
        raise
    except Exception:
        # There is nothing to keep, and the same command should work once the fault is fixed.
        if new and not (_has_trained(run) or (run / directory.HANGS).exists()):
            directory.discard(run)
        raise
    finally:
        draw_scores([run], run, display.warn)


def _record_start(run: Path, plan: Plan, request: Request) -> None:
    with _writing_in(run):
        labels = {"name": request.name, "note": request.note}
        labels |= {"slurm": job} if (job := slurm.identity(request)) else {}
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
