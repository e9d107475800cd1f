"""A whole run, from a request to its end, in a process that is there for nothing else."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from asyncrl.backend.process import preload_tensorflow
from asyncrl.config.files import to_yaml
from asyncrl.config.settings import Settings
from asyncrl.distributed import exposure, tls
from asyncrl.distributed.cluster import Endpoint, private_folder
from asyncrl.errors import InputError, RunError
from asyncrl.results.pictures import draw_scores
from asyncrl.runs import directory
from asyncrl.runs.atomic import copy_atomically, write_atomically
from asyncrl.runs.checkpoint import read_checkpoint
from asyncrl.runs.metrics import EVALUATION, Row, read_rows
from asyncrl.runs.provenance import Origin, record_start
from asyncrl.training.budget import Budget
from asyncrl.training.display import Display
from asyncrl.training.introduction import introduce
from asyncrl.training.listener import Listener
from asyncrl.training.placement import Placement, place
from asyncrl.training.plan import Plan, make_plan
from asyncrl.training.request import Request, Run
from asyncrl.training.scoreboard import outcome_of
from asyncrl.training.signals import Interrupted, StopSignals
from asyncrl.training.supervision.attendant import attend
from asyncrl.training.supervision.hosts import check_hosts
from asyncrl.training.supervision.muster import muster


def settings_as_yaml(request: Request) -> str:
    """The complete settings that a request comes to."""
    _check_directories(request)
    return to_yaml(make_plan(request, place(request), StopSignals()).settings.model_dump())


def launch(
    request: Request, display: Display, listener: Listener | None = None
) -> tuple[Run, Settings] | None:
    """A cluster's task that is not the master has no run to return."""
    signals, placement = StopSignals(), place(request)
    if placement.cluster and placement.is_master and not (request.out or request.resume):
        raise InputError(
            f"{placement.task} is the master, and needs --out DIR to find its run after a restart."
        )
    with ExitStack() as stack:
        placement = _with_endpoint(placement, request, stack)
        if not placement.is_master:
            attend(request, placement, display, signals)
            return None
        _check_directories(request)
        found = request.resume
        if placement.distributed and request.out and directory.has_begun(request.out):
            found = request.out
        if found is not None:
            stack.enter_context(directory.claim(found))
        elif request.out is not None:
            directory.check_unused(request.out)
        plan = make_plan(request, placement, signals, found)
        settings = plan.settings
        if found is not None and plan.fallback is not None:
            _replace_damaged(found, *plan.fallback, display)
        if found is not None and (ended := _outcome_if_ended(found, plan)) is not None:
            limit = ended.stopped_by
            display.note(f"The run has already met its limit ({limit}). Raise it to train more.")
            _send_home(plan, found, display)
            if request.origin.name or request.origin.note:
                with _writing_in(found):
                    record_start(found, request.origin, settings, plan.start.steps)
            return ended, settings
        elsewhere = [host for host in placement.hosts if not host.is_here]
        check_hosts(elsewhere, plan.assignment, signals)
        run, run_id = found, uuid.uuid4().hex
        if found is None and not request.no_save:
            title = request.origin.name or f"{settings.env.name[:100]}-{settings.algo.name}"
            run = directory.create(request.out, title, request.runs_dir)
            stack.enter_context(directory.claim(run))
            directory.check_unused(run)  # Another run may have got there in the meantime.
        if run is not None:
            run_id = stack.enter_context(_keeping(run, plan, request.origin, display, not found))
        introduce(run, plan, display)
        if found and not (plan.restored or plan.donor):
            display.note("The run had no checkpoint yet, so it starts from new weights.")
        return _train(run, run_id, plan, display, signals, listener or Listener()), settings


def _replace_damaged(run: Path, intact: Path, damage: str, display: Display) -> None:
    with _writing_in(run):
        kept = directory.set_aside(run / directory.LATEST, "damaged")
        copy_atomically(intact, run / directory.LATEST)
    display.warn(f"{damage} It is kept as {kept.name}, and the run goes on from {intact}.")


def _outcome_if_ended(run: Path, plan: Plan) -> Run | None:
    """It has not while it still owes its last weights their evaluation."""
    start, played = plan.start, Row()
    if is_examined := plan.settings.evaluation.every is not None:
        for row in read_rows(run / directory.METRICS):
            played = row if row.get(f"{EVALUATION}step", -1) >= start.scored_from else played
    score, budget = played.get(f"{EVALUATION}return_mean"), Budget(plan.settings)
    limit = budget.limit_reached(start.steps, start.episodes, start.seconds, score)
    is_owed = is_examined and played.get(f"{EVALUATION}step") != start.steps
    if limit is None or (is_owed and limit != "stop_at_return"):
        return None
    return replace(outcome_of(run, start, limit), eval_return_mean=score)


def _with_endpoint(placement: Placement, request: Request, stack: ExitStack) -> Placement:
    """In a user's cluster, this command holds its task's port and socket until it ends."""
    cluster, task = placement.cluster, placement.task
    if cluster is None or task is None:
        return placement
    host = "" if request.allow_open_ports else exposure.find_host(cluster, task)
    stack.enter_context(exposure.claim_port(cluster, task))
    endpoint = Endpoint(task, host, tls.find_key(request.cluster_key))
    folder = stack.enter_context(private_folder())
    return replace(placement, cluster=replace(cluster, folder=folder, endpoint=endpoint))


@contextmanager
def _keeping(run: Path, plan: Plan, origin: Origin, display: Display, new: bool) -> Iterator[str]:
    """The run directory's first and last files. Gives the run's id."""
    try:
        yield _prepare(run, plan, origin, new)
    except (InputError, RunError):
        # There is nothing to keep, and the same command should work once the fault is mended.
        if new and not _has_trained(run):
            directory.discard(run)
        raise
    except Interrupted:
        # Resumed, it would not be a warm start.
        if new and plan.donor and not (run / directory.LATEST).exists():
            directory.discard(run)
        raise
    finally:
        draw_scores([run], run, display.warn)


def _train(
    run: Path | None,
    run_id: str,
    plan: Plan,
    display: Display,
    signals: StopSignals,
    listener: Listener,
) -> Run:
    with muster(plan, display, signals) as crew:
        # Only now, because importing TensorFlow takes seconds and bad input should not.
        from asyncrl.training.custody import Custody
        from asyncrl.training.master import Master

        signals.raise_if_received()
        custody = Custody(crew.cluster, run_id, plan.settings.wait_timeout)
        with custody.until_the_end(crew.tasks, signals):
            master = Master(plan, run, custody, crew, display, listener)
            stopped_by = master.train(signals)
        return master.conclude(stopped_by, signals)


def _has_trained(run: Path) -> bool:
    """By whatever got onto the disk."""
    with suppress(InputError):
        if read_checkpoint(run / directory.LATEST).history.steps:
            return True
    return any(row.get("step") for row in read_rows(run / directory.METRICS))


def _send_home(plan: Plan, run: Path, display: Display) -> None:
    """A master may have died between its last save and telling the other tasks."""
    cluster = plan.placement.cluster
    if cluster is not None:
        display.note("Telling any task that still waits for it.")
        preload_tensorflow(convolutions=False)
        from asyncrl.training.custody import Custody

        custody = Custody(cluster, directory.run_id(run, new=False), plan.settings.wait_timeout)
        custody.dismiss(None, plan.placement.members_here(plan.settings), patient=True)


def _check_directories(request: Request) -> None:
    run = request.resume
    if request.no_save and (run or request.out or request.runs_dir):
        raise InputError(
            "--no-save has no directory, so it takes no --out, --runs-dir or --resume."
        )
    if request.runs_dir and (run or request.out):
        raise InputError("--runs-dir is for a run that is given no directory of its own.")
    if run is None:
        return
    if request.init_from is not None:
        raise InputError("--init-from starts a new run, so it does not go with --resume.")
    if request.out is not None and request.out.resolve() != run.resolve():
        raise InputError("--resume goes on in the run's own directory, so it takes no --out.")
    if not directory.holds_run(run):
        raise InputError(f"{run} is not a run directory: it has no {directory.LATEST}.")


def _prepare(run: Path, plan: Plan, origin: Origin, new: bool) -> str:
    """Returns the run's id."""
    with _writing_in(run):
        run_id = directory.run_id(run, new)
        write_atomically(run / directory.CONFIG, to_yaml(plan.settings.model_dump()).encode())
        record_start(run, origin, plan.settings, plan.start.steps)
    return run_id


@contextmanager
def _writing_in(run: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write in {run}: {error.strerror}.") from None
