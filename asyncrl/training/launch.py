"""A whole run, from a request to its end, in a process that is there for nothing else."""

import os
from contextlib import ExitStack
from pathlib import Path

from asyncrl.backend.process import preload_tensorflow
from asyncrl.config.files import to_yaml
from asyncrl.config.settings import Settings
from asyncrl.config.units import format_duration
from asyncrl.errors import InputError, RunError
from asyncrl.runs import directory, metrics
from asyncrl.runs.atomic import write_atomically
from asyncrl.training.budget import Budget
from asyncrl.training.display import Display
from asyncrl.training.plan import Plan, make_plan
from asyncrl.training.request import Request, Run
from asyncrl.training.scoreboard import mean
from asyncrl.training.signals import StopSignals

_SUSPICIOUS_RANGE = 200


def settings_as_yaml(request: Request) -> str:
    """The complete settings that a request comes to."""
    _check_directories(request)
    return to_yaml(make_plan(request, StopSignals()).settings.model_dump())


def launch(request: Request, display: Display) -> tuple[Run, Settings]:
    signals = StopSignals()
    _check_directories(request)
    with ExitStack() as stack:
        if request.resume is not None:
            stack.enter_context(directory.claim(request.resume))
        elif request.out is not None:
            directory.check_unused(request.out)
        plan = make_plan(request, signals)
        settings, start = plan.settings, plan.start
        if plan.open_ports and not request.allow_open_ports:
            raise InputError(
                f"the servers' ports cannot be closed to other hosts here: {plan.open_ports}. "
                "Behind a firewall, start with --allow-open-ports."
            )
        run = request.resume
        if run is None:
            run = directory.create(request.out, settings.env.name, settings.algo.name)
            stack.enter_context(directory.claim(run))
            directory.check_unused(run)  # Another run may have got there in the meantime.
        limit = Budget(settings, start).limit_reached(start.steps, start.episodes, start.seconds)
        if limit is not None:
            display.note(f"The run has already met its limit ({limit}). Raise it to train more.")
            return Run(run, start.steps, start.episodes, mean(start.recent_scores), limit), settings
        return _train(run, plan, display, signals, new=request.resume is None), settings


def _train(run: Path, plan: Plan, display: Display, signals: StopSignals, new: bool) -> Run:
    master = None
    try:
        _prepare(run, plan)
        _introduce(run, plan, display)

        # Only now, because importing TensorFlow takes seconds and bad input should not.
        preload_tensorflow(convolutions=plan.settings.network.name != "mlp")
        from asyncrl.training.master import Master
        from asyncrl.training.supervision import supervised_cluster

        signals.raise_if_received()
        with supervised_cluster(plan, display, signals) as supervisor:
            master = Master(plan, run, supervisor, display)
            return master.train(signals)
    except (InputError, RunError):
        # There is nothing to keep, and the same command should work once the fault is mended.
        if new and (master is None or master.steps == 0):
            directory.discard(run)
        raise


def _check_directories(request: Request) -> None:
    run = request.resume
    if run is None:
        return
    if request.out is not None and request.out.resolve() != run.resolve():
        raise InputError("--resume goes on in the run's own directory, so it takes no --out.")
    if not any(os.path.exists(run / name) for name in (directory.CONFIG, directory.LATEST)):  # noqa: PTH110
        raise InputError(f"{run} is not a run directory: it has no {directory.LATEST}.")


def _prepare(run: Path, plan: Plan) -> None:
    try:
        write_atomically(run / directory.CONFIG, to_yaml(plan.settings.model_dump()).encode())
        metrics.rewind(run / directory.METRICS, plan.start.steps)
    except OSError as error:
        raise InputError(f"cannot write in {run}: {error.strerror}.") from None


def _introduce(run: Path, plan: Plan, display: Display) -> None:
    settings = plan.settings
    for line in plan.problem.description:
        display.note(line)
    replay = "" if settings.replay.name == "none" else f", {settings.replay.name} replay"
    limits = [
        settings.steps and f"{settings.steps:,} steps",
        settings.max_time and f"{format_duration(settings.max_time)} of training",
        settings.max_episodes and f"{settings.max_episodes:,} episodes",
        settings.stop_at_return is not None and f"a score of {settings.stop_at_return:g}",
    ]
    display.note(
        f"Training {settings.algo.name} ({settings.network.name}{replay}) with {settings.workers} "
        f"worker(s) × {settings.envs_per_worker} environment(s), until "
        + " or ".join(str(limit) for limit in limits if limit)
    )
    display.note(f"Run directory: {run}")
    if plan.restored is not None:
        refill = " Local replay is not saved, so it refills first." if replay else ""
        display.note(f"Resuming at step {plan.start.steps:,}.{refill}")
    widest = plan.problem.spaces.widest_vector_range
    if settings.network.scale_observations and widest >= _SUSPICIOUS_RANGE:
        display.note(
            f"Observations are scaled by their bounds, up to {widest:,.0f} apart. If the real "
            "values span far less, use --set network.scale_observations=false."
        )
    if plan.open_ports:
        display.warn("the ports are open: anyone who can reach them can run code as this user.")
